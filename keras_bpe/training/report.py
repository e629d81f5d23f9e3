"""What training gave, for a person to read."""

import heapq
from dataclasses import dataclass

from keras_bpe.spec.description import Spec
from keras_bpe.spec.tables import Tables

_SHOWN = 10


@dataclass(frozen=True)
class Trained:
    """A new tokenizer, and the size of its corpus in bytes and in its tokens."""

    spec: Spec
    byte_count: int
    token_count: int

    def report(self) -> str:
        spec, added = self.spec, set(self.spec.added_ids)
        decoded = enumerate(Tables(spec).decoded.to_bytes())
        tokens = [(id, data) for id, data in decoded if len(data) > 1 and id not in added]
        blanks = [(id, data) for id, data in tokens if data.isspace()]
        lines = [
            f"Vocabulary: {len(spec.tokens):,} ids, {len(spec.special_ids):,} of them special",
            f"Corpus: {self.byte_count:,} bytes, {self.token_count:,} tokens",
            f"Bytes per token: {self.byte_count / max(self.token_count, 1):.3f}",
            "Longest tokens:",
            *_rows(heapq.nlargest(_SHOWN, tokens, key=lambda token: len(token[1]))),
            f"Whitespace tokens of several bytes: {len(blanks):,}",
            *_rows(blanks[:_SHOWN]),
        ]
        return "\n".join(lines)


def _rows(tokens: list[tuple[int, bytes]]) -> list[str]:
    return [f"{id:>9} {len(data):>4} bytes  {_shown(data)}" for id, data in tokens]


def _shown(data: bytes) -> str:
    try:
        return repr(data.decode())
    except UnicodeDecodeError:  # It holds part of a character.
        return repr(data)
