"""Reads the tokenizer of a GGUF file, llama.cpp's format."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from keras_bpe.formats import recipes
from keras_bpe.formats.gguf_header import read_header
from keras_bpe.formats.json_values import brief, field
from keras_bpe.formats.post_processors import framing_template, roberta_template
from keras_bpe.formats.sentencepiece_model import Kind, model_of_scores, text_steps
from keras_bpe.formats.vocabulary_and_merges import as_pairs
from keras_bpe.spec.description import AddedToken, Preferences, Spec
from keras_bpe.spec.model import Model

_KEY = "tokenizer.ggml."

# For each of `recipes.named`, the values of `tokenizer.ggml.pre` that stand for it.
_PRE_NAMES = {
    "gpt2": "gpt-2 phi-2 jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code gigachat "
    "a.x-4.0 mellum roberta-bpe exaone4 jais trillion granite-docling mpt olmo modern-bert",
    "llama3": "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2 glm4 glm5",
    "dbrx": "dbrx smaug-bpe chatglm-bpe",
    "qwen": "qwen2 deepseek-r1-qwen stablelm2 hunyuan solar-open grok-2 kormo megrez bailingmoe "
    "bailingmoe2 llada-moe",
    "qwen3.5": "qwen35",
    "o200k": "gpt-4o llama4 minimax-m2 kanana2",
    "tekken": "tekken pixtral",
    "starcoder": "starcoder refact smollm codeshell exaone minerva-7b mellum2 command-r",
    "bloom": "bloom poro-chat gpt3-finnish",
    "deepseek-v3": "deepseek-v3 hunyuan-dense joyai-llm",
    "kimi": "kimi-k2",
    "aya": "tiny_aya cohere2moe",
}
_OWN_NAMES = "deepseek-coder deepseek-llm falcon minicpm5 seed-coder superbpe tekken-num3 viking"
RECIPE_OF_PRE = {
    **{pre: name for name, listed in _PRE_NAMES.items() for pre in listed.split()},
    **{name: name for name in _OWN_NAMES.split()},
}
# What llama.cpp assumes where the file is silent.
_ADDING_A_START = re.compile(
    "llama3|llama-v3|llama-bpe|falcon3|falcon-h1|midm|jina-v5|lfm2|tekken|pixtral"
)
_LIKE_ROBERTA = re.compile("roberta-bpe|jina-v1-en|jina-v2-code")
_ENDS_OF_TURN = ("<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<turn|>")
_FILLER = re.compile(r"\[PAD[0-9]+\]")  # Converters fill the embedding's spare rows with these.


def read_gguf(path: Path, pattern: str | None) -> tuple[Spec, list[str]]:
    """Returns the Spec and any warnings. `pattern` replaces the split that the file names."""
    file = _File(read_header(path))
    kind = file.value("model", str, default="none")
    warnings: list[str] = []
    if kind == "gpt2":
        recipe, warnings = _recipe(file, pattern)
        # The format records no normalizer, and llama.cpp applies none.
        spec = recipe._replace(normalizers=()).applied_to(Spec(_byte_level_model(file)))
    elif kind not in ("llama", "gemma4"):
        raise ValueError(f"This GGUF file's tokenizer is {brief(kind)}. Only BPE is supported.")
    elif pattern is not None:
        raise ValueError("This tokenizer merges characters, and has no split. Leave `pattern` out.")
    else:
        spec = _character_spec(file, by_scores=kind == "llama")
    return _with_roles(spec.with_added_tokens(file.added_tokens), file), warnings


class _File:
    def __init__(self, header: dict[str, Any]) -> None:
        self.header = header
        self.pre = self.value("pre", str, default="default")
        self.tokens = self.column("tokens", str)
        self.kinds = self.column("token_type", int, default=[Kind.NORMAL] * len(self.tokens))
        self.ids = {token: id for id, token in enumerate(self.tokens)}
        if len(self.ids) < len(self.tokens):
            twice = next(token for id, token in enumerate(self.tokens) if self.ids[token] != id)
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

    def column(self, key: str, kind: type, **default: Any) -> list[Any]:
        """A list with an entry for each token."""
        values = self.value(key, list, **default)
        if len(values) != len(self.value("tokens", list)) or not all(
            isinstance(value, kind) for value in values
        ):
            raise ValueError(f'"{_KEY}{key}" must have one {kind.__name__} for each token.')
        return values

    def role(self, *names: str, default: int | None = None) -> int | None:
        """The id of the first of these roles that the file has. Some write -1 for none."""
        ids = (self.value(f"{name}_token_id", int, default=None) for name in names)
        id = next((id for id in ids if id is not None), default)
        return id if id is not None and 0 <= id < len(self.tokens) else None

    def _added(self, token: str, id: int, special: bool) -> AddedToken:
        """The format has no flags for stripping, so like llama.cpp this goes by the model."""
        is_phi3 = re.search("(?i)phi-?3", field(self.header, "general.name", str, default=""))
        rstrip = bool(is_phi3) and token not in ("<unk>", "<s>", "<|endoftext|>")
        lstrip = token in ("<mask>", "[MASK]") and bool(re.match("roberta|jina|modern", self.pre))
        return AddedToken(token, id, special, lstrip, rstrip)


def _recipe(file: _File, pattern: str | None) -> tuple[recipes.Recipe, list[str]]:
    own = recipes.named(RECIPE_OF_PRE[file.pre]) if file.pre in RECIPE_OF_PRE else None
    if pattern in RECIPE_OF_PRE:
        return recipes.named(RECIPE_OF_PRE[pattern]), []
    if pattern is not None:
        return recipes.with_pattern(own, pattern), []
    if own:
        return own, []
    if file.pre != "default":
        raise ValueError(
            f'"{_KEY}pre" names the unknown split {brief(file.pre)}. Pass the model\'s own as '
            "`pattern`, or load its tokenizer.json."
        )
    if file.header.get("general.architecture") == "gptneox":
        return recipes.named("gpt2"), []
    return recipes.named("llama.cpp"), [
        "This GGUF file does not name its split, so it gets llama.cpp's default, which may not be "
        "the model's. Pass the right one as `pattern`."
    ]


def _byte_level_model(file: _File) -> Model:
    pairs = as_pairs(file.value("merges", list, default=[]))
    # An added token such as DeepSeek's "ü" is that text, and not the byte that it also spells.
    merged = {token for pair in pairs for token in (*pair, "".join(pair))}
    added = {token.content for token in file.added_tokens} - merged
    # Those that follow it leave the vocabulary too, since a tokenizer.json can have no gap.
    first = min((file.ids[token] for token in added if not token.isascii()), default=len(file.ids))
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
        scores = zip(file.tokens, file.column("scores", float), file.kinds, strict=True)
        merging = {token: score for token, score, kind in scores if kind == Kind.NORMAL}
        model = model_of_scores(file.ids, merging, **settings)
    else:
        pairs = as_pairs(file.value("merges", list))
        model = Model.from_pairs(file.ids, pairs, byte_level=False, fuse_unknown=True, **settings)
    normalizers, decoders = text_steps(
        prefixes=file.value("add_space_prefix", bool, default=by_scores),
        squeezes=file.value("remove_extra_whitespaces", bool, default=False),
    )
    return Spec(model, normalizers=normalizers, pre_tokenizers=(), decoders=decoders)


def _with_roles(spec: Spec, file: _File) -> Spec:
    is_llama = file.value("model", str) == "llama"
    start = file.role("bos", "cls", default=1 if is_llama else None)
    end = file.role("eos", "seperator", default=2 if is_llama else None)  # So the format spells it.
    usually = is_llama or bool(_ADDING_A_START.match(file.pre))
    template = framing_template(
        start if file.value("add_bos_token", bool, default=usually) else None,
        end if file.value("add_eos_token", bool, default=False) else None,
    )
    if _LIKE_ROBERTA.match(file.pre) and start is not None and end is not None:
        template = roberta_template(start, end)
    usual_ends = (spec.special_ids.get(name) for name in _end_of_turn_names(spec))
    end_ids = dict.fromkeys([end, file.role("eot"), file.role("eom"), *usual_ends])
    return replace(
        spec,
        template=template,
        start_id=start,
        end_id=end,
        pad_id=file.role("padding"),
        unknown_id=file.role("unknown", default=spec.model.unknown_id),
        chat_template=field(file.header, "tokenizer.chat_template", str, default="") or None,
        preferences=Preferences(end_ids=tuple(id for id in end_ids if id is not None)),
    )


def _end_of_turn_names(spec: Spec) -> tuple[str, ...]:
    """Few files list these. In gpt-oss, `<|end|>` ends only a message, and the turn goes on."""
    return ("<|return|>", "<|call|>") if "<|return|>" in spec.special_ids else _ENDS_OF_TURN
