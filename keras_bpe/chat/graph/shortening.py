"""One step of making conversations fit. The caller encodes them anew until they do."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from keras_bpe.chat.graph.conversations import Conversations
from keras_bpe.chat.graph.script import Script
from keras_bpe.chat.graph.turns import reject
from keras_bpe.chat.shortening import misfit
from keras_bpe.tensors import arrays


class Tokens(NamedTuple):
    """Where each conversation's tokens start, and each token's span in the script."""

    splits: tf.Tensor
    starts: tf.Tensor
    ends: tf.Tensor


def shortened(
    conversations: Conversations,
    script: Script,
    tokens: Tokens,
    length: int,
    instruction_roles: Sequence[str],
    cuts_text: bool,
) -> Conversations:
    """Drops old exchanges, by the rule of `chat/shortening.py`."""
    excess = arrays.lengths_of(tokens.splits) - length
    expendable = tf.reduce_all(tf.not_equal(conversations.roles[:, None], instruction_roles), 1)
    old, has_older = _old_messages(conversations, script, tokens, expendable, excess)
    excess = tf.where(has_older, 0, excess)
    if cuts_text:
        return _cut(conversations, script, tokens, length, expendable, excess).only(~old)
    with tf.control_dependencies([reject(arrays.positions(excess > 0), misfit(length))]):
        return conversations.only(~old)


def _cut(
    conversations: Conversations,
    script: Script,
    tokens: Tokens,
    length: int,
    expendable: tf.Tensor,
    excess: tf.Tensor,
) -> Conversations:
    """Takes `excess` tokens off the start of each conversation's text."""
    text = script.is_content & arrays.take(expendable, script.messages)
    rows = arrays.row_numbers(tokens.splits)
    cuttable = script.touches(text, tokens.starts, tokens.ends)
    doomed = cuttable & (_earlier(cuttable, tokens.splits, rows) < arrays.take(excess, rows))
    limits = tf.math.unsorted_segment_max(tf.where(doomed, tokens.ends, 0), rows, tf.size(excess))
    limits = tf.maximum(limits, 0)
    problem = (
        f"needs over sequence_length={length} tokens for its system message and the text of "
        "the template. Raise sequence_length."
    )
    stuck = reject(arrays.positions((excess > 0) & tf.equal(limits, 0)), problem)
    with tf.control_dependencies([stuck]):
        (starts,) = arrays.keep(script.is_content, script.part_bounds)
        sizes = tf.strings.length(script.contents)
        cuts = tf.clip_by_value(arrays.take(limits, conversations.owners) - starts, 0, sizes)
        cut = tf.strings.substr(script.contents, cuts, sizes - cuts)
    contents = tf.where(expendable & (cuts > 0), cut, conversations.contents)
    return conversations._replace(contents=contents)


def _old_messages(
    conversations: Conversations,
    script: Script,
    tokens: Tokens,
    expendable: tf.Tensor,
    excess: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The messages to drop, and which conversations have more than one exchange.

    An exchange starts with a user's message. Its size here may not be quite what dropping it
    saves. So this stops one exchange short of enough, unless the first is enough.
    """
    owners, splits = conversations.owners, conversations.splits
    numbers = tf.range(tf.size(owners))
    parts = script.parts_at(tokens.starts)
    (writers,) = arrays.keep(
        arrays.take(script.in_turn, parts), arrays.take(script.messages, parts)
    )
    sizes = tf.math.unsorted_segment_sum(tf.ones_like(writers), writers, tf.size(owners))
    saved = _earlier(tf.where(expendable, sizes, 0), splits, owners)
    opens = tf.equal(conversations.roles, "user") & (_earlier(expendable, splits, owners) > 0)
    needed = arrays.take(excess, owners)
    is_second = tf.equal(_earlier(opens, splits, owners), 0)
    chosen = opens & (needed > 0) & (is_second | (saved < needed))
    kept_from = tf.math.unsorted_segment_max(tf.where(chosen, numbers, 0), owners, tf.size(excess))
    return expendable & (numbers < arrays.take(kept_from, owners)), kept_from > 0


def _earlier(values: tf.Tensor, splits: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """For each value, the sum of those before it in its row."""
    sums = tf.cumsum(tf.cast(values, tf.int32), exclusive=True)
    return sums - arrays.take(sums, arrays.take(splits, rows))
