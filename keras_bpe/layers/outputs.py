"""What the tokenizer layer is asked to give."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, get_args

from keras_bpe.core.options import checked_stride
from keras_bpe.engines.interface import SpanUnit
from keras_bpe.spec import checks

OUTPUTS = (
    *("token_ids", "padding_mask", "segment_ids", "sequence_ids"),
    *("starts", "ends", "word_ids", "text_index"),
)


@dataclass(frozen=True)
class Request:
    """The layer's options that `encode_batch` takes in each call. `outputs` are their names."""

    outputs: tuple[str, ...] | None = None
    spans: SpanUnit = "bytes"
    stride: int | None = None
    is_split_into_words: bool = False

    def checked(self, sequence_length: int | None) -> "Request":
        outputs = None if self.outputs is None else _checked_outputs(self.outputs)
        is_split = checks.flag("is_split_into_words", self.is_split_into_words)
        if "word_ids" in (outputs or ()) and not is_split:
            raise ValueError('The output "word_ids" needs is_split_into_words=True.')
        spans = checks.one_of("spans", self.spans, get_args(SpanUnit))
        return Request(outputs, spans, checked_stride(self.stride, sequence_length), is_split)

    @property
    def names(self) -> tuple[str, ...]:
        return self.outputs or ()

    def output_shapes(
        self, names: tuple[str, ...], input_shape: Sequence[int | None], width: int | None
    ) -> dict[str, tuple[int | None, ...]]:
        outer = input_shape[:-1] if self.is_split_into_words else input_shape
        shape = (*(outer if self.stride is None else [None]), width)
        return {name: (None,) if name == "text_index" else shape for name in names}

    def arranged(self, outputs: dict[str, Any]) -> Any:
        """A dict if `outputs` are named, and otherwise the ids, with the mask if it is there."""
        if self.outputs:
            return outputs
        return tuple(outputs.values()) if len(outputs) > 1 else outputs["token_ids"]

    @property
    def span_unit(self) -> SpanUnit | None:
        return self.spans if "starts" in self.names or "ends" in self.names else None


REQUEST_OPTIONS = tuple(field.name for field in fields(Request))


def _checked_outputs(outputs: Iterable[str]) -> tuple[str, ...]:
    names = [
        checks.one_of("An output", name, OUTPUTS) for name in checks.token_list("outputs", outputs)
    ]
    if not names:
        raise ValueError('outputs names at least one output, such as ["token_ids"].')
    return tuple(names)
