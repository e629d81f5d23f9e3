"""Finds the texts of a trie: the longest at each place, and then those that a scan would take."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from keras_bpe.tensors import arrays


class Found(NamedTuple):
    starts: tf.Tensor
    ends: tf.Tensor
    values: tf.Tensor


def longest_matches(
    follow: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    value_at_state: tf.Tensor,
    candidates: tf.Tensor,
    limits: tf.Tensor,
) -> Found:
    """Walks the trie from all candidates at once, one symbol each round, each up to its limit.

    `follow` takes states and positions, and gives the next states, or -1.
    """

    def step(
        walkers: tf.Tensor, at: tf.Tensor, states: tf.Tensor, ends: tf.Tensor, values: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        states = follow(states, at)
        walkers, at, states = arrays.keep(states > 0, walkers, at + 1, states)
        value = arrays.take(value_at_state, states)
        done, end, value = arrays.keep(value >= 0, walkers, at, value)
        ends, values = arrays.overwrite(ends, done, end), arrays.overwrite(values, done, value)
        return *arrays.keep(at < arrays.take(limits, walkers), walkers, at, states), ends, values

    zeros = tf.zeros_like(candidates)
    start = arrays.numbers(tf.size(candidates)), candidates, tf.cast(zeros, tf.int64), zeros, zeros
    *_, ends, values = arrays.loop(lambda walkers, *_: arrays.is_not_empty(walkers), step, *start)
    return Found(*arrays.keep(ends > 0, candidates, ends, values))


def leftmost(found: Found) -> tf.Tensor:
    """The mask of matches that a scan from the left takes, skipping those that overlap the last."""
    count = tf.size(found.starts)
    # Each match leads to the first after its end. An extra one closes the chain.
    leads_to = arrays.append(arrays.count_below(found.starts, found.ends), count)
    everything = arrays.numbers(count + 1)
    passed = tf.math.unsorted_segment_sum(tf.ones_like(leads_to), leads_to, count + 1)
    taken = arrays.running_total(passed) >= everything  # No earlier match reaches over these.

    def double(taken: tf.Tensor, leads_to: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        reached = arrays.mark(arrays.keep(taken, leads_to)[0], taken)
        return taken | reached, arrays.take(leads_to, leads_to), arrays.any_set(reached & ~taken)

    taken, *_ = arrays.loop(lambda *state: state[2], double, taken, leads_to, ~tf.reduce_all(taken))
    return arrays.before(taken, -1)
