"""Drops the tokens that a corpus can best do without."""

from collections import Counter
from collections.abc import Iterable
from typing import Unpack

import numpy as np

from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.core.vocabulary import Either, setup_of, with_spec
from keras_bpe.documents import Reading, Source, read_documents
from keras_bpe.documents.options import ReadingOptions
from keras_bpe.spec import checks
from keras_bpe.spec.description import Spec
from keras_bpe.spec.model import Model
from keras_bpe.training.counting import checked_counts
from keras_bpe.training.essentials import essential_ids
from keras_bpe.training.progress import watched
from keras_bpe.training.subset import subset
from keras_bpe.training.usage import Usage


def prune(
    tokenizer: Either,
    corpus: Source,
    vocabulary_size: int | None = None,
    *,
    progress: bool | None = None,
    report: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Either:
    """Returns a `Tokenizer` or a layer like the given one, with fewer tokens, in their old order.

    Any text still encodes. Ids change, so carry a model over with `transfer_embeddings`.

    Args:
        tokenizer: A `Tokenizer` or a layer.
        corpus: As for `train`.
        vocabulary_size: Keeps this many: those that save the corpus the most tokens. By default
            it keeps all that it takes to give the corpus exactly the tokens that it had.
        progress: Whether to show a progress bar. By default, only on a terminal.
        report: Prints both sizes, and how many more tokens the corpus needs.
        **reading: The options of `train` that say how to read a corpus, such as `text_key`.
    """
    checks.known_options(reading, ReadingOptions.__annotations__)
    pruner = Pruner(core_of(tokenizer), vocabulary_size)
    if isinstance(corpus, Counter):
        pruner.usage.add_pieces(checked_counts(corpus))
    else:
        pruner.count(watched(read_documents(corpus, Reading.of(reading)), progress))
    spec = pruner.pruned()
    if report:
        print(pruner.report(spec))
    return with_spec(tokenizer, spec)


class Pruner:
    """Rejects a bad size at once, before a corpus is read. Then `count`, and `pruned`."""

    def __init__(self, tokenizer: Tokenizer, vocabulary_size: int | None) -> None:
        self._spec, self._size = setup_of(tokenizer).spec, vocabulary_size
        self.usage = Usage(setup_of(tokenizer).engines)
        essential = np.zeros(len(self._spec.tokens), bool)
        essential[essential_ids(tokenizer)] = True
        self._is_essential = _handed_down(essential, self._spec.model, np.logical_or)
        if vocabulary_size is not None:
            least, most = int(self._is_essential.sum()), len(self._spec.ids)
            why = f"The tokenizer has {most:,} tokens, and {least:,} of them always stay."
            checks.integer("vocabulary_size", vocabulary_size, least, most, why)

    def count(self, documents: Iterable[bytes]) -> None:
        self.usage.add(documents)

    def pruned(self) -> Spec:
        """Dropping a token undoes its merge, which costs one token for each time that it was made.

        A token's parts were made at least as often, so the most used ones keep their parts. Among
        equals, low ids go first, since those are the common tokens of the model's own corpus.
        """
        if not self.usage.counts.any():
            raise ValueError("The corpus holds no text. Pass at least one document that does.")
        spec = self._spec
        made = _handed_down(self.usage.counts, spec.model, np.add)
        if self._size is None:
            return subset(spec, np.flatnonzero(self._is_essential | (made > 0)))
        first_need = _handed_down(np.arange(len(made)), spec.model, np.minimum)
        lengths = np.fromiter(map(len, spec.tokens), np.int32)
        lengths[: len(spec.model.tokens)] = spec.model.spellings.lengths
        is_unused_id = np.array([not token for token in spec.tokens])
        best_first = np.lexsort((lengths, first_need, -made, ~self._is_essential, is_unused_id))
        return subset(spec, np.sort(best_first[: self._size]))

    def report(self, pruned: Spec) -> str:
        before, after, where = self.usage.cost_of(pruned)
        return (
            f"Vocabulary: {len(self._spec.tokens):,} ids before, {len(pruned.tokens):,} after\n"
            f"Tokens in {where}: {before:,} before, {after:,} after "
            f"({after / max(before, 1) - 1:+.2%})"
        )


def _handed_down(values: np.ndarray, model: Model, combine: np.ufunc) -> np.ndarray:
    """Combines each token's value into those of the two that it is merged from, longest first.

    With `add`, and counts of 5 for `low` and 2 for `lo`: `lo`, `l` and `o` get 7, and `w` gets 5.
    """
    values, lengths = values.copy(), model.spellings.lengths[model.merges.result]
    longest_first = np.argsort(-lengths)
    for level in np.split(longest_first, np.flatnonzero(np.diff(lengths[longest_first])) + 1):
        left, right, result, _ = model.merges.select(level)
        for parts in left, right:
            combine.at(values, parts, values[result])
    return values
