"""The normalizers that stay on the host, such as NFC.

They come after the first pass for added tokens, which the device makes. Mostly the order does not
matter. But NFC joins the `>` of a token with a following U+0338, and makes `[MASK]` of the same
letters with a Kelvin sign. For such a row the host finds the tokens itself, and puts each between
`OPEN` and `CLOSE`. In a row that has a `CLOSE`, the device takes no others.
"""

import re
from collections.abc import Container
from dataclasses import replace

from keras_bpe.engines.device.rewrite import runs_on_device
from keras_bpe.spec import steps
from keras_bpe.spec.description import Side, Spec
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.plain import PlainEncoder, normalize, searched_tokens

# No text has these after a Unicode form or lowercasing.
OPEN, CLOSE = "\N{OHM SIGN}", "\N{ANGSTROM SIGN}"


def _steps_on_host(normalizers: tuple[steps.Normalizer, ...]) -> tuple[steps.Normalizer, ...]:
    on_host: tuple[steps.Normalizer, ...] = ()
    for index, step in enumerate(normalizers):
        # The device has room to lower only the text that it was given.
        follows_a_device_step = index > len(on_host)
        host_needs_it = bool(on_host) and not _removes_brackets(on_host)
        is_held_back = isinstance(step, steps.Lowercase) and (
            follows_a_device_step or host_needs_it
        )
        if is_held_back or not runs_on_device(step):
            on_host = normalizers[: index + 1]
    return on_host


def _removes_brackets(normalizers: tuple[steps.Normalizer, ...]) -> bool:
    return any(isinstance(step, steps.UnicodeForm | steps.Lowercase) for step in normalizers)


class HostSteps:
    """The normalizers up to the last that cannot run on the device.

    Attributes:
        steps: Those normalizers. Most tokenizers have none.
    """

    def __init__(self, spec: Spec, cut_side: Side) -> None:
        self.steps = _steps_on_host(spec.normalizers)
        self._spec, self._cut_side = spec, cut_side
        self._tokens = searched_tokens(spec, normalized=False)
        if self.steps and self._tokens:
            self._check_brackets_are_free()

    def __call__(self, data: bytes, allowed: Container[str] | None) -> bytes:
        text = data.decode("utf-8", "surrogateescape")
        return self._prepare(text, allowed).encode("utf-8", "surrogateescape")

    def _prepare(self, text: str, allowed: Container[str] | None) -> str:
        normalized = normalize(text, self.steps)
        if not self._tokens or (normalized == text and self._keeps_parts_of_normal_text):
            return normalized
        if not (self._any_token.search(text) or self._any_token.search(normalized)):
            return normalized
        pieces = list(self._normalizing_finder.pieces(text, allowed))
        if pieces == list(self._finder.pieces(normalized, allowed)):
            return normalized
        row = "".join(p if isinstance(p, str) else OPEN + p.content + CLOSE for p in pieces)
        return CLOSE + row if self._cut_side == "right" else row + CLOSE

    @property
    def _keeps_parts_of_normal_text(self) -> bool:
        return len(self.steps) == 1 and _removes_brackets(self.steps)

    @computed_once
    def _any_token(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self._tokens)))

    @computed_once
    def _finder(self) -> PlainEncoder:
        return self._finder_with(())

    @computed_once
    def _normalizing_finder(self) -> PlainEncoder:
        return self._finder_with(self.steps)

    def _finder_with(self, normalizers: tuple[steps.Normalizer, ...]) -> PlainEncoder:
        controls = self._spec.control_ids
        tokens = (replace(t, special=t.content in controls) for t in self._tokens.values())
        return PlainEncoder(Spec(self._spec.model, tuple(tokens), normalizers, ()))

    def _check_brackets_are_free(self) -> None:
        advice = "Run this BytePairTokenizer in tf.data instead."
        if not _removes_brackets(self.steps):
            raise ValueError(
                f"DeviceTokenizer does not support the normalizer {self.steps[-1]!r:.200}. By "
                f"itself, a Replace must put one character in place of another. {advice}"
            )
        inserted = (str(value) for step in self.steps for value in vars(step).values())
        for text in (*self._tokens, *inserted):
            if OPEN in text or CLOSE in text:
                raise ValueError(
                    "DeviceTokenizer does not support U+2126 or U+212B in an added token or a "
                    f"normalizer of a tokenizer that normalizes: {text!r:.80}. {advice}"
                )
