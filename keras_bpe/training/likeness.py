"""A tokenizer with all of another's but what that has learned."""

from dataclasses import replace

from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import BYTE_LETTERS, FALLBACK_TOKENS
from keras_bpe.spec.description import Spec
from keras_bpe.spec.markers import is_blank
from keras_bpe.spec.model import Model
from keras_bpe.spec.steps import SPACE_MARK
from keras_bpe.training.essentials import is_spare_slot, named_ids
from keras_bpe.training.subset import renumbered

_VISIBLE_ASCII = tuple(map(chr, range(0x21, 0x7F)))


def untrained(spec: Spec) -> Spec:
    """Its added tokens and those with a role, in their order. Then what merges start from."""
    added = (
        id
        for id in spec.added_ids
        if not (is_spare_slot(spec.tokens[id]) or is_blank(spec.tokens[id]))
    )
    kept = sorted({*added, *named_ids(spec)})
    tokens = dict.fromkeys([*(spec.tokens[id] for id in kept), *_alphabet(spec)])
    new_ids, old = {id: new for new, id in enumerate(kept)}, spec.model
    model = Model.from_pairs(
        {token: id for id, token in enumerate(tokens)},
        [],
        byte_level=old.byte_level,
        byte_fallback=old.byte_fallback,
        fuse_unknown=old.fuse_unknown,
    )
    unknown_id = None if old.unknown_id is None else new_ids[old.unknown_id]
    return renumbered(spec, replace(model, unknown_id=unknown_id), new_ids)


def _alphabet(spec: Spec) -> list[str]:
    """Any other character gets its token from the corpus."""
    if spec.model.byte_level:
        return list(BYTE_LETTERS)
    marks = (step.replacement for step in spec.pre_tokenizers if isinstance(step, steps.Metaspace))
    spaces = [space for space in (*marks, SPACE_MARK, " ") if space in spec.model.ids]
    # A byte's own token takes part in no merge, so ASCII needs a second one.
    return [*FALLBACK_TOKENS, *spaces, *_VISIBLE_ASCII] if spec.model.byte_fallback else spaces
