"""Reads a keras-hub preset: a tokenizer.json that names a class, and that class's assets."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from keras_bpe.formats import recipes, stored
from keras_bpe.formats.files import read_bytes
from keras_bpe.formats.folders import PRESET_ASSETS
from keras_bpe.formats.pair import Pair
from keras_bpe.formats.post_processors import framing_template, roberta_template
from keras_bpe.formats.sentencepiece_model import read_sentencepiece
from keras_bpe.plumbing.errors import errors_naming
from keras_bpe.plumbing.json_values import brief, expect, field
from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Spec


class _Class(NamedTuple):
    """What a class of keras-hub has built in. `recipe` is one of `recipes.named`."""

    recipe: str = ""
    start: str | None = None
    end: str | None = None
    pad: str | None = None
    adds_start: bool = False


_END = "<|endoftext|>"
_ROBERTA = _Class("gpt2", "<s>", "</s>", "<pad>")
_CLIP = _Class("clip", "<|startoftext|>", _END)
_LLAMA3 = _Class("llama3", "<|begin_of_text|>", "<|end_of_text|>", adds_start=True)
_QWEN3 = _Class("qwen", None, "<|im_end|>", _END)
_CLASSES = {
    "BytePair": _Class("gpt2"),
    "GPT2": _Class("gpt2", _END, _END),
    "Whisper": _Class("gpt2", "<|startoftranscript|>", _END, _END),
    "GPTNeoX": _Class("neox", _END, _END),
    "Falcon": _Class("falcon", _END, _END),
    "GptOss": _Class("o200k", None, _END),
    "Bloom": _Class("bloom", "<s>", "</s>", "<pad>"),
    "OPT": _Class("gpt2", "</s>", "</s>", "<pad>", adds_start=True),
    "Llama3": _LLAMA3,
    "SmolLM3": _LLAMA3._replace(start=None, adds_start=False),
    "MistralTekken": _Class("tekken", "<s>", "</s>", adds_start=True),
    "Phi3": _Class(end=_END),
    **dict.fromkeys(["Roberta", "Bart"], _ROBERTA),
    **dict.fromkeys(["CLIP", "SAM3"], _CLIP),
    **dict.fromkeys(["Qwen", "QwenMoe"], _Class("qwen", None, _END)),
    **dict.fromkeys(["Qwen3", "Qwen3Moe"], _QWEN3),
    **dict.fromkeys(["Qwen3_5", "Qwen3_5Moe"], _QWEN3._replace(recipe="qwen3.5")),
}
# These classes renumber the pieces, or change the text first.
_UNLIKE_THEIR_FILES = ("XLMRoberta", "MetaCLIP2", "DebertaV3")


def is_preset(content: dict[str, Any]) -> bool:
    return "class_name" in content and "config" in content


def read_preset(content: dict[str, Any], folder: Path, pattern: str | None) -> Spec:
    """`pattern` replaces the class's split."""
    name = field(content, "class_name", str).removesuffix("Tokenizer")
    config = field(content, "config", dict)
    if name == "KerasHub":  # Our own adapter keeps everything in the config.
        return stored.from_config(field(config, "vocabulary", dict))
    known, pair = _CLASSES.get(name, _Class()), None
    vocabulary, merges, sentencepiece = (folder / asset for asset in PRESET_ASSETS)
    if sentencepiece.is_file() and name not in _UNLIKE_THEIR_FILES:
        if pattern is not None:
            raise ValueError("A SentencePiece model has no split. Leave `pattern` out.")
        with errors_naming(sentencepiece):
            spec = read_sentencepiece(read_bytes(sentencepiece))
        known = known._replace(adds_start=name != "SentencePiece" or config.get("add_bos") is True)
    elif vocabulary.is_file() and merges.is_file():
        pattern = pattern or field(config, "split_pattern", str, default=None)
        pair = Pair.read(vocabulary, merges)
        spec = _recipe(name, pattern).applied_to(pair.spec)
    else:
        raise ValueError(
            f"This preset of the class {brief(name + 'Tokenizer')} holds no BPE tokenizer that is "
            f"supported. Expected {', '.join(PRESET_ASSETS[:2])}, or {PRESET_ASSETS[2]}."
        )
    if field(config, "add_prefix_space", bool, default=False):
        spec = replace(spec, pre_tokenizers=(steps.PrefixSpace(), *spec.pre_tokenizers))
    spec = _with_special_tokens(spec, known, config)
    if pair:
        pair.check_is_whole(spec)
    return spec


def _recipe(name: str, pattern: str | None) -> recipes.Recipe:
    recipe = _CLASSES.get(name, _Class()).recipe
    if pattern is None and not recipe:
        raise ValueError(
            f"The split of {brief(name + 'Tokenizer')} is not known. Pass it as `pattern`."
        )
    if pattern is None:
        return recipes.named(recipe)
    return recipes.with_pattern(recipes.named(recipe) if recipe else None, pattern)


def _with_special_tokens(spec: Spec, known: _Class, config: dict[str, Any]) -> Spec:
    roles = {"start_id": known.start, "end_id": known.end, "pad_id": known.pad}
    listed = field(config, "unsplittable_tokens", list, default=[])
    names = [*(expect(name, "A special token", str) for name in listed), *roles.values()]
    tokens = [AddedToken(name, lstrip=name == "<mask>") for name in names if name in spec.ids]
    for key in ("special_tokens", "language_tokens"):  # Whisper's come with their ids.
        numbered = field(config, key, dict, default={}).items()
        tokens += [
            AddedToken(name, expect(id, f"The id of {name!r}", int)) for name, id in numbered
        ]
    spec = spec.with_added_tokens(
        token for token in tokens if token.content not in spec.special_ids
    )
    ids: dict[str, Any] = {role: spec.ids[name] for role, name in roles.items() if name in spec.ids}
    spec = replace(spec, **ids)
    if known in (_ROBERTA, _CLIP) and spec.start_id is not None and spec.end_id is not None:
        return replace(spec, template=roberta_template(spec.start_id, spec.end_id))
    return replace(
        spec, template=framing_template(spec.start_id if known.adds_start else None, None)
    )
