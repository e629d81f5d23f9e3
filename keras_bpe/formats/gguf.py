"""Reads the tokenizer of a GGUF file, llama.cpp's format."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from keras_bpe.formats import gguf_names as names
from keras_bpe.formats import recipes
from keras_bpe.formats.gguf_header import read_header
from keras_bpe.formats.post_processors import framing_template, roberta_template
from keras_bpe.formats.sentencepiece_model import Kind, model_of_scores, text_steps
from keras_bpe.formats.vocabulary_and_merges import as_pairs
from keras_bpe.plumbing.json_values import brief, choice, field
from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Preferences, Spec
from keras_bpe.spec.model import Model

_KEY = "tokenizer.ggml."

_FILLER = re.compile(r"\[PAD[0-9]+\]")  # Converters fill the embedding's spare rows with these.


def read_gguf(path: Path, pattern: str | None) -> Spec:
    """`pattern` replaces the split that the file names."""
    file = _File(read_header(path))
    if file.kind not in ("gpt2", "llama", "gemma4"):
        raise ValueError(
            f"This GGUF file's tokenizer is {brief(file.kind)}. Only BPE is supported."
        )
    if file.kind == "gpt2" and file.pre not in names.BY_CHARACTERS:
        spec = _recipe(file, pattern).applied_to(Spec(_byte_level_model(file)))
    elif pattern is not None:
        raise ValueError("This tokenizer merges characters, and has no split. Leave `pattern` out.")
    else:
        spec = _character_spec(file, by_scores=file.kind == "llama")
    spec = replace(spec, normalizers=_normalizers(file, pattern) + spec.normalizers)
    return _with_roles(spec.with_added_tokens(file.added_tokens), file)


class _File:
    def __init__(self, header: dict[str, Any]) -> None:
        self.header = header
        self.kind = self.value("model", str, default="none")
        self.pre = "gemma4" if self.kind == "gemma4" else self.value("pre", str, default="")
        if self.pre in ("", "default") and header.get("general.architecture") == "gptneox":
            self.pre = "mpt"  # That has GPT-NeoX's tokenizer.
        self.tokens = self.column("tokens", str)
        self.kinds = self.column("token_type", int, default=[Kind.NORMAL] * len(self.tokens))
        self.ids = {token: id for id, token in enumerate(self.tokens) if token}
        repeated = (token for id, token in enumerate(self.tokens) if self.ids.get(token, id) != id)
        if twice := next(repeated, None):
            raise ValueError(f"The token {brief(twice)} has two ids, which is not supported.")
        self.added_tokens = [
            self._added(token, id, special=kind != Kind.USER_DEFINED)
            for id, (token, kind) in enumerate(zip(self.tokens, self.kinds, strict=True))
            if kind in (Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED)
            and token
            and not _FILLER.fullmatch(token)
        ]

    def value(self, key: str, kind: type, **default: Any) -> Any:
        return field(self.header, _KEY + key, kind, **default)

    def column(self, key: str, *kinds: type, **default: Any) -> list[Any]:
        """A list with an entry for each token."""
        values = self.value(key, list, **default)
        if len(values) != len(self.value("tokens", list)) or not all(
            isinstance(value, kinds) for value in values
        ):
            raise ValueError(f'"{_KEY}{key}" must have one {kinds[0].__name__} for each token.')
        return values

    def role(self, *names: str, default: int | None = None) -> int | None:
        """The id of the first of these roles that the file has. Some write -1 for none."""
        ids = (self.value(f"{name}_token_id", int, default=None) for name in names)
        id = next((id for id in ids if id is not None), default)
        return id if id is not None and 0 <= id < len(self.tokens) and self.tokens[id] else None

    def _added(self, token: str, id: int, special: bool) -> AddedToken:
        """The format has no flags for stripping, so like llama.cpp this goes by the model."""
        is_phi3 = re.search("(?i)phi-?3", field(self.header, "general.name", str, default=""))
        rstrip = bool(is_phi3) and token not in ("<unk>", "<s>", "<|endoftext|>")
        lstrip = token in ("<mask>", "[MASK]") and bool(re.match("roberta|jina|modern", self.pre))
        return AddedToken(token, id, special, lstrip, rstrip)


def _recipe(file: _File, pattern: str | None) -> recipes.Recipe:
    """Without its normalizers, which `_normalizers` decides."""
    # A converter that did not know the model wrote "default", or nothing.
    is_named = file.pre in names.RECIPE_OF_PRE and file.pre != "default"
    recipe = recipes.named(names.RECIPE_OF_PRE[file.pre]) if is_named else None
    if pattern in names.RECIPE_OF_PRE:
        recipe = recipes.named(names.RECIPE_OF_PRE[pattern])
    elif pattern is not None:
        recipe = recipes.with_pattern(recipe, pattern)
    if recipe is None:
        problem = (
            "does not name the split"
            if file.pre in ("", "default")
            else f"names the unknown split {brief(file.pre)}"
        )
        raise ValueError(
            f'"{_KEY}pre" {problem}. Pass the model\'s own as `pattern`, such as "llama-bpe" or a '
            "regex, or load its tokenizer.json."
        )
    return recipe._replace(normalizers=())


def _normalizers(file: _File, pattern: str | None) -> tuple[steps.Normalizer, ...]:
    if file.value("normalizer.strip_accents", bool, default=False):
        raise ValueError(f'The setting "{_KEY}normalizer.strip_accents" is not supported.')
    usually = bool({file.pre, pattern} & {*names.WITH_NFC, "qwen", "qwen3.5"})
    wanted: dict[steps.Normalizer, bool] = {
        steps.UnicodeForm("NFC"): file.value("normalizer.nfc", bool, default=usually),
        steps.Lowercase(): file.value("normalizer.lowercase", bool, default=False),
    }
    return tuple(step for step, is_wanted in wanted.items() if is_wanted)


def _byte_level_model(file: _File) -> Model:
    pairs = as_pairs(file.value("merges", list, default=[]))
    # An added token such as DeepSeek's "ü" is that text, and not the byte that it also spells.
    merged = {token for pair in pairs for token in (*pair, "".join(pair))}
    added = {token.content for token in file.added_tokens} - merged
    # Those that follow it leave the vocabulary too, since a tokenizer.json can have no gap.
    first = min(
        (file.ids[token] for token in added if not token.isascii()), default=len(file.tokens)
    )
    leaving = added.union(filter(_FILLER.fullmatch, file.tokens[first:]))
    ids = {token: id for token, id in file.ids.items() if id < first or token not in leaving}
    if not pairs and file.pre == "kimi-k2":  # Its ids are its ranks, as in tiktoken.
        return Model.from_ranks(ids, ids)
    if not pairs:
        raise ValueError(f'"{_KEY}merges" is missing. Convert the model again.')
    return Model.from_pairs(ids, pairs)


def _character_spec(file: _File, by_scores: bool) -> Spec:
    settings: dict[str, Any] = {
        "byte_fallback": Kind.BYTE in file.kinds,
        "unknown_id": file.role("unknown", default=0 if by_scores else None),
    }
    if by_scores:
        scores = zip(file.tokens, file.column("scores", float, int), file.kinds, strict=True)
        merging = {token: score for token, score, kind in scores if kind == Kind.NORMAL and token}
        model = model_of_scores(file.ids, merging, **settings)
    else:
        pairs = as_pairs(file.value("merges", list))
        model = Model.from_pairs(file.ids, pairs, byte_level=False, fuse_unknown=True, **settings)
    normalizers, decoders = text_steps(
        prefixes=by_scores and file.value("add_space_prefix", bool, default=True),
        squeezes=file.value("remove_extra_whitespaces", bool, default=False),
    )
    splits: tuple[steps.PreTokenizer, ...] = ()
    if file.kind == "gpt2":
        splits = (steps.Split(r"[^\n]+|\n+"),)
    if not by_scores and file.value("metaspace.prepend_scheme", str, default="never") != "never":
        scheme = choice(file.header, f"{_KEY}metaspace.prepend_scheme", ("first", "always"))
        normalizers, splits = (), (steps.Metaspace("▁", scheme, split=False), *splits)
        _, decoders = text_steps(prefixes=True, squeezes=False)
    return Spec(model, normalizers=normalizers, pre_tokenizers=splits, decoders=decoders)


def _with_roles(spec: Spec, file: _File) -> Spec:
    is_llama = file.kind == "llama"
    start = file.role("bos", "cls", default=1 if is_llama else None)
    end = file.role("eos", "seperator", default=2 if is_llama else None)  # So the format spells it.
    usually = is_llama or file.pre in names.ADDING_A_START
    # Early files of Gemma 4 wrongly say that it has none.
    adds_start = file.pre in names.LIKE_GEMMA4 or file.value("add_bos_token", bool, default=usually)
    template = framing_template(
        start if adds_start else None,
        end if file.value("add_eos_token", bool, default=False) else None,
    )
    if file.pre in names.LIKE_ROBERTA and start is not None and end is not None:
        template = roberta_template(start, end)
    prefix = "tokenizer.chat_template."
    named = [key for key in file.header if key.startswith(prefix)]
    mask = file.role("mask")
    preferences = Preferences(
        end_ids=_end_ids(spec, file, end),
        other_roles={} if mask is None else {"mask_token": mask},
        named_templates={key.removeprefix(prefix): field(file.header, key, str) for key in named},
    )
    return replace(
        spec,
        template=template,
        start_id=start,
        end_id=end,
        pad_id=file.role("padding"),
        unknown_id=file.role("unknown", default=spec.model.unknown_id),
        chat_template=field(file.header, "tokenizer.chat_template", str, default="") or None,
        preferences=preferences,
    )


def _end_ids(spec: Spec, file: _File, end: int | None) -> tuple[int, ...]:
    """Few files list more than one, so like llama.cpp this also goes by the tokens' names."""
    added = {token.content: token.id for token in spec.added_tokens}
    ids = [end, file.role("eot"), file.role("eom")]
    ids += map(added.get, names.ending_tokens(added, file.pre))
    for role, tokens in names.ENDS_OF_CODE.items():
        ids.append(file.role(role, default=next(filter(None, map(added.get, tokens)), None)))
    return tuple(
        id
        for id in dict.fromkeys(ids)
        if id is not None and id < len(spec.tokens) and spec.tokens[id]
    )
