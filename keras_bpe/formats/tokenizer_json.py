"""Reads Hugging Face's tokenizer.json."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from keras_bpe.formats import components
from keras_bpe.formats.known_keys import check_keys
from keras_bpe.formats.portable import with_words_restored
from keras_bpe.formats.post_processors import read_post_processor
from keras_bpe.formats.tokenizer_json_2 import as_version_1
from keras_bpe.formats.vocabulary_and_merges import as_pairs
from keras_bpe.plumbing.json_values import brief, field
from keras_bpe.spec.alphabet import FALLBACK_TOKENS
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.model import MAX_TOKEN_LENGTH, Model

FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def read_tokenizer_json(content: dict[str, Any]) -> Spec:
    if (version := field(content, "version", str, default="1.0")) not in ("1.0", "2.0"):
        raise ValueError(
            f'This file has the "version" {brief(version)}, and only 1.0 and 2.0 are known. '
            "Upgrade keras_bpe."
        )
    content = as_version_1(content) if version == "2.0" else content
    model = field(content, "model", dict)
    _check_is_plain_bpe(model)
    normalizers = components.flatten(content.get("normalizer"), "normalizers")
    pre_tokenizers = components.flatten(content.get("pre_tokenizer"), "pretokenizers")
    decoders = components.flatten(content.get("decoder"), "decoders")
    template, trim_offsets = read_post_processor(content.get("post_processor"))
    text_steps: dict[str, Any] = {
        "normalizers": tuple(components.read_normalizers(normalizers)),
        "pre_tokenizers": components.read_word_split(pre_tokenizers)
        or tuple(components.read_pre_tokenizers(pre_tokenizers)),
    }
    bpe = _read_model(model, any(entry["type"] == "ByteLevel" for entry in pre_tokenizers))
    decoding = tuple(components.read_decoders(decoders, bpe)) if content.get("decoder") else None
    spec = Spec(bpe, **text_steps, decoders=decoding)
    spec = spec.with_added_tokens(_added_tokens(content, known=model["vocab"]))
    spec = with_words_restored(spec)
    processors = components.flatten(content.get("post_processor"), "processors")
    check_keys([content], "file")
    check_keys([model], "model")
    check_keys(field(content, "added_tokens", list, default=[]), "added token")
    check_keys(normalizers + pre_tokenizers + processors)
    return replace(
        spec, template=template, trim_offsets=trim_offsets, unknown_id=spec.model.unknown_id
    )


def misnumbered_tokens(content: dict[str, Any], spec: Spec) -> Iterator[tuple[str, int, int]]:
    """Yields each added token that got another id than its entry declares, and both ids."""
    ids = dict(zip((token.content for token in spec.added_tokens), spec.added_ids, strict=True))
    for entry in field(content, "added_tokens", list, default=[]):
        text, declared = entry["content"], field(entry, "id", int, default=None)
        if text and declared not in (None, ids[text]):
            yield text, ids[text], declared


def read_added_token(entry: Any, id: int | None = None) -> AddedToken:
    content = field(entry, "content", str)
    if len(content) > MAX_TOKEN_LENGTH:
        raise ValueError(f"The token {brief(content)} has over {MAX_TOKEN_LENGTH} characters.")
    flags = {flag: value for flag in FLAGS if (value := entry.get(flag)) is not None}
    for flag, value in flags.items():
        if type(value) is not bool:
            raise ValueError(f'"{flag}" must be true or false. Received: {brief(value)}')
    special = flags.setdefault("special", False)
    flags.setdefault("normalized", not special)
    return AddedToken(content, id, **flags)


def _added_tokens(content: dict[str, Any], known: dict[str, int]) -> Iterator[AddedToken]:
    """Numbers new tokens upward from the vocabulary's size, whatever ids they declare."""
    new: dict[str, int] = {}
    for entry in field(content, "added_tokens", list, default=[]):
        if text := field(entry, "content", str):
            id = known[text] if text in known else new.setdefault(text, len(known) + len(new))
            yield read_added_token(entry, id)


def _check_is_plain_bpe(model: dict[str, Any]) -> None:
    kind = field(model, "type", str, default=None) or _guess_kind(model)
    if kind != "BPE":
        raise ValueError(f"This is a {brief(kind)} tokenizer. Only BPE tokenizers are supported.")
    if dropout := model.get("dropout"):
        raise ValueError(f'The setting "dropout" is not supported. Received: {brief(dropout)}')


def _guess_kind(model: dict[str, Any]) -> str:
    if "merges" in model:
        return "BPE"
    if isinstance(field(model, "vocab", dict, list), list):
        return "Unigram"
    return "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"


def _read_model(model: dict[str, Any], byte_level: bool) -> Model:
    ids = field(model, "vocab", dict)
    byte_fallback = field(model, "byte_fallback", bool, default=False)
    byte_fallback &= any(token in ids for token in FALLBACK_TOKENS)
    unknown = field(model, "unk_token", str, default=None)
    if unknown and unknown not in ids and not (byte_level or byte_fallback):
        raise ValueError(
            f'The "unk_token" {brief(unknown)} is not in the vocabulary. Add it there.'
        )
    return Model.from_pairs(
        ids,
        as_pairs(field(model, "merges", list)),
        byte_level=byte_level,
        ignore_merges=field(model, "ignore_merges", bool, default=False),
        byte_fallback=byte_fallback,
        unknown_id=ids.get(unknown) if unknown else None,
        fuse_unknown=field(model, "fuse_unk", bool, default=False),
        continuing_subword_prefix=field(model, "continuing_subword_prefix", str, default=""),
        end_of_word_suffix=field(model, "end_of_word_suffix", str, default=""),
    )
