"""Which class a saved folder names, so that transformers gives the tokenizer's own ids.

Any class but the generic one takes only the vocabulary from tokenizer.json, and brings its own
steps. So a folder keeps its class only if those are the tokenizer's.
"""

from keras_bpe.formats import conventions, recipes
from keras_bpe.formats.classes import CLASSES, TokenizerClass, class_name
from keras_bpe.formats.model_types import CLASS_OF_TYPE, OVERRULING_TYPES
from keras_bpe.formats.side_files import SideFile
from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import BYTE_LETTERS
from keras_bpe.spec.description import AddedToken, Spec, Template
from keras_bpe.spec.patterns import PATTERNS

_GENERIC = "PreTrainedTokenizerFast"  # Both transformers 4 and 5 know this name.
_NORMALIZERS_OF_PIECES = {
    "Gemma": (steps.MARK_SPACES,),
    "Siglip2": (steps.Lowercase(), steps.MARK_SPACES),
}


def class_for(spec: Spec, config: SideFile, model_config: SideFile) -> str:
    """The `tokenizer_class` to write. `config` is the new one, with the folder's earlier class."""
    type = model_config.model_type
    if type in OVERRULING_TYPES:
        name = f"{CLASS_OF_TYPE[type]}Tokenizer"
        if not _gives_the_same_ids(CLASS_OF_TYPE[type], spec, config):
            raise ValueError(
                f'For the "model_type" {type!r} in {model_config.name}, transformers always takes '
                f"{name}, which splits text or finds special tokens otherwise than this "
                "tokenizer. Save into a folder of its own, or train with like=the model's "
                "tokenizer. Nothing was saved."
            )
        return name
    own = class_name(config, model_config, spec.model.byte_level) or ""
    if _gives_the_same_ids(own, spec, config):
        declared = config.tokenizer_class
        is_that = class_name(config, SideFile(""), spec.model.byte_level) == own
        return declared if declared and is_that else f"{own}Tokenizer"
    # Only CLIP's class makes the suffix a space in decoding.
    return "CLIPTokenizer" if _gives_the_same_ids("CLIP", spec, config) else _GENERIC


def _gives_the_same_ids(name: str, spec: Spec, config: SideFile) -> bool:
    kind = CLASSES.get(name)
    if kind is None or spec.model.ignore_merges or spec.model.continuing_subword_prefix:
        return False
    if name in _NORMALIZERS_OF_PIECES:
        has_its_steps = _has_steps_for_pieces(spec, _NORMALIZERS_OF_PIECES[name])
    else:
        has_its_steps = bool(kind.recipe) and _has_steps_for_bytes(spec, kind)
    return (
        has_its_steps and _keeps_tokens(spec, config, kind) and _keeps_template(spec, config, kind)
    )


def _has_steps_for_pieces(spec: Spec, normalizers: tuple[steps.Normalizer, ...]) -> bool:
    # No space is left for the class's split to find.
    splits_nothing = spec.pre_tokenizers in ((), (steps.Split(" ", "MergedWithPrevious"),))
    return spec.model.byte_fallback and spec.normalizers == normalizers and splits_nothing


def _has_steps_for_bytes(spec: Spec, kind: TokenizerClass) -> bool:
    model, recipe = spec.model, recipes.named(kind.recipe)
    splits = list(recipe.pre_tokenizers)
    if kind.takes_prefix_space and steps.PrefixSpace() in spec.pre_tokenizers:
        # It is part of the step ByteLevel, which comes last, and may hold GPT-2's split too.
        is_in_byte_level = splits[-1] == steps.Split(PATTERNS["gpt2"])
        splits.insert(len(splits) - is_in_byte_level, steps.PrefixSpace())
    return (
        model.byte_level
        and (spec.normalizers, list(spec.pre_tokenizers)) == (recipe.normalizers, splits)
        and model.end_of_word_suffix == ("</w>" if kind.recipe == "clip" else "")
        and (model.unknown_id is None or all(byte in model.ids for byte in BYTE_LETTERS))
    )


def _keeps_tokens(spec: Spec, config: SideFile, kind: TokenizerClass) -> bool:
    """A class adds its own token for a role that the config leaves open, and may reset flags."""
    if any(token and role not in config.roles for role, token in kind.tokens.items()):
        return False
    listed = (token for tokens in config.lists.values() for token in tokens)
    named = {token.content for token in (*config.roles.values(), *listed) if token}
    return not kind.resets_flags or all(
        token == AddedToken(token.content, token.id)
        for token in spec.added_tokens
        if token.content in named
    )


def _keeps_template(spec: Spec, config: SideFile, kind: TokenizerClass) -> bool:
    if not kind.template:  # GPT-NeoX's class drops the file's.
        return kind.recipe != "neox" or spec.template == Template()
    ids = {role: spec.ids[token.content] for role, token in config.roles.items() if token}
    try:
        return conventions.template_of(spec, ids, config, kind) == spec.template
    except ValueError:  # It lacks a token of that template.
        return False
