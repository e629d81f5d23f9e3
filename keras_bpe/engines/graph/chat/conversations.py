"""A batch of conversations as flat vectors, and how users' inputs become one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from keras_bpe.engines.graph import arrays, batches
from keras_bpe.engines.graph.inputs import as_strings

_KEYS = ("role", "content")
_UNWRITTEN_KEYS = ("tool_calls", "function_call", "reasoning_content", "reasoning", "thinking")
_EXPECTED = (
    'a list of messages such as {"role": "user", "content": "Hi"}, a list of such lists, '
    'or a dict of the tensors "role" and "content"'
)


class Conversations(NamedTuple):
    """Each message's role and content, and where each conversation's messages start."""

    roles: tf.Tensor
    contents: tf.Tensor
    splits: tf.Tensor

    @property
    def owners(self) -> tf.Tensor:
        """Each message's conversation."""
        return arrays.row_numbers(self.splits)

    def only(self, wanted: tf.Tensor) -> "Conversations":
        splits = arrays.count_below(arrays.positions(wanted), self.splits)
        roles, contents = arrays.keep(wanted, self.roles, self.contents)
        return Conversations(roles, contents, splits)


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
        return Conversations(rows.values, tf.identity(values), splits), roles.shape.rank == 2


def _by_key(inputs: Any) -> dict[str, Any]:
    inputs = _as_list(inputs)
    if inputs and isinstance(inputs[0], Mapping):
        return {key: [_text(message, key) for message in inputs] for key in _KEYS}
    rows = list(map(_as_list, inputs))
    lengths = tf.constant(list(map(len, rows)), tf.int64)
    columns = {key: [_text(message, key) for row in rows for message in row] for key in _KEYS}
    return {
        key: tf.RaggedTensor.from_row_lengths(as_strings(texts), lengths, validate=False)
        for key, texts in columns.items()
    }


def _as_list(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        raise TypeError(f"Expected {_EXPECTED}. Received: {value!r:.80}")
    return list(value)


def _text(message: Any, key: str) -> Any:
    if not isinstance(message, Mapping) or key not in message:
        raise ValueError(
            f'A message is a dict with "role" and "content". Received: {message!r:.80}'
        )
    if extra := list(filter(message.get, _UNWRITTEN_KEYS)):
        raise ValueError(
            f"A message with {extra[0]!r} is not supported: only its role and content would be "
            "written. Remove the key, or put its text into the content."
        )
    value = message[key]
    if not (isinstance(value, str | bytes) or (tf.is_tensor(value) and value.shape.rank == 0)):
        raise TypeError(f"A message's {key} is one str or bytes. Received: {value!r:.80}")
    return value
