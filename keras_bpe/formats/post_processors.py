"""Reads the post-processor of a tokenizer.json as a template and a way to trim offsets."""

from collections.abc import Iterator
from typing import Any, Literal

from keras_bpe.formats.components import flatten, unsupported
from keras_bpe.plumbing.json_values import brief, choice, count, expect, field
from keras_bpe.spec.description import Slot, Template


def read_post_processor(component: Any) -> tuple[Template, Literal["no", "yes", "keep_prefix"]]:
    entries = flatten(component, "processors")
    templates = [_template(entry) for entry in entries if entry["type"] != "ByteLevel"]
    trimmers = [entry for entry in entries if _trims_offsets(entry)]
    if len(templates) > 1:
        raise ValueError("Several post-processors that each add tokens are not supported.")
    template = templates[0] if templates else Template()
    if not trimmers:
        return template, "no"
    keeps_prefix = all(field(entry, "add_prefix_space", bool, default=True) for entry in trimmers)
    return template, "keep_prefix" if keeps_prefix else "yes"


def roberta_template(start_id: int, end_id: int) -> Template:
    single = (Slot(start_id), Slot("A"), Slot(end_id))
    return Template(single, (*single, Slot(end_id), Slot("B"), Slot(end_id)))


def framing_template(start_id: int | None, end_id: int | None) -> Template:
    """Puts whichever ids are given around each text, as `add_bos_token` and `add_eos_token` do."""

    def framed(text: Literal["A", "B"], type_id: int) -> tuple[Slot, ...]:
        contents = start_id, text, end_id
        return tuple(Slot(content, type_id) for content in contents if content is not None)

    return Template(framed("A", 0), framed("A", 0) + framed("B", 1))


def _trims_offsets(entry: dict[str, Any]) -> bool:
    can_trim = entry["type"] in ("ByteLevel", "RobertaProcessing")
    return can_trim and field(entry, "trim_offsets", bool, default=True)


def _template(entry: dict[str, Any]) -> Template:
    match entry["type"]:
        case "TemplateProcessing":
            return Template(tuple(_slots(entry, "single")), tuple(_slots(entry, "pair")))
        case "RobertaProcessing":
            return roberta_template(_id_of(entry, "cls"), _id_of(entry, "sep"))
        case "BertProcessing":
            end_id = _id_of(entry, "sep")
            single = (Slot(_id_of(entry, "cls")), Slot("A"), Slot(end_id))
            return Template(single, (*single, Slot("B", 1), Slot(end_id, 1)))
    raise unsupported("post-processor", entry)


def _slots(entry: dict[str, Any], key: str) -> Iterator[Slot]:
    for piece in field(entry, key, list):
        if text := field(piece, "Sequence", dict, default=None):
            yield Slot(choice(text, "id", ("A", "B")), count(text, "type_id"))
            continue
        token = field(piece, "SpecialToken", dict)
        definition = field(field(entry, "special_tokens", dict), field(token, "id", str), dict)
        for id in field(definition, "ids", list):
            yield Slot(expect(id, "A template's id", int), count(token, "type_id"))


def _id_of(entry: dict[str, Any], key: str) -> int:
    match field(entry, key, list):
        case [str(), id]:
            return expect(id, f'The id of "{key}"', int)
    raise ValueError(f'"{key}" must be a token and its id. Received: {brief(entry[key])}')
