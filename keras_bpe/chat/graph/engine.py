"""The way of a batch of conversations through the graph engine."""

from typing import Any

import tensorflow as tf

from keras_bpe.chat.declarative.form import ChatTemplate
from keras_bpe.chat.graph.conversations import Conversations, read
from keras_bpe.chat.graph.script import Script, Writer
from keras_bpe.chat.graph.shortening import Tokens, shortened
from keras_bpe.chat.graph.turns import reject
from keras_bpe.chat.shortening import INSTRUCTION_ROLES
from keras_bpe.engines.graph.engine import GraphEngine
from keras_bpe.engines.graph.resources import Function
from keras_bpe.spec.description import Spec
from keras_bpe.spec.layout import Layout
from keras_bpe.spec.regex import pattern_for_any
from keras_bpe.spec.rows import Columns, Rows
from keras_bpe.tensors import arrays, batches
from keras_bpe.tensors.array_ops import TENSORFLOW


class ChatEngine:
    """Markers are placed by position. In the text between them, no control token may match."""

    def __init__(
        self,
        engine: GraphEngine,
        spec: Spec,
        template: ChatTemplate,
        layout: Layout,
        *,
        refuses_markers: bool,
        cuts_text: bool,
    ) -> None:
        self._refused_markers = list(spec.control_ids) if refuses_markers else []
        self._instruction_roles = ("system",) if template.exact_roles else INSTRUCTION_ROLES
        self._cuts_text = cuts_text
        self._engine = engine
        self._write = Writer(template, spec)
        self._layout = layout
        allowed = [token.content not in spec.control_ids for token in spec.added_tokens]
        self._allowed = arrays.constant(allowed, tf.bool)
        self._encode = Function(self._encode_all, tf.string, tf.string, tf.int32, tf.bool, tf.bool)

    @arrays.on_cpu
    def __call__(self, inputs: Any, prompted: Any) -> dict[str, Any]:
        """`prompted` is one flag, or one for each conversation."""
        conversations, is_batch = read(inputs)
        prompted = _one_for_each(conversations, prompted)
        splits, ids, is_reply = self._encode(*conversations, prompted)
        values = {"token_ids": ids, "assistant_mask": tf.cast(is_reply, tf.bool)}
        rows = Rows(self._layout, [Columns(splits, values)], None, TENSORFLOW)
        names = [*values, "padding_mask"] if self._layout.is_dense else [*values]
        outputs = {name: rows[name] for name in names}
        return outputs if is_batch else {name: batch[0] for name, batch in outputs.items()}

    def _encode_all(
        self,
        roles: tf.Tensor,
        contents: tf.Tensor,
        splits: tf.Tensor,
        weighted: tf.Tensor,
        prompted: tf.Tensor,
    ) -> tuple[tf.Tensor, ...]:
        """Returns the row splits, the ids, and 1 for each of the assistant's tokens."""
        is_padding = tf.equal(roles, "") & tf.equal(contents, "")
        conversations = Conversations(roles, contents, splits, weighted).only(~is_padding)
        conversations = self._write.turns.with_usual_roles(conversations)
        conversations = self._write.turns.checked(self._without_markers(conversations))
        length = self._layout.length
        if length is None:
            return self._encode_once(conversations, prompted)[2]

        def attempt(_: tf.Tensor, *state: tf.Tensor) -> tuple[tf.Tensor, ...]:
            current = Conversations(*state[:4])
            script, tokens, encoded = self._encode_once(current, prompted)
            too_long = tf.reduce_any(arrays.lengths_of(tokens.splits) > length)
            shorter = shortened(
                current, script, tokens, length, self._instruction_roles, self._cuts_text
            )
            shorter = self._write.turns.checked(shorter, f"once cut to sequence_length={length} ")
            return too_long, *shorter, *encoded

        nothing = [tf.zeros([0], tf.int32)] * 3
        state = arrays.loop(lambda again, *_: again, attempt, True, *conversations, *nothing)
        return tuple(state[-3:])

    def _without_markers(self, conversations: Conversations) -> Conversations:
        """Fails on a reply that spells one."""
        if not self._refused_markers:
            return conversations
        pattern = pattern_for_any(self._refused_markers)
        replies = tf.where(tf.equal(conversations.roles, "assistant"), conversations.contents, "")
        has_marker = tf.not_equal(tf.strings.regex_replace(replies, pattern, "", False), replies)
        problem = (
            "has a reply that spells a marker or a special token. For tool_calls and "
            "reasoning_content, use Tokenizer.encode_chat. To keep it as text, give "
            "trusted_roles=()."
        )
        with tf.control_dependencies(
            [reject(arrays.keep(has_marker, conversations.owners)[0], problem)]
        ):
            return Conversations(*map(tf.identity, conversations))

    def _encode_once(
        self, conversations: Conversations, prompted: tf.Tensor
    ) -> tuple[Script, Tokens, tuple[tf.Tensor, ...]]:
        script = self._write(conversations, prompted)
        splits, ids, starts, ends = self._engine.encode_text(
            script.original, script.text, self._allowed
        )
        row_starts = arrays.take(script.original.row_bounds, arrays.row_numbers(splits))
        tokens = Tokens(splits, row_starts + starts, row_starts + ends)
        is_reply = script.touches(script.is_reply, tokens.starts, tokens.ends)
        return script, tokens, (splits, ids, tf.cast(is_reply, tf.int32))


def _one_for_each(conversations: Conversations, prompted: Any) -> tf.Tensor:
    problem = "add_generation_prompt is True or False, for all conversations or for each."
    try:
        flags = tf.convert_to_tensor(prompted, tf.bool)
    except (TypeError, ValueError):
        raise TypeError(f"{problem} Received: {prompted!r:.80}") from None
    return batches.for_each(conversations.splits[1:], flags, problem)
