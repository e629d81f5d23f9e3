"""Decodes ids as they come, without a framework."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from keras_bpe.spec import checks, steps
from keras_bpe.spec.alphabet import FALLBACK_TOKENS
from keras_bpe.spec.checks import as_python
from keras_bpe.spec.decoding import decode_tokens, text_strip
from keras_bpe.spec.description import Spec
from keras_bpe.spec.stop_strings import StopStrings

ERRORS = ("keep", "replace")

# A leading byte that lacks some of its followers, at the end of the text.
_UNFINISHED = re.compile(rb"([\xc2-\xff]|[\xe0-\xff][\x80-\xbf]|[\xf0-\xff][\x80-\xbf]{2})?\Z")

_known_pieces: WeakKeyDictionary[Spec, dict[tuple[bool, str], dict[int, Any]]] = WeakKeyDictionary()


def skipped_ids(spec: Spec) -> frozenset[int]:
    """The ids that `skip_special_tokens` leaves out."""
    named = (id for id in (spec.start_id, spec.end_id, spec.pad_id) if id is not None)
    return frozenset([*spec.special_ids.values(), *named])


def fallback_bytes(spec: Spec) -> dict[int, int]:
    """The byte of each id that decodes by byte fallback."""
    if steps.ByteFallback() not in (spec.decoders or ()):
        return {}
    return {spec.ids[name]: byte for byte, name in enumerate(FALLBACK_TOKENS) if name in spec.ids}


@dataclass(frozen=True)
class StreamRules:
    """What all streams of a decoder share.

    Attributes:
        run_bytes: The ids whose runs are valid or lost as a whole, and so wait for their end.
        stops: The strings at which the text ends, if any.
        known_pieces: What ids have given to a stream that held nothing back before or after.
    """

    spec: Spec
    errors: str
    continues_text: bool
    skipped: frozenset[int]
    run_bytes: dict[int, int]
    stops: StopStrings | None
    known_pieces: dict[int, Any]

    @classmethod
    def of(
        cls,
        spec: Spec,
        skip_special_tokens: bool,
        errors: str,
        continues_text: bool = False,
        stop: str | Iterable[str] | None = None,
    ) -> "StreamRules":
        skips = checks.flag("skip_special_tokens", skip_special_tokens)
        stops = StopStrings.of(stop)
        for token in (spec.tokens[id] for id in skipped_ids(spec)) if stops and skips else ():
            if stops and token in stops.strings:
                raise ValueError(
                    f"The stop string {token!r} would never be seen, since skip_special_tokens "
                    "leaves it out. Stop generating at its id instead."
                )
        checks.one_of("errors", errors, ERRORS)
        shared = _known_pieces.setdefault(spec, {}).setdefault((skips, errors), {})
        return cls(
            spec,
            errors,
            checks.flag("continues_text", continues_text),
            skipped=skipped_ids(spec) if skips else frozenset(),
            run_bytes=fallback_bytes(spec) if errors == "replace" else {},
            stops=stops,
            known_pieces={} if stops else shared,
        )


class Stream:
    """One text being decoded. Pieces are `str`, or `bytes` with `errors="keep"`."""

    def __init__(self, rules: StreamRules) -> None:
        self._rules = rules
        self._strip = text_strip(rules.spec.decoders)
        self._started = rules.continues_text
        self._unfinished = b""
        self._run: list[bytes] = []
        self._withheld = b""  # From where a stop string starts, or may.
        self._ended_at_stop = False
        self._is_clear = False  # Whether the text has started, and nothing is held back.

    @property
    def stopped(self) -> bool:
        """Whether the text has met a stop string. After `finish`, whether the last text did."""
        stops, pending = self._rules.stops, self._withheld + self._unfinished + b"".join(self._run)
        return self._ended_at_stop or bool(stops and stops.occur_in(pending))

    def push(self, ids: Any) -> Any:
        """Takes one id or a sequence of them, and returns the text that is now certain."""
        if type(ids) is not int:
            ids = as_python(ids)
        if not (self._is_clear and type(ids) is int):
            return self._push(ids)
        if (piece := self._rules.known_pieces.get(ids)) is None:
            piece = self._push(ids)
            if piece and self._is_clear:
                self._rules.known_pieces[ids] = piece
        return piece

    def _push(self, ids: Any) -> Any:
        parts = [self._unfinished]
        for id in list(self._wanted(ids)):  # A list, so that a bad id leaves the stream as it was.
            if id in self._rules.run_bytes:
                self._run.append(self._spell(id))
            else:
                parts += self._end_run(), self._spell(id)
        text = b"".join(parts)
        end = next(_UNFINISHED.finditer(text, max(0, len(text) - 3))).start()
        end = min(end, len(text.removesuffix(self._strip.trailing)))
        self._unfinished, self._ended_at_stop = text[end:], False
        piece = self._piece(text[:end], is_last=False)
        self._is_clear = self._started and not (self._unfinished or self._run or self._withheld)
        return piece

    def finish(self) -> Any:
        """Returns what was held back. The stream is then ready for a new text."""
        rest = self._unfinished.removesuffix(self._strip.trailing) + self._end_run()
        self._started, self._unfinished, self._is_clear = self._rules.continues_text, b"", False
        return self._piece(rest, is_last=True)

    def _wanted(self, ids: Any) -> Iterator[int]:
        tokens = self._rules.spec.tokens
        is_row = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
        for id in map(as_python, ids) if is_row else [ids]:
            if not isinstance(id, int):
                raise TypeError(
                    "A stream takes one id or a flat sequence of ids. For a batch, make a stream "
                    f"for each row, or call step. Received: {id!r:.80}"
                )
            if 0 <= id < len(tokens) and tokens[id]:
                if id not in self._rules.skipped:
                    yield id
            elif self._rules.errors == "keep":
                raise ValueError(
                    f"The id {id} is not in the vocabulary. To drop such ids, use decode or "
                    'errors="replace".'
                )

    def _spell(self, id: int) -> bytes:
        spec, first = self._rules.spec, not self._started
        (text,) = decode_tokens([spec.tokens[id]], spec.decoders, spec.literal_tokens, first)
        self._started |= bool(text) or not self._strip.all_leading
        return text

    def _end_run(self) -> bytes:
        run, self._run = self._run, []
        try:
            return b"".join(run).decode().encode()
        except UnicodeDecodeError:
            return "\ufffd".encode() * len(run)

    def _piece(self, text: bytes, is_last: bool) -> str | bytes:
        if stops := self._rules.stops:
            valid = text if self._rules.errors == "keep" else text.decode(errors="replace").encode()
            text, rest = stops.cut(self._withheld + valid, is_last)
            self._withheld, self._ended_at_stop = (b"", bool(rest)) if is_last else (rest, False)
        return text if self._rules.errors == "keep" else text.decode(errors="replace")
