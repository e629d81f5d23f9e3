"""Says in what ways decoding a text's ids may give another text."""

from collections.abc import Iterator

from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import BYTE_LETTERS
from keras_bpe.spec.description import Spec
from keras_bpe.spec.patterns import INVALID_BYTE
from keras_bpe.spec.regex import literal_of

_EXAMPLES = 8
_FUSING = {steps.Fuse(), steps.ByteLevel()}


def losses(spec: Spec) -> list[str]:
    """Returns a sentence for each loss. With none, all bytes survive a round trip."""
    stages = (_added_tokens, _normalizers, _pre_tokenizers, _prefix, _vocabulary, _decoders)
    return list(dict.fromkeys(loss for stage in stages for loss in stage(spec)))


def _added_tokens(spec: Spec) -> Iterator[str]:
    for flag, side in (("lstrip", "before"), ("rstrip", "after")):
        if tokens := [repr(token.content) for token in spec.added_tokens if getattr(token, flag)]:
            yield f"Whitespace {side} {_some(tokens)} is dropped."


def _normalizers(spec: Spec) -> Iterator[str]:
    for step in spec.normalizers:
        match step:
            case steps.UnicodeForm(form):
                yield f"Text is normalized to {form}."
            case steps.Lowercase():
                yield "Capital letters come back in lower case."
            case steps.SpacesAroundHan():
                yield "Chinese characters get a space on either side."
            case steps.CharacterMap() | steps.Precompiled():
                yield "Text is normalized by SentencePiece's character map."
            case steps.Strip(left, right) if left or right:
                sides = " and ".join(["start"] * left + ["end"] * right)
                yield f"Whitespace at the {sides} of a text, and beside added tokens, is dropped."
            case steps.Replace(pattern) if pattern == INVALID_BYTE:
                yield f"Bytes that are not valid UTF-8 come back as {step.content!r}."
            case steps.Replace(pattern, content):
                old = literal_of(pattern)
                if old is None or _decoded(content, spec) != old:
                    yield f"Matches of {_shortened(pattern)!r} are replaced by {content!r}."


def _pre_tokenizers(spec: Spec) -> Iterator[str]:
    spaceless = steps.MARK_SPACES in spec.normalizers
    for step in spec.pre_tokenizers:
        match step:
            case steps.Split(pattern, "Removed", invert) if not (spaceless and pattern == " "):
                which = "does not match" if invert else "matches"
                yield f"Text that {which} {_shortened(pattern)!r} is dropped."
            case steps.Metaspace(mark) if _decoded(mark, spec) != " ":
                yield f"Spaces come back as {_decoded(mark, spec)!r}."


def _prefix(spec: Spec) -> Iterator[str]:
    strips = any(map(_strips_first, spec.decoders or ()))
    prefixed = False
    for step in (*spec.normalizers, *spec.pre_tokenizers):
        match step:
            case steps.Prepend(text) if text:
                where = "after added tokens" if strips else "at the start and after added tokens"
                yield f"{_decoded(text, spec)!r} is added {where}."
            case steps.PrefixSpace() | steps.Metaspace(prepend_scheme="always" | "first"):
                yield "Text with and without a space in front gets the same ids."
            case _:
                continue
        prefixed = True
    if strips and not prefixed:
        yield "The decoder drops a space, or the like, at the start of a text."


def _vocabulary(spec: Spec) -> Iterator[str]:
    model = spec.model
    fate = "are dropped" if model.unknown_id is None else "become the unknown token"
    if model.byte_level:
        missing = [byte for byte, letter in enumerate(BYTE_LETTERS) if letter not in model.ids]
    elif model.byte_fallback:
        missing = [byte for byte in range(0x80, 0x100) if model.fallback_ids[byte] is None]
    else:
        yield f"Characters outside the vocabulary {fate}."
        return
    in_text = [byte for byte in missing if byte < 0xF5 and byte not in (0xC0, 0xC1)]
    if in_text:
        yield f"The bytes {_some([f'0x{byte:02X}' for byte in in_text])} have no token and {fate}."
    if len(missing) > len(in_text):
        yield f"Some bytes that are never in valid UTF-8 have no token and {fate}."


def _decoders(spec: Spec) -> Iterator[str]:
    if spec.model.affixes.used:
        yield "Tokens mark their place in a piece, so the spaces between pieces may change."
    if spec.decoders is None:
        yield "There is no decoder, so tokens come back with spaces between them."
        return
    if spec.model.byte_level != (steps.ByteLevel() in spec.decoders):
        yield "Only one of the model and the decoder is byte-level, so text comes back respelled."
    if spec.model.byte_fallback and steps.ByteFallback() not in spec.decoders:
        yield "Characters outside the vocabulary come back spelled as <0xNN>."
    for index, step in enumerate(spec.decoders):
        match step:
            case steps.ReplaceInToken(old, new) if old != spec.model.end_of_word_suffix:
                yield f"{old!r} in the text comes back as {new!r}."
            case steps.Metaspace(mark):
                yield f"{mark!r} in the text comes back as ' '."
            case steps.WordPiece():
                yield "Pieces come back with one space between them."
            case steps.StripToken(content) if not _FUSING.intersection(spec.decoders[:index]):
                yield f"The decoder strips {content!r} from every token."


def _strips_first(step: steps.Decoder) -> bool:
    if isinstance(step, steps.Metaspace):
        return step.prepend_scheme != "never"
    return isinstance(step, steps.StripToken) and step.start > 0


def _decoded(text: str, spec: Spec) -> str:
    for step in spec.decoders or ():
        match step:
            case steps.ReplaceInToken(old, new):
                text = text.replace(old, new)
            case steps.Metaspace(mark):
                text = text.replace(mark, " ")
    return text


def _shortened(pattern: str) -> str:
    return pattern if len(pattern) <= 80 else pattern[:77] + "..."


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _EXAMPLES} more" if len(items) > _EXAMPLES else ""
    return ", ".join(items[:_EXAMPLES]) + more
