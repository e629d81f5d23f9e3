"""Writes steps and templates as the components of a tokenizer.json."""

from typing import Any, assert_never

from keras_bpe.formats.components import MAX_STEPS, PREFIX_SPACE
from keras_bpe.spec import steps
from keras_bpe.spec.decoding import spaces_for
from keras_bpe.spec.description import Slot, Spec, Template
from keras_bpe.spec.patterns import PATTERNS
from keras_bpe.spec.regex import literal_of

Component = dict[str, Any]


def normalizer(spec: Spec) -> Component | None:
    return _sequence("normalizers", list(map(_component, spec.normalizers)))


def pre_tokenizer(spec: Spec) -> Component | None:
    on_bytes = [step for step in spec.pre_tokenizers if isinstance(step, steps.ByteSplit)]
    rest = [step for step in spec.pre_tokenizers if step not in on_bytes]
    last = []
    if spec.model.byte_level:
        # ByteLevel has these two steps built in, and other programs look for them there.
        use_regex = _pop_if_last(rest, steps.Split(PATTERNS["gpt2"]))
        last = [_byte_level(_pop_if_last(rest, steps.PrefixSpace()), use_regex=use_regex)]
    return _sequence("pretokenizers", [*map(_component, rest), *last, *map(_component, on_bytes)])


def decoder(spec: Spec) -> Component | None:
    if spec.decoders is None:
        return None
    # Both are the usual spellings. tokenizers fails on stripping the end of an empty text.
    if suffix := spec.model.end_of_word_suffix:
        if spec.decoders == spaces_for(suffix):
            return {"type": "BPEDecoder", "suffix": suffix}
        if spec.decoders == (steps.ByteLevel(), *spaces_for(suffix)):
            return _component(steps.ByteLevel())
    members = list(map(_component, spec.decoders))
    return _sequence("decoders", members) or {"type": "Sequence", "decoders": []}


def post_processor(spec: Spec) -> Component | None:
    members = []
    if spec.trim_offsets != "no":
        members.append(_byte_level(spec.trim_offsets == "keep_prefix"))
    if spec.template != Template():
        members.append(_template(spec))
    return _sequence("processors", members)


def _component(step: steps.Normalizer | steps.PreTokenizer | steps.Decoder) -> Component:
    match step:
        case steps.UnicodeForm(form):
            return {"type": form}
        case steps.SpacesAroundHan():
            others = dict.fromkeys(["clean_text", "strip_accents", "lowercase"], False)
            return {"type": "BertNormalizer", "handle_chinese_chars": True, **others}
        case steps.Precompiled(compiled):
            return {"type": "Precompiled", "precompiled_charsmap": compiled}
        case steps.CharacterMap():
            raise ValueError(
                "A SentencePiece character map cannot be written to tokenizer.json with the same "
                "ids: Hugging Face applies it otherwise, for example to \\r\\n and to separate "
                "accents. Keep the original file, or save the layer in a .keras file."
            )
        case steps.Strip(left, right):
            return {"type": "Strip", "strip_left": left, "strip_right": right}
        case steps.Prepend(text):
            return {"type": "Prepend", "prepend": text}
        case steps.Replace(pattern) | steps.Split(pattern):
            literal = literal_of(pattern)
            written = {"String": literal} if literal else {"Regex": pattern}
            kind = "Split" if isinstance(step, steps.Split) else "Replace"
            return {"type": kind, **vars(step), "pattern": written}
        case steps.PrefixSpace():
            return _component(PREFIX_SPACE)
        case steps.ByteLevel():
            return _byte_level(add_prefix_space=True)
        case steps.ReplaceInToken(old, new):
            return {"type": "Replace", "pattern": {"String": old}, "content": new}
        case steps.StripToken():
            return {"type": "Strip", **vars(step)}
        case (
            steps.Lowercase()
            | steps.Metaspace()
            | steps.ByteFallback()
            | steps.Fuse()
            | steps.WordPiece()
        ):
            return {"type": type(step).__name__, **vars(step)}
        case _:
            assert_never(step)


def _byte_level(add_prefix_space: bool, use_regex: bool = True) -> Component:
    return {
        "type": "ByteLevel",
        "add_prefix_space": add_prefix_space,
        "trim_offsets": True,
        "use_regex": use_regex,
    }


def _template(spec: Spec) -> Component:
    def piece(slot: Slot) -> Component:
        if isinstance(slot.content, str):
            return {"Sequence": {"id": slot.content, "type_id": slot.type_id}}
        return {"SpecialToken": {"id": spec.tokens[slot.content], "type_id": slot.type_id}}

    single, pair = spec.template.single, spec.template.pair
    ids = {spec.tokens[id]: id for id, _ in single + pair if not isinstance(id, str)}
    return {
        "type": "TemplateProcessing",
        "single": list(map(piece, single)),
        "pair": list(map(piece, pair)),
        "special_tokens": {
            token: {"id": token, "ids": [id], "tokens": [token]} for token, id in ids.items()
        },
    }


def _sequence(key: str, members: list[Component]) -> Component | None:
    if len(members) > MAX_STEPS:
        raise ValueError(f"A tokenizer.json with over {MAX_STEPS} {key} is not supported.")
    if len(members) > 1:
        return {"type": "Sequence", key: members}
    return members[0] if members else None


def _pop_if_last(members: list[steps.PreTokenizer], step: steps.PreTokenizer) -> bool:
    is_last = members[-1:] == [step]
    if is_last:
        members.pop()
    return is_last
