"""Reads the normalizer, pre-tokenizer and decoder of a tokenizer.json as steps."""

from collections.abc import Iterator
from typing import Any, get_args

from keras_bpe.formats.character_classes import PUNCTUATION, WORD_MEMBERS
from keras_bpe.formats.word_patterns import WordSplit, words_in
from keras_bpe.plumbing.json_values import brief, character, choice, count, field
from keras_bpe.spec import steps
from keras_bpe.spec.characters import reference_class
from keras_bpe.spec.decoding import spaces_for
from keras_bpe.spec.model import Model
from keras_bpe.spec.patterns import DIGIT, PATTERNS
from keras_bpe.spec.regex import escape

MAX_STEPS = 64
# How a file says PrefixSpace where ByteLevel cannot say it.
PREFIX_SPACE = steps.Metaspace(" ", "always", split=False)


def flatten(component: Any, members: str) -> list[dict[str, Any]]:
    """Lists the components of a Sequence, at any depth, whose parts are under `members`."""
    flat, pending = [], [] if component is None else [component]
    while pending:
        component = pending.pop()
        if field(component, "type", str) == "Sequence":
            pending += reversed(field(component, members, list))
        else:
            flat.append(component)
    if len(flat) > MAX_STEPS:
        raise ValueError(f"There can be at most {MAX_STEPS} {members}. Received: {len(flat)}")
    return flat


def read_normalizers(entries: list[dict[str, Any]]) -> Iterator[steps.Normalizer]:
    for entry in entries:
        match entry["type"]:
            case "NFC" | "NFKC" | "NFD" | "NFKD":
                yield steps.UnicodeForm(entry["type"])
            case "Lowercase":
                yield steps.Lowercase()
            case "Strip":
                yield steps.Strip(
                    field(entry, "strip_left", bool), field(entry, "strip_right", bool)
                )
            case "Prepend":
                yield steps.Prepend(field(entry, "prepend", str))
            case "Replace":
                yield steps.Replace(_pattern(entry), field(entry, "content", str))
            case "Precompiled":
                yield steps.Precompiled(field(entry, "precompiled_charsmap", str))
            case "BertNormalizer":
                yield from _bert_normalizer(entry)
            case "StripAccents":
                yield _each_of("marks", "")
            case "Nmt":
                yield _each_of("nmt_control", "")
                yield _each_of("nmt_whitespace", " ")
            case _:
                raise unsupported("normalizer", entry)


def read_pre_tokenizers(entries: list[dict[str, Any]]) -> Iterator[steps.PreTokenizer]:
    after_byte_level = False
    for entry in entries:
        for step in _read_pre_tokenizer(entry):
            if after_byte_level and isinstance(step, steps.Split):
                step = steps.ByteSplit(**vars(step))
            yield step
        if after_byte_level and entry["type"] in ("ByteLevel", "Metaspace"):
            raise ValueError(f"Only splits are supported after ByteLevel, not {entry['type']}.")
        after_byte_level |= entry["type"] == "ByteLevel"


def read_word_split(entries: list[dict[str, Any]]) -> tuple[steps.PreTokenizer, ...] | None:
    """As `read_pre_tokenizers`, if the last is a list of words as `portable.py` writes it."""
    match entries:
        case [{"type": "Split"} as first, {"type": "Split", "behavior": "Isolated"} as last]:
            if not field(last, "invert", bool) and words_in(pattern := _pattern(last)):
                return *read_pre_tokenizers([first]), WordSplit(pattern)
    return None


def read_decoders(entries: list[dict[str, Any]], model: Model) -> Iterator[steps.Decoder]:
    for entry in entries:
        if entry["type"] == "BPEDecoder":
            yield from _word_ends(field(entry, "suffix", str), model, is_alone=len(entries) == 1)
        else:
            yield _read_decoder(entry)
    # CLIP's file leaves the suffix in the text, and transformers then makes it a space.
    if model.end_of_word_suffix and [entry["type"] for entry in entries] == ["ByteLevel"]:
        yield from spaces_for(model.end_of_word_suffix)


def _bert_normalizer(entry: dict[str, Any]) -> Iterator[steps.Normalizer]:
    lowers = field(entry, "lowercase", bool)
    if field(entry, "clean_text", bool):
        yield _each_of("bert_control", "")
        yield _each_of("bert_whitespace", " ")
    if field(entry, "handle_chinese_chars", bool):
        yield steps.SpacesAroundHan()
    if field(entry, "strip_accents", bool, default=lowers):
        yield steps.UnicodeForm("NFD")
        yield _each_of("nonspacing_marks", "")
    if lowers:
        yield steps.Lowercase()


def _each_of(name: str, content: str) -> steps.Replace:
    return steps.Replace(reference_class(name).pattern, content)


def _word_ends(suffix: str, model: Model, is_alone: bool) -> tuple[steps.Decoder, ...]:
    is_odd = (token.endswith(" ") or suffix in token.removesuffix(suffix) for token in model.tokens)
    if not (suffix and is_alone) or any(is_odd):
        raise ValueError(
            "BPEDecoder is supported as the only decoder, and only if no token ends with a space "
            f"or has the suffix {brief(suffix)} inside."
        )
    return spaces_for(suffix)


def _read_pre_tokenizer(entry: dict[str, Any]) -> Iterator[steps.PreTokenizer]:
    match entry["type"]:
        case "ByteLevel":
            if field(entry, "add_prefix_space", bool):
                yield steps.PrefixSpace()
            if field(entry, "use_regex", bool, default=True):
                yield steps.Split(PATTERNS["gpt2"])
        case "Split":
            behavior = choice(entry, "behavior", get_args(steps.Behavior))
            yield steps.Split(_pattern(entry), behavior, field(entry, "invert", bool))
        case "Metaspace":
            step = _metaspace(entry)
            yield steps.PrefixSpace() if step == PREFIX_SPACE else step
        case "Digits":
            alone = field(entry, "individual_digits", bool)
            yield steps.Split(DIGIT if alone else DIGIT + "+")
        case "Punctuation":
            behavior = choice(entry, "behavior", get_args(steps.Behavior), default="Isolated")
            yield steps.Split(PUNCTUATION, behavior)
        case "Whitespace":
            yield steps.Split(rf"[{WORD_MEMBERS}]+|[^{WORD_MEMBERS}\s]+", "Removed", invert=True)
        case "WhitespaceSplit":
            yield steps.Split(r"\s+", "Removed")
        case "BertPreTokenizer":
            yield steps.Split(r"\s+", "Removed")
            yield steps.Split(PUNCTUATION)
        case "CharDelimiterSplit":
            yield steps.Split(escape(character(entry, "delimiter")), "Removed")
        case _:
            raise unsupported("pre-tokenizer", entry)


def _read_decoder(entry: dict[str, Any]) -> steps.Decoder:
    match entry["type"]:
        case "WordPiece":
            return steps.WordPiece(field(entry, "prefix", str), field(entry, "cleanup", bool))
        case "ByteLevel":
            return steps.ByteLevel()
        case "ByteFallback":
            return steps.ByteFallback()
        case "Fuse":
            return steps.Fuse()
        case "Metaspace":
            return _metaspace(entry)
        case "Strip":
            start, stop = count(entry, "start"), count(entry, "stop")
            return steps.StripToken(character(entry, "content"), start, stop)
        case "Replace":
            if old := field(field(entry, "pattern", dict), "String", str, default=""):
                return steps.ReplaceInToken(old, field(entry, "content", str))
            raise ValueError("The decoder Replace is supported with a non-empty String only.")
    raise unsupported("decoder", entry)


def unsupported(role: str, entry: dict[str, Any]) -> ValueError:
    return ValueError(
        f"The {role} {brief(entry['type'])} is not supported, as it cannot be reproduced exactly."
    )


def _pattern(entry: dict[str, Any]) -> str:
    pattern = field(entry, "pattern", dict)
    if "String" in pattern:
        return escape(field(pattern, "String", str))
    return field(pattern, "Regex", str)


def _metaspace(entry: dict[str, Any]) -> steps.Metaspace:
    # Older files say add_prefix_space.
    prefixed = field(entry, "add_prefix_space", bool, default=True)
    scheme = choice(entry, "prepend_scheme", ("always", "first", "never"), default="always")
    return steps.Metaspace(
        character(entry, "replacement"),
        scheme if prefixed else "never",
        field(entry, "split", bool, default=True),
    )
