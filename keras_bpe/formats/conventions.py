"""What goes without saying: the pipeline of a bare vocabulary, and the usual special tokens."""

from dataclasses import replace

from keras_bpe.formats.post_processors import roberta_template
from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.patterns import PATTERNS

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


def with_usual_pipeline(spec: Spec, tokenizer_class: str, add_prefix_space: bool) -> Spec:
    """Completes a Spec that was made of vocab.json and merges.txt, which name no pipeline."""
    if "e</w>" in spec.ids:
        raise ValueError('An "end_of_word_suffix", here "</w>", is not supported.')
    if tokenizer_class.lower().startswith("qwen"):
        split = steps.Split(PATTERNS["qwen"])
        spec = replace(spec, normalizers=(steps.UnicodeForm("NFC"),), pre_tokenizers=(split,))
    if add_prefix_space:
        spec = replace(spec, pre_tokenizers=(steps.PrefixSpace(), *spec.pre_tokenizers))
    if _is_roberta(spec):
        template = roberta_template(spec.ids["<s>"], spec.ids["</s>"])
        spec = replace(
            spec, template=template, trim_offsets="keep_prefix" if add_prefix_space else "yes"
        )
    return spec


def usual_special_tokens(spec: Spec) -> list[AddedToken]:
    """The entries of a vocab.json that everyone takes for special tokens."""
    if _is_roberta(spec):
        return [AddedToken(text, lstrip=text == "<mask>") for text in _ROBERTA_TOKENS]
    return [AddedToken("<|endoftext|>")] if "<|endoftext|>" in spec.ids else []


def _is_roberta(spec: Spec) -> bool:
    return all(token in spec.model.ids for token in _ROBERTA_TOKENS)
