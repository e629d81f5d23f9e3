"""What goes without saying where there is no tokenizer.json: the steps, tokens and template."""

from dataclasses import replace
from pathlib import Path

from keras_bpe.formats import recipes
from keras_bpe.formats.files import errors_naming, read_bytes
from keras_bpe.formats.post_processors import framing_template, roberta_template
from keras_bpe.formats.side_files import SideFile
from keras_bpe.formats.vocabulary_and_merges import check_merges_are_complete, from_vocabulary
from keras_bpe.spec import steps
from keras_bpe.spec.decoding import spaces_for
from keras_bpe.spec.description import AddedToken, Slot, Spec, Template

_SUFFIX = "</w>"
_CLIP_TOKENS = ("<|startoftext|>", "<|endoftext|>")
_WHISPER_OPENING = ("<|startoftranscript|>", "<|notimestamps|>")
# The recipes of transformers' classes, by the start of their names or model types.
_RECIPES = {
    "qwen3_5": "qwen3.5",
    "qwen": "qwen",
    "clip": "clip",
    "gpt_neox": "neox",
    "gptneox": "neox",
}
_LIKE_GPT2 = ("gpt2", "opt", "codegen", "roberta", "bart", "longformer", "whisper", "pretrained")
_ROBERTA_TOKENS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
_USUAL_NAMES = {
    "start": ("<s>", "<bos>", "<|begin_of_text|>", "<|startoftext|>", "[CLS]", "<|endoftext|>"),
    "end": ("</s>", "<eos>", "<|end_of_text|>", "[SEP]", "<|endoftext|>"),
    "pad": ("<pad>", "[PAD]"),
    "unknown": ("<unk>", "[UNK]"),
}


def usual_id(spec: Spec, role: str) -> int | None:
    """The id of the special token that has a usual name for `role`."""
    names = (name for name in _USUAL_NAMES[role] if name in spec.special_ids)
    return spec.special_ids.get(next(names, ""))


def read_pair(vocabulary: Path, merges: Path, is_clip: bool) -> Spec:
    """Reads a vocabulary and its merges. The Spec has GPT-2's steps."""
    spec = from_vocabulary(vocabulary, merges, end_of_word_suffix=_SUFFIX if is_clip else "")
    with errors_naming(merges):
        check_merges_are_complete(spec.model)
    return replace(spec, decoders=(steps.ByteLevel(), *spaces_for(_SUFFIX))) if is_clip else spec


def read_with_usual_steps(
    vocabulary: Path, merges: Path, model_class: str, add_prefix_space: bool
) -> Spec:
    """`model_class` is the tokenizer's class or the model's type, in lower case, or empty."""
    with errors_naming(vocabulary):
        data = read_bytes(vocabulary)
        if all(token.encode() in data for token in (f"e{_SUFFIX}", *_CLIP_TOKENS)):
            model_class = "clip"
        if f'"e{_SUFFIX}"'.encode() in data and not model_class.startswith("clip"):
            raise ValueError(
                f'This vocabulary has the "end_of_word_suffix" {_SUFFIX}, and is not CLIP\'s, so '
                "its split is not known. Load the model's tokenizer.json."
            )
    spec = read_pair(vocabulary, merges, is_clip=model_class.startswith("clip"))
    name = next((name for start, name in _RECIPES.items() if model_class.startswith(start)), "gpt2")
    spec = recipes.named(name).applied_to(spec)
    if add_prefix_space and name != "clip":
        spec = replace(spec, pre_tokenizers=(steps.PrefixSpace(), *spec.pre_tokenizers))
    if _is_roberta(spec, model_class):
        spec = replace(spec, trim_offsets="keep_prefix" if add_prefix_space else "yes")
    return spec


def doubts(config: SideFile) -> list[str]:
    """A warning if the config names a class whose steps and template are not known here."""
    name = config.tokenizer_class
    if not name or name.lower().startswith((*_RECIPES, *_LIKE_GPT2)):
        return []
    return [
        f"{config.name} names the class {name!r:.60}, whose split and template are not known. "
        "Taking GPT-2's. To be sure of the ids, load the model's tokenizer.json."
    ]


def usual_special_tokens(spec: Spec) -> list[AddedToken]:
    """The entries of a vocab.json that everyone takes for special tokens."""
    if _is_roberta(spec, model_class=""):
        return [AddedToken(text, lstrip=text == "<mask>") for text in _ROBERTA_TOKENS]
    usual = _CLIP_TOKENS if spec.model.end_of_word_suffix else ["<|endoftext|>"]
    return [AddedToken(text) for text in usual if text in spec.ids]


def usual_template(spec: Spec, model_class: str, config: SideFile) -> Template:
    """What transformers' class puts around a text."""
    start, end = spec.start_id, spec.end_id
    if _is_roberta(spec, model_class):
        return roberta_template(spec.ids["<s>"], spec.ids["</s>"])
    if spec.model.end_of_word_suffix and start is not None and end is not None:
        return roberta_template(start, end)
    if (
        model_class.startswith("whisper")
        and end is not None
        and spec.ids.keys() >= set(_WHISPER_OPENING)
    ):
        opening = tuple(Slot(spec.ids[token]) for token in _whisper_opening(spec, config))
        single = (*opening, Slot("A"), Slot(end))
        return Template(single, (*opening, Slot("A"), Slot("B", 1), Slot(end, 1)))
    return framing_template(
        start if config.add_bos_token else None, end if config.add_eos_token else None
    )


def _whisper_opening(spec: Spec, config: SideFile) -> list[str]:
    start, no_timestamps = _WHISPER_OPENING
    chosen = [f"<|{name}|>" for name in config.whisper_prompt]
    for token in chosen:
        if token not in spec.ids:
            raise ValueError(
                f"{config.name} asks for Whisper's token {token!r:.60}, and there is none. Give "
                'the language as its code, such as "fr", or load the model\'s tokenizer.json.'
            )
    return [start, *chosen] if config.predict_timestamps else [start, *chosen, no_timestamps]


def _is_roberta(spec: Spec, model_class: str) -> bool:
    """OPT has RoBERTa's vocabulary, but GPT-2's class."""
    has_its_tokens = all(token in spec.model.ids for token in _ROBERTA_TOKENS)
    return has_its_tokens and spec.model.byte_level and not model_class.startswith(("gpt2", "opt"))
