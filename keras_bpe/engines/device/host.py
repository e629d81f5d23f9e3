"""The normalizers that stay on the host, such as NFC.

They come after the first pass for added tokens, which the device makes. Mostly the order does not
matter. But NFC joins the `>` of a token with a following U+0338, and makes `[MASK]` of the same
letters with a Kelvin sign. For such a row the host finds the tokens itself, and puts each between
two *brackets*: characters that no text has after these normalizers. In a row that has a closing
bracket, the device takes no other tokens.
"""

import re
from collections.abc import Container
from dataclasses import replace

from keras_bpe.engines.device.rewrite import runs_on_device
from keras_bpe.spec import steps
from keras_bpe.spec.description import Side, Spec
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.plain import PlainEncoder, normalize, searched_tokens
from keras_bpe.spec.regex import compile_regex
from keras_bpe.spec.rewrite_tables import table_of

_SIGNS = "\N{OHM SIGN}\N{ANGSTROM SIGN}"  # Unicode forms and lowercasing replace these.
_BRACKETS = (_SIGNS, "\x01\x02", "\udcfe\udcff")  # The last pair is invalid bytes.


def _steps_on_host(normalizers: tuple[steps.Normalizer, ...]) -> tuple[steps.Normalizer, ...]:
    on_host: tuple[steps.Normalizer, ...] = ()
    for index, step in enumerate(normalizers):
        # The device has room to lower only the text that it was given.
        follows_a_device_step = index > len(on_host)
        host_needs_it = bool(on_host) and not any(map(_is_standard, on_host))
        is_held_back = isinstance(step, steps.Lowercase) and (
            follows_a_device_step or host_needs_it
        )
        if is_held_back or not runs_on_device(step):
            on_host = normalizers[: index + 1]
    return on_host


def _is_standard(step: steps.Normalizer) -> bool:
    return isinstance(step, steps.UnicodeForm | steps.Lowercase)


def _is_gone_after(character: str, normalizers: tuple[steps.Normalizer, ...]) -> bool:
    """Whether a step replaces it wherever it stands, and none writes it afterwards."""
    is_gone = False
    for step in normalizers:
        match step:
            case steps.UnicodeForm() | steps.Lowercase():
                is_gone |= character in _SIGNS
            case steps.Replace(pattern, content):
                run = compile_regex(pattern).run
                is_gone = (
                    is_gone or bool(run and character in run[0])
                ) and character not in content
            case steps.Prepend(text):
                is_gone &= character not in text
            case _ if isinstance(step, steps.TableStep):
                table = table_of(step)
                is_gone |= character in table.entries
                is_gone &= character not in "".join(table.contents)
    return is_gone


class HostSteps:
    """The normalizers up to the last that cannot run on the device.

    Attributes:
        steps: Those normalizers. Most tokenizers have none.
        brackets: The opening and the closing one, or nothing if the host never finds tokens.
    """

    def __init__(self, spec: Spec, cut_side: Side) -> None:
        self.steps = _steps_on_host(spec.normalizers)
        self._spec, self._cut_side = spec, cut_side
        self._tokens = searched_tokens(spec, normalized=False)
        self.brackets = self._free_brackets() if self.steps and self._tokens else ""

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
        opening, closing = self.brackets[0], self.brackets[1]
        row = "".join(p if isinstance(p, str) else opening + p.content + closing for p in pieces)
        return closing + row if self._cut_side == "right" else row + closing

    @property
    def _keeps_parts_of_normal_text(self) -> bool:
        return len(self.steps) == 1 and _is_standard(self.steps[0])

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

    def _free_brackets(self) -> str:
        in_tokens = "".join(self._tokens)
        for pair in _BRACKETS:
            if all(_is_gone_after(it, self.steps) and it not in in_tokens for it in pair):
                return pair
        advice = "Run this BytePairTokenizer in tf.data instead."
        if any(map(_is_standard, self.steps)):
            raise ValueError(
                "DeviceTokenizer does not support U+2126 or U+212B in an added token or a "
                f"normalizer of a tokenizer that normalizes. {advice}"
            )
        raise ValueError(
            f"DeviceTokenizer does not support the normalizer {self.steps[-1]!r:.200}. By "
            f"itself, a Replace must put one character in place of another. {advice}"
        )
