"""Lays the tokens out in rows: template, truncation and padding."""

from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.spec.layout import Layout


def lay_out(ids: Tensor, unfinished: Tensor, layout: Layout) -> tuple[Tensor, Tensor, Tensor]:
    """Takes ids with gaps between them. Returns the rows, their masks, and which lost tokens.

    A row is cut at a piece that is `unfinished`, so all the ids that it keeps are right.
    """
    (ids,) = arrays.only_if(unfinished, lambda: (_cut_at(unfinished, ids, layout),), ids)
    length, opening = layout.length or 0, layout.opening_length
    numbers = arrays.running_total(ids >= 0) - 1
    count = numbers[:, -1:] + 1
    kept = ops.minimum(count, length - len(layout.fixed_ids))
    size = kept + len(layout.fixed_ids)
    start = length - size if layout.padding_side == "left" else ops.zeros_like(size)
    if layout.truncation_side == "left":
        numbers = numbers - (count - kept)
    wanted = (ids >= 0) & (numbers >= 0) & (numbers < kept)
    rows = arrays.place(ids, start + opening + numbers, wanted, length)

    at = arrays.positions(rows) - start
    for index, id in enumerate(layout.fixed_ids):
        rows = ops.where(at == (index if index < opening else kept + index), id, rows)
    mask = (at >= 0) & (at < size)
    return (
        ops.where(mask, rows, layout.pad_id),
        mask,
        (count > kept)[:, 0] | ops.any(unfinished, axis=1),
    )


def _cut_at(unfinished: Tensor, ids: Tensor, layout: Layout) -> Tensor:
    passed = arrays.running_total(unfinished)
    if layout.truncation_side == "left":
        return ops.where(unfinished | (passed < passed[:, -1:]), -1, ids)
    return ops.where(passed > 0, -1, ids)
