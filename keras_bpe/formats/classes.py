"""What transformers' tokenizer classes have built in, and which class a folder gets."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from keras_bpe.formats.model_types import (
    CLASS_OF_TYPE,
    GENERIC,
    OVERRULING_TYPES,
    RENUMBERING_TYPES,
)
from keras_bpe.formats.side_files import SideFile
from keras_bpe.spec.description import Side


class TokenizerClass(NamedTuple):
    """The defaults are those of the generic class, which takes everything from the files.

    Attributes:
        tokens: By role, those that it names unless the files do.
        recipe: Its steps for a vocabulary with merges, as one of `recipes.named`.
        template: The one that it applies whatever the files say.
        takes_prefix_space: Whether the config's `add_prefix_space` decides, even beside a
            tokenizer.json.
        resets_flags: Whether the tokens that it names lose flags such as `lstrip`.
    """

    tokens: Mapping[str, str | None] = {}
    recipe: str = ""
    template: Literal["", "roberta", "clip", "whisper"] = ""
    takes_prefix_space: bool = False
    padding_side: Side = "right"
    add_bos_token: bool = False
    resets_flags: bool = False


def _tokens(**by_role: str | None) -> dict[str, str | None]:
    return {f"{role}_token": token for role, token in by_role.items()}


_END = "<|endoftext|>"
_ONLY_END = _tokens(bos=_END, eos=_END, unk=_END)
_LLAMA = _tokens(bos="<s>", eos="</s>", unk="<unk>")
_GEMMA = _tokens(bos="<bos>", eos="<eos>", unk="<unk>", pad="<pad>", mask="<mask>")
_QWEN = _tokens(bos=None, eos=_END, unk=_END, pad=_END)
_ROBERTA = _LLAMA | _tokens(sep="</s>", pad="<pad>", cls="<s>", mask="<mask>")
_DEBERTA = _tokens(bos="[CLS]", eos="[SEP]", unk="[UNK]", sep="[SEP]", pad="[PAD]", cls="[CLS]")
_COHERE = _tokens(bos="<BOS_TOKEN>", eos="<|END_OF_TURN_TOKEN|>", unk="<UNK>", sep="<SEP>")
_INFILLING = _tokens(prefix="▁<PRE>", middle="▁<MID>", suffix="▁<SUF>", eot="▁<EOT>")

_BYTE_LEVEL = TokenizerClass(takes_prefix_space=True)._replace
CLASSES = {
    GENERIC: TokenizerClass(),
    "GPT2": _BYTE_LEVEL(tokens=_ONLY_END | _tokens(pad=None), recipe="gpt2"),
    "GPTNeoX": _BYTE_LEVEL(tokens=_ONLY_END | _tokens(pad="<|padding|>"), recipe="neox"),
    "Qwen2": _BYTE_LEVEL(tokens=_QWEN, recipe="qwen", resets_flags=True),
    "Qwen3_5": _BYTE_LEVEL(tokens=_QWEN, recipe="qwen3.5"),
    "Roberta": _BYTE_LEVEL(tokens=_ROBERTA, recipe="gpt2", template="roberta"),
    "Whisper": _BYTE_LEVEL(tokens=_ONLY_END, recipe="gpt2", template="whisper"),
    "Deberta": _BYTE_LEVEL(tokens=_DEBERTA | _tokens(mask="[MASK]"), template="roberta"),
    "Cohere": _BYTE_LEVEL(
        tokens=_COHERE | _tokens(pad="<PAD>", cls="<CLS>", mask="<MASK_TOKEN>"), padding_side="left"
    ),
    "CLIP": TokenizerClass(_ONLY_END | _tokens(bos="<|startoftext|>", pad=_END), "clip", "clip"),
    "Llama": TokenizerClass(_LLAMA, padding_side="left"),
    "CodeLlama": TokenizerClass(_LLAMA | _INFILLING, padding_side="left", add_bos_token=True),
    "Gemma": TokenizerClass(_GEMMA, padding_side="left"),
    "Siglip2": TokenizerClass(_GEMMA, padding_side="left"),
}
_OTHER_NAMES = {"CodeGen": "GPT2", "Phi3": "Llama"} | dict.fromkeys(
    ("Bart", "LED", "Longformer", "Mvp"), "Roberta"
)
_KEEPING_IDS = (
    *("PreTrained", "TokenizersBackend", "SentencePieceBackend", "MistralCommonBackend"),
    *("MistralCommon", "BertGeneration", "Parakeet", "Reformer"),
)


def class_name(config: SideFile, model_config: SideFile, is_byte_level: bool) -> str | None:
    """The class that `AutoTokenizer` takes, or `None` if the files name neither one nor a type."""
    declared = config.tokenizer_class or model_config.tokenizer_class
    by_type = CLASS_OF_TYPE.get(model_config.model_type)
    if not declared:
        return by_type or model_config.model_type or None
    name = declared.removesuffix("Fast").removesuffix("Tokenizer")
    if config.has_own_code:
        return _OTHER_NAMES.get(name, name)
    if name == "Llama" and is_byte_level:  # As in DeepSeek's configs.
        return GENERIC
    if by_type == GENERIC or model_config.model_type in OVERRULING_TYPES:
        return by_type
    return _OTHER_NAMES.get(name, name)


def check_keeps_ids(name: str | None, config: SideFile, model_config: SideFile) -> None:
    """For a SentencePiece model. Classes such as NLLB's number its pieces anew."""
    is_declared = config.tokenizer_class or model_config.tokenizer_class
    is_known = name in CLASSES or name in _KEEPING_IDS or config.has_own_code
    if not is_known and (is_declared or name in RENUMBERING_TYPES):
        raise ValueError(
            f"The class or model type {name!r:.60} may give other ids than its SentencePiece "
            "model. Load the model's tokenizer.json. Or, for sentencepiece's own ids, copy that "
            "model to an empty folder."
        )
