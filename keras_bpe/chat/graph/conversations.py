"""A batch of conversations as flat vectors, and how users' inputs become one."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import tensorflow as tf

from keras_bpe.chat import messages
from keras_bpe.documents.conversations import (
    COMPANION_KEYS,
    conversation_records,
    has_conversations,
)
from keras_bpe.tensors import arrays, batches
from keras_bpe.tensors.inputs import as_strings

_KEYS = ("role", "content")
_UNWRITTEN_KEYS = ("tool_calls", "function_call", *messages.REASONING_KEYS)
_EXPECTED = (
    'a list of messages such as {"role": "user", "content": "Hi"}, a list of such lists, '
    'or a dict of the tensors "role" and "content"'
)


class Conversations(NamedTuple):
    """The messages' roles and contents, their row splits, and which of them count for loss."""

    roles: tf.Tensor
    contents: tf.Tensor
    splits: tf.Tensor
    weighted: tf.Tensor

    @property
    def owners(self) -> tf.Tensor:
        """Each message's conversation."""
        return arrays.row_numbers(self.splits)

    def only(self, wanted: tf.Tensor) -> "Conversations":
        splits = arrays.count_below(arrays.positions(wanted), self.splits)
        roles, contents, weighted = arrays.keep(wanted, self.roles, self.contents, self.weighted)
        return Conversations(roles, contents, splits, weighted)


def read(inputs: Any) -> tuple[Conversations, bool]:
    """Returns the conversations, and whether they came as a batch and not as a single one."""
    if not isinstance(inputs, Mapping) or has_conversations(inputs):
        inputs = _by_key(inputs)
    _refuse([key for key in (*_UNWRITTEN_KEYS, *COMPANION_KEYS) if inputs.get(key) is not None])
    if any(key not in inputs for key in _KEYS):
        raise ValueError(f"Expected {_EXPECTED}. Received the keys {list(inputs)!r:.80}")
    roles, contents = (as_strings(inputs[key]) for key in _KEYS)
    if roles.shape.rank not in (1, 2):
        raise ValueError(f'Expected {_EXPECTED}, of rank 1 or 2. "role" has shape {roles.shape}.')
    check = batches.check_alike(roles, contents, '"content" must have the shape of "role".')
    with tf.control_dependencies([check]):
        rows, values = batches.flatten_rows(roles)[0], batches.flatten(contents)[0]
        splits = tf.cast(rows.row_splits, tf.int32)
        given = [inputs[key] for key in messages.WEIGHT_KEYS if key in inputs] or [1]
        weighted = reduce(tf.logical_and, [_weighted(roles, weights) for weights in given])
        return Conversations(
            rows.values, tf.identity(values), splits, weighted
        ), roles.shape.rank == 2


def _weighted(roles: Any, weights: Any) -> tf.Tensor:
    if not isinstance(weights, tf.Tensor | tf.RaggedTensor):
        weights = tf.ragged.constant(weights)
    if weights.shape.rank != roles.shape.rank:  # Such as a weight for each conversation.
        weights = tf.constant(1)
    if weights.shape.rank and isinstance(roles, tf.RaggedTensor) and isinstance(weights, tf.Tensor):
        weights = tf.RaggedTensor.from_tensor(weights)
    flat = batches.for_each(roles, weights, '"weight" must have the shape of "role".')
    return tf.cast(flat, tf.bool)


def _by_key(inputs: Any) -> dict[str, Any]:
    records = list(conversation_records(inputs))
    is_single = len(records) == 1 and records[0] is inputs
    rows = [_messages(record, number) for number, record in enumerate(records)]
    roles, contents, weights = ([one[at] for row in rows for one in row] for at in range(3))
    columns = {
        "role": as_strings(roles),
        "content": as_strings(contents),
        "weight": tf.constant(weights, tf.int32),
    }
    if is_single:
        return columns
    lengths = tf.constant(list(map(len, rows)), tf.int64)
    return {
        key: tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
        for key, values in columns.items()
    }


def _messages(record: Any, row: int) -> list[tuple[Any, Any, int]]:
    try:
        listed, tools, variables = messages.read(record, _is_text)
        keys = [key for key, own in (("tools", tools), ("chat_template_kwargs", variables)) if own]
        _refuse(keys + [key for one in listed for key in _UNWRITTEN_KEYS if key in one])
    except ValueError as error:
        raise ValueError(f"Row {row}: {error}") from None
    return [
        (one["role"], messages.text_of(one["content"]), int(one.get("weight", 1))) for one in listed
    ]


def _refuse(keys: list[str]) -> None:
    if keys:
        raise ValueError(
            f"{keys[0]!r} is not supported: only roles and contents would be written. Use "
            "Tokenizer.encode_chat, which writes everything."
        )


def _is_text(value: Any) -> bool:
    return isinstance(value, str | bytes) or (tf.is_tensor(value) and value.shape.rank == 0)
