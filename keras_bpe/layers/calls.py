"""What the tokenizer layer's methods do. `on_host.py` does it in NumPy, `in_graph.py` with ops."""

import sys
from typing import Any, Protocol

from keras_bpe.core.options import AllowedSpecial
from keras_bpe.layers.outputs import Request


class Calls(Protocol):
    """Each method takes what users pass, of any rank, and gives its result that shape."""

    def tokenize(
        self,
        texts: Any,
        text_pair: Any,
        allowed_special: AllowedSpecial | None,
        request: Request,
        dtype: str,
    ) -> dict[str, Any]: ...

    def pretokenize(self, texts: Any, allowed_special: AllowedSpecial | None) -> Any: ...

    def count_tokens(self, texts: Any, allowed_special: AllowedSpecial | None) -> Any: ...

    def truncate(
        self, texts: Any, max_tokens: Any, allowed_special: AllowedSpecial | None
    ) -> Any: ...

    def detokenize(
        self, ids: Any, skip_special_tokens: bool, padding_mask: Any, errors: str
    ) -> Any: ...


def is_tracing() -> bool:
    """Whether TensorFlow is building a graph. Whoever makes it do so has imported it."""
    tf = sys.modules.get("tensorflow")
    return tf is not None and not tf.executing_eagerly()
