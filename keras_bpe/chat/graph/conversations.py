"""A batch of conversations as flat vectors, and how users' inputs become one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from keras_bpe.documents.text import as_container, joined_parts
from keras_bpe.tensors import arrays, batches
from keras_bpe.tensors.inputs import as_strings

_KEYS = ("role", "content")
_UNWRITTEN_KEYS = ("tool_calls", "function_call", "reasoning_content", "reasoning", "thinking")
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
    if not isinstance(inputs, Mapping):
        inputs = _by_key(inputs)
    if any(key not in inputs for key in _KEYS):
        raise ValueError(f"Expected {_EXPECTED}. Received the keys {list(inputs)!r:.80}")
    roles, contents = (as_strings(inputs[key]) for key in _KEYS)
    if roles.shape.rank not in (1, 2):
        raise ValueError(f'Expected {_EXPECTED}, of rank 1 or 2. "role" has shape {roles.shape}.')
    check = batches.check_alike(roles, contents, '"content" must have the shape of "role".')
    with tf.control_dependencies([check]):
        rows, values = batches.flatten_rows(roles)[0], batches.flatten(contents)[0]
        splits = tf.cast(rows.row_splits, tf.int32)
        weighted = _weighted(roles, inputs.get("weight", 1))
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
    inputs = _as_list(inputs)
    is_single = bool(inputs) and isinstance(inputs[0], Mapping)
    rows = [inputs] if is_single else list(map(_as_list, inputs))
    messages = [_fields(message, number) for number, row in enumerate(rows) for message in row]
    roles, contents, weights = ([message[at] for message in messages] for at in range(3))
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


def _fields(message: Any, row: int) -> tuple[Any, Any, int]:
    try:
        role, content = (_text(message, key) for key in _KEYS)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Row {row}: {error}") from None
    return role, content, int(message.get("weight") != 0)


def _as_list(value: Any) -> list[Any]:
    if not isinstance(value := as_container(value), list):
        raise TypeError(f"Expected {_EXPECTED}. Received: {value!r:.80}")
    return value


def _text(message: Any, key: str) -> Any:
    if not isinstance(message, Mapping) or key not in message:
        raise ValueError(
            f'A message is a dict with "role" and "content". Received: {message!r:.80}'
        )
    if extra := list(filter(message.get, _UNWRITTEN_KEYS)):
        raise ValueError(
            f"A message with {extra[0]!r} is not supported: only its role and content would be "
            "written. Use Tokenizer.encode_chat, which writes tool calls and reasoning."
        )
    value = message[key]
    if key == "content" and isinstance(value, list | tuple):
        try:
            return joined_parts(value)
        except ValueError as error:
            raise TypeError(f"A message's content is one str, or parts of text. {error}") from None
    if not (isinstance(value, str | bytes) or (tf.is_tensor(value) and value.shape.rank == 0)):
        raise TypeError(f"A message's {key} is one str or bytes. Received: {value!r:.80}")
    return value
