"""Turns ids into text while a model generates them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.streaming import Stream, StreamRules

if TYPE_CHECKING:
    from keras_bpe.engines.graph.streaming import Stepper


class StreamingDecoder:
    """Decodes ids a few at a time, and gives whole characters only.

    The pieces, joined, equal `tokenizer.detokenize` of all the ids with the same options. The
    decoder holds no state, so one serves any number of streams and threads.

    Args:
        tokenizer: The tokenizer whose ids these are.
        skip_special_tokens: Leaves out the special tokens, and the start, end and pad token.
        errors: `"replace"` gives valid UTF-8, and drops unknown ids. `"keep"` gives the bytes as
            they are, and rejects an unknown id.
        continues_text: The ids follow a prompt, so the first one keeps its leading space.
        stop: Strings at which the text ends. No part of one comes out.

    Example:

    >>> tokenizer = BytePairTokenizer({"a": 0, "Ã": 1, "©": 2}, [])
    >>> stream = StreamingDecoder(tokenizer).stream()
    >>> stream.push([0, 1]), stream.push(2), stream.finish()
    ('a', 'é', '')
    """

    def __init__(
        self,
        tokenizer: Tokenizer | BytePairTokenizer,
        *,
        skip_special_tokens: bool = False,
        errors: str = "replace",
        continues_text: bool = False,
        stop: str | Iterable[str] | None = None,
    ) -> None:
        self.core = core_of(tokenizer)
        spec = setup_of(self.core).spec
        self._rules = StreamRules.of(spec, skip_special_tokens, errors, continues_text, stop)

    def stream(self) -> Stream:
        """Returns a new stream that needs no TensorFlow, as `Tokenizer.stream` does."""
        return Stream(self._rules)

    @without_autograph
    def step(
        self, ids: Any, state: Any = "", *, padding_mask: Any = None, final: Any = False
    ) -> tuple[Any, Any]:
        """Returns the new text and the next state, on stock TensorFlow ops.

        Both are string tensors with one dimension less than `ids`.

        Args:
            ids: The new ids of each stream along the last axis, dense or ragged.
            state: What the last step returned. `""` starts a stream, or all of them.
            padding_mask: Leaves out the ids where it is false.
            final: Ends all streams, or those where it is true: what they held back comes out,
                and their state is `""` again.
        """
        return self._stepper(ids, state, padding_mask, final)

    @without_autograph
    def stopped(self, state: Any) -> Any:
        """For each state that `step` returned, whether its stream has met a stop string."""
        return self._stepper.stopped(state)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stepper"}

    @computed_once
    def _stepper(self) -> "Stepper":
        from keras_bpe.engines.graph.streaming import Stepper

        return Stepper(self._rules, setup_of(self.core).engines.graph.decoder)
