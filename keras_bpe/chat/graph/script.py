"""Writes conversations out as text in which the markers are placeholders from the start."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_bpe.chat.declarative.form import ChatTemplate, Field, Mask, Plain, Today, parse
from keras_bpe.chat.declarative.marker_finder import MarkerFinder
from keras_bpe.chat.graph import dates
from keras_bpe.chat.graph.conversations import Conversations
from keras_bpe.chat.graph.turns import (
    END_AFTER_REPLY,
    LAST_ASSISTANT,
    OWN_SLOT,
    SLOTS,
    USER_AFTER_SYSTEM,
    Turns,
)
from keras_bpe.engines.graph.placeholders import with_placeholders
from keras_bpe.engines.graph.text import Placeholders, Text
from keras_bpe.spec.characters import WHITESPACE_CHARACTERS, CharSet
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.tensors import arrays

_OWN_TEXT, _ROLE, _CONTENT = range(3)


class _Part(NamedTuple):
    """A part of a form. `is_reply` says that, in the assistant's turn, the model is to write it."""

    kind: int
    text: str | Today
    marker: int
    is_reply: bool


class _Written(NamedTuple):
    """The parts of all messages, in order.

    Attributes:
        parts: Their numbers in the table of parts.
        messages: As in `Script`, and so is `in_turn`.
        message_splits: Where each message's parts start, and the last one's end.
    """

    parts: tf.Tensor
    messages: tf.Tensor
    in_turn: tf.Tensor
    message_splits: tf.Tensor


class Script(NamedTuple):
    """Conversations as text, in parts.

    Attributes:
        original: The text, with a row for each conversation.
        text: The same, without the whitespace that markers swallow.
        part_bounds: Where each part starts in `original`, and the last one ends.
        messages: The message that each part was written for.
        in_turn: Which parts belong to that message's turn, and would go with it.
        is_content: Which parts are contents. Each message has one.
        is_reply: Which parts are the assistant's own.
        contents: The contents as they were written, after trimming.
    """

    original: Text
    text: Text
    part_bounds: tf.Tensor
    messages: tf.Tensor
    in_turn: tf.Tensor
    is_content: tf.Tensor
    is_reply: tf.Tensor
    contents: tf.Tensor

    def parts_at(self, positions: tf.Tensor) -> tf.Tensor:
        return arrays.count_up_to(self.part_bounds, positions) - 1

    def touches(self, parts: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
        """Which spans hold a byte of the mask `parts`."""
        sizes = tf.where(parts, arrays.lengths_of(self.part_bounds), 0)
        before = arrays.row_splits_of(sizes)
        first, last = self.parts_at(starts), self.parts_at(ends - 1)
        return arrays.take(before, last + 1) > arrays.take(before, first)


class Writer:
    """Holds the parts of every form in one table, and gathers them.

    Attributes:
        turns: Chooses among the template's forms.
    """

    def __init__(self, template: ChatTemplate, spec: Spec) -> None:
        self.turns = Turns(template)
        self._added_tokens = spec.added_tokens
        finder = MarkerFinder(spec)
        names = [""] * LAST_ASSISTANT + ["last_assistant", *template.turns]
        forms: list[list[_Part]] = []
        takes_next: list[bool] = []
        for number, (name, form) in enumerate(zip(names, self.turns.forms, strict=True)):
            # An `end_after_reply` that is the same as `end` differs only by its mask.
            mask = Mask(0, len(form) if number == END_AFTER_REPLY and form == template.end else 0)
            if form and number >= USER_AFTER_SYSTEM:
                mask = template.mask(name, form, finder.split)
            forms.append(list(self._parts(form, finder, mask[:2])))
            takes_next += (mask.takes_next and part is forms[-1][-1] for part in forms[-1])
        parts = [part for form in forms for part in form]
        self._form_splits = np.cumsum([0, *map(len, forms)], dtype=np.int32)
        self._kinds = np.array([part.kind for part in parts], np.int32)
        self._texts = [part.text for part in parts]
        self._markers = np.array([part.marker for part in parts], np.int32)
        self._is_reply = np.array([part.is_reply for part in parts])
        self._takes_next = np.array(takes_next)
        self._trims: dict[Field, list[int]] = {}
        for number, form in enumerate(self.turns.forms):
            for field in parse(form):
                if isinstance(field, Field) and (field.leading or field.trailing):
                    self._trims.setdefault(field, []).append(number)

    def __call__(self, conversations: Conversations, prompted: tf.Tensor) -> Script:
        forms = self.turns.choose(conversations, prompted)
        written = self._parts_of(forms)
        contents = self._trimmed(conversations.contents, forms[OWN_SLOT::SLOTS])
        by_part = Text.from_strings(self._fill_in(written, conversations.roles, contents))
        part_bounds = by_part.row_bounds

        first_parts = arrays.take(written.message_splits, conversations.splits)
        text = _with_rows(by_part, arrays.take(part_bounds, first_parts))
        text = _with_markers(text, part_bounds, arrays.take(self._markers, written.parts))

        return Script(
            original=text,
            text=self._swallow_whitespace(replace(text)),
            part_bounds=part_bounds,
            messages=written.messages,
            in_turn=written.in_turn,
            is_content=tf.equal(arrays.take(self._kinds, written.parts), _CONTENT),
            is_reply=self._replies(written, conversations),
            contents=contents,
        )

    def _replies(self, written: _Written, conversations: Conversations) -> tf.Tensor:
        """Where no marker closes a reply, as in GLM, the model stops at the one that follows."""
        counts = tf.equal(conversations.roles, "assistant") & conversations.weighted
        of_reply = arrays.take(counts, written.messages)
        in_reply = written.in_turn & of_reply
        after_unclosed = arrays.shift(in_reply & arrays.take(self._takes_next, written.parts), 1)
        goes_on = ~arrays.changes(arrays.take(conversations.owners, written.messages))
        is_stop = after_unclosed & goes_on & (arrays.take(self._markers, written.parts) >= 0)
        return of_reply & arrays.take(self._is_reply, written.parts) | is_stop

    def _parts_of(self, forms: tf.Tensor) -> _Written:
        """`forms` has `SLOTS` of them for each message."""
        splits = self._form_splits
        by_slot = arrays.ranges(arrays.take(splits, forms), arrays.take(splits, forms + 1))
        slots = arrays.row_numbers(by_slot.row_splits)
        return _Written(
            parts=by_slot.values,
            messages=slots // SLOTS,
            in_turn=tf.equal(slots % SLOTS, OWN_SLOT),
            message_splits=by_slot.row_splits[::SLOTS],
        )

    def _fill_in(self, written: _Written, roles: tf.Tensor, contents: tf.Tensor) -> tf.Tensor:
        """The text of each part: the template's own, or its message's role or content."""
        texts: Any = self._texts
        if any(isinstance(text, Today) for text in texts):
            today = dates.today()
            texts = tf.stack(
                [dates.written(today, *t) if isinstance(t, Today) else t for t in texts]
            )
        pool = tf.concat([texts, roles, contents], 0)
        role_at = len(self._texts) + written.messages
        content_at = role_at + tf.size(roles)
        kinds = arrays.take(self._kinds, written.parts)
        field_at = tf.where(tf.equal(kinds, _CONTENT), content_at, role_at)
        return arrays.take(pool, tf.where(tf.equal(kinds, _OWN_TEXT), written.parts, field_at))

    def _parts(self, form: str, finder: MarkerFinder, reply: tuple[int, int]) -> Iterator[_Part]:
        """`reply` is the stretch of the form that would be under loss."""
        for at, (start, end) in enumerate(pairwise([0, *reply, len(form)])):
            for piece in parse(form[start:end]):
                for part in finder.split(piece) if isinstance(piece, str) else [piece]:
                    match part:
                        case Field(name):
                            yield _Part(_CONTENT if name == "content" else _ROLE, "", -1, at == 1)
                        case AddedToken(content):
                            yield _Part(_OWN_TEXT, content, self._added_tokens.index(part), at == 1)
                        case Plain(text):
                            yield _Part(_OWN_TEXT, text, -1, at == 1)
                        case _:
                            yield _Part(_OWN_TEXT, part, -1, at == 1)

    def _trimmed(self, contents: tf.Tensor, forms: tf.Tensor) -> tf.Tensor:
        for field, numbers in self._trims.items():
            applies = tf.reduce_any(tf.equal(forms[:, None], numbers), 1)
            contents = tf.where(applies, _strip(contents, field.leading, field.trailing), contents)
        return contents

    def _swallow_whitespace(self, text: Text) -> Text:
        """Removes the whitespace after a marker with `rstrip`, and before one with `lstrip`."""
        lstrip, rstrip = (
            np.array([False, *(getattr(token, flag) for token in self._added_tokens)])
            for flag in ("lstrip", "rstrip")
        )
        if not (lstrip | rstrip)[self._markers + 1].any():
            return text
        tokens = text.added_tokens + 1
        goes_on = ~arrays.changes(arrays.count_up_to(text.row_bounds, text.starts))
        after = arrays.shift(arrays.take(rstrip, tokens), 1) & goes_on
        before = arrays.shift(arrays.take(lstrip, tokens) & goes_on, 1, backward=True)
        starts, ends, after, before = arrays.keep(
            tf.equal(tokens, 0), text.starts, text.ends, after, before
        )
        rest = text.slices(starts, ends)
        rest = tf.where(after, _strip(rest, WHITESPACE_CHARACTERS, ""), rest)
        new_starts = ends - tf.strings.length(rest)
        rest = tf.where(before, _strip(rest, "", WHITESPACE_CHARACTERS), rest)
        new_ends = new_starts + tf.strings.length(rest)
        lows, highs = (
            tf.reshape(tf.stack(pair, axis=1), [-1])
            for pair in ((starts, new_ends), (new_starts, ends))
        )
        lows, highs = arrays.keep(lows < highs, lows, highs)
        return text.rewrite(lows, highs, "")


def _with_rows(text: Text, row_bounds: tf.Tensor) -> Text:
    """The same bytes in other rows, each of them one segment."""
    (starts,) = arrays.keep(row_bounds[1:] > row_bounds[:-1], row_bounds)
    return replace(text, row_bounds=row_bounds, starts=starts)


def _with_markers(text: Text, part_bounds: tf.Tensor, markers: tf.Tensor) -> Text:
    """Makes a placeholder of each part that is a marker."""
    placed = Placeholders(*arrays.keep(markers >= 0, part_bounds, part_bounds[1:], markers))
    starts, placeholders = with_placeholders(text, placed)
    return replace(text, starts=starts, placeholders=placeholders)


def _strip(strings: tf.Tensor, leading: str, trailing: str) -> tf.Tensor:
    for characters, pattern in ((leading, r"\A{}+"), (trailing, r"{}+\z")):
        if characters:
            strings = tf.strings.regex_replace(
                strings, pattern.format(CharSet.of(characters).pattern), "", replace_global=False
            )
    return strings
