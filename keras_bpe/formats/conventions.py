"""What goes without saying in a folder: the usual names, and what a tokenizer's class adds."""

import re
from collections.abc import Mapping
from dataclasses import replace

from keras_bpe.formats.classes import TokenizerClass
from keras_bpe.formats.gguf_names import ending_tokens
from keras_bpe.formats.loaded import Format, Loaded, disagreement
from keras_bpe.formats.post_processors import framing_template, roberta_template
from keras_bpe.formats.sentencepiece_model import without_dummy_prefix
from keras_bpe.formats.side_files import SideFile, SideFiles
from keras_bpe.spec import steps
from keras_bpe.spec.description import Slot, Spec, Template
from keras_bpe.spec.patterns import PATTERNS

_WHISPER_START, _NO_TIMESTAMPS = "<|startoftranscript|>", "<|notimestamps|>"
_MISTRAL_TYPES = ("mistral", "mistral3", "voxtral", "ministral", "pixtral")
_USUAL_NAMES = {
    "start": (
        "<s>",
        "<bos>",
        "<|begin_of_text|>",
        "<|beginoftext|>",
        "<|startoftext|>",
        "[CLS]",
        "<|endoftext|>",
    ),
    "end": ("</s>", "<eos>", "<|end_of_text|>", "[SEP]", "<|endoftext|>"),
    "pad": ("<pad>", "[PAD]"),
    "unknown": ("<unk>", "[UNK]"),
    "sep": ("[SEP]", "<sep>", "</s>"),
    "cls": ("[CLS]", "<cls>", "<s>"),
    "mask": ("<mask>", "[MASK]"),
}


def usual_id(spec: Spec, role: str) -> int | None:
    """The id of the special token that has a usual name for `role`."""
    names = (name for name in _USUAL_NAMES[role] if name in spec.special_ids)
    return spec.special_ids.get(next(names, ""))


def turn_end_ids(spec: Spec) -> list[int]:
    """The ids of the chat template's markers that have a usual name for the end of a turn."""
    return [spec.marker_ids[marker] for marker in ending_tokens(spec.marker_ids, pre="")]


def with_prefix_space(loaded: Loaded, config: SideFile, kind: TokenizerClass) -> Loaded:
    """Applies the config's `add_prefix_space`, where transformers does."""
    spec, format, wanted = loaded.spec, loaded.sources["format"], bool(config.add_prefix_space)
    if format == Format.SENTENCEPIECE and config.add_prefix_space is False:
        return replace(loaded, spec=without_dummy_prefix(spec))
    if not spec.model.byte_level or wanted == (steps.PrefixSpace() in spec.pre_tokenizers):
        return loaded
    if kind.takes_prefix_space or format == Format.PAIR:
        others = [step for step in spec.pre_tokenizers if step != steps.PrefixSpace()]
        # It is part of the step ByteLevel, which comes last, and may hold GPT-2's split too.
        at = len(others) - (others[-1:] == [steps.Split(PATTERNS["gpt2"])])
        splits = (*others[:at], *[steps.PrefixSpace()] * wanted, *others[at:])
        trim = "keep_prefix" if wanted and spec.trim_offsets == "yes" else spec.trim_offsets
        return replace(loaded, spec=replace(spec, pre_tokenizers=splits, trim_offsets=trim))
    if config.add_prefix_space is not None:
        file = loaded.sources["vocabulary"]
        conflict = disagreement("add_prefix_space is", not wanted, file, wanted, config.name)
        return replace(loaded, conflicts=[*loaded.conflicts, conflict])
    return loaded


def with_mistral_regex(loaded: Loaded, sides: SideFiles) -> Loaded:
    """Applies the config's `fix_mistral_regex`, where transformers does.

    That is for a large vocabulary of Mistral's which an early transformers gave the wrong split.
    """
    spec, model = loaded.spec, sides.model_config
    if not (
        sides.config.fix_mistral_regex
        and loaded.sources["format"] == Format.TOKENIZER_JSON
        and spec.pre_tokenizers
        and len(spec.tokens) > 100_000
        and model.model_type in _MISTRAL_TYPES
        and re.match(r"[0-4]\.|$", model.transformers_version)
    ):
        return loaded
    if not spec.model.byte_level:
        raise ValueError(
            f'"fix_mistral_regex" is for byte-level tokenizers. Remove it from {sides.config.name}.'
        )
    # It replaces a Split, but goes before a lone ByteLevel, which has these steps built in.
    is_built_in = spec.pre_tokenizers[0] in (steps.PrefixSpace(), steps.Split(PATTERNS["gpt2"]))
    others = spec.pre_tokenizers[0 if is_built_in else 1 :]
    splits = (steps.Split(PATTERNS["tekken"]), *others)
    return replace(loaded, spec=replace(spec, pre_tokenizers=splits))


def template_of(
    spec: Spec, named_ids: Mapping[str, int], config: SideFile, kind: TokenizerClass
) -> Template:
    """What transformers' class puts around a text. `named_ids` are by keys such as `bos_token`."""

    def required(role: str) -> int:
        if role not in named_ids:
            raise ValueError(f'The template of this class needs a "{role}", and it is null.')
        return named_ids[role]

    match kind.template:
        case "roberta":
            return roberta_template(required("cls_token"), required("sep_token"))
        case "clip":
            return roberta_template(required("bos_token"), required("eos_token"))
        case "whisper":
            opening, end = tuple(map(Slot, _whisper_opening(spec, config))), required("eos_token")
            single = (*opening, Slot("A"), Slot(end))
            return Template(single, (*opening, Slot("A"), Slot("B", 1), Slot(end, 1)))
    adds_start = kind.add_bos_token if config.add_bos_token is None else config.add_bos_token
    return framing_template(
        named_ids.get("bos_token") if adds_start else None,
        named_ids.get("eos_token") if config.add_eos_token else None,
    )


def _whisper_opening(spec: Spec, config: SideFile) -> list[int]:
    chosen = {key: f"<|{name.lower()}|>" for key, name in config.whisper_prompt.items() if name}
    if "language" in chosen and chosen["language"] not in spec.ids:
        # A language may be given by its name. A tokenizer.json that was saved with it has its code.
        written = [spec.tokens[id] for id, _ in spec.template.single[1:2] if isinstance(id, int)]
        if written and written[0] not in (_NO_TIMESTAMPS, "<|transcribe|>", "<|translate|>"):
            chosen["language"] = written[0]
    tokens = [_WHISPER_START, *chosen.values(), *[_NO_TIMESTAMPS] * (not config.predict_timestamps)]
    if missing := [token for token in tokens if token not in spec.ids]:
        raise ValueError(
            f"Whisper's template needs the token {missing[0]!r:.60}, and there is none. In "
            f'{config.name}, give a language as its code, such as "fr".'
        )
    return [spec.ids[token] for token in tokens]
