"""Where to cut a text that has too many tokens. The same in Python and in a graph."""

from typing import Any

_MOST_TOKENS_IN_A_CHARACTER = 4


def cut_at(kept_end: Any, extra_start: Any, text_end: Any, surplus: Any, ops: Any) -> Any:
    """How many characters to keep. `ops` has the `minimum` and `maximum` for the numbers.

    Usually that is where the last token that fits ends. But if the first that does not fit starts
    before there, the two share a character, or a run of marks that a normalizer reordered. Of
    that, no more goes than the `surplus` of tokens needs: at 8 tokens too many, 2 characters. The
    caller encodes what is left, and cuts again if need be.
    """
    gentle = ops.minimum(text_end - surplus // _MOST_TOKENS_IN_A_CHARACTER, kept_end - 1)
    return ops.minimum(kept_end, ops.maximum(extra_start, gentle))
