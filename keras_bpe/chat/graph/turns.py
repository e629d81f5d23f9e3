"""Chooses the forms that write each conversation, and rejects what the template does not accept."""

import numpy as np
import tensorflow as tf

from keras_bpe.chat.declarative.form import ANY_ROLE, ChatTemplate
from keras_bpe.chat.graph.conversations import Conversations
from keras_bpe.chat.messages import SPACES
from keras_bpe.documents.conversations import ROLES
from keras_bpe.spec.characters import CharSet
from keras_bpe.tensors import arrays

# The forms that belong to no role. The turns follow them.
NOTHING, START, DEFAULT_SYSTEM, PROMPT, END, END_AFTER_REPLY = range(6)
USER_AFTER_SYSTEM, LAST_ASSISTANT, TURNS = range(6, 9)
# Each message has slots for the start, the default system turn, its own turn, and the ending.
SLOTS, OWN_SLOT = 4, 2


class Turns:
    """A template's forms, and which of them go with which message.

    Attributes:
        forms: The template's texts, by the numbers above.
    """

    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        self._roles = list(template.turns)
        frame = template.start, template.default_system, template.generation_prompt, template.end
        variants = template.user_after_system or "", template.last_assistant or ""
        self.forms = ["", *frame, template.end_after_reply, *variants, *template.turns.values()]

    def with_usual_roles(self, conversations: Conversations) -> Conversations:
        """As `usual_role`, except for a role that has a turn of its own."""
        if self._template.exact_roles:
            return conversations
        roles = conversations.roles
        folded = tf.strings.lower(tf.strings.strip(roles))
        places = tf.where(_place_among(roles, self._roles) < 0, _place_among(folded, [*ROLES]), -1)
        usual = tf.gather([*ROLES.values()], tf.maximum(places, 0))
        return conversations._replace(roles=tf.where(places < 0, roles, usual))

    def choose(self, conversations: Conversations, prompted: tf.Tensor) -> tf.Tensor:
        """Returns `SLOTS` forms for each message. `prompted` has one flag for each conversation."""
        roles = conversations.roles
        first, last = _edges(conversations)
        system, turns = tf.equal(roles, "system"), TURNS + self._numbers(roles)
        if self._template.user_after_system:
            follows = tf.equal(roles, "user") & arrays.shift(system, 1) & ~first
            turns = tf.where(follows, USER_AFTER_SYSTEM, turns)
        if self._template.last_assistant:
            turns = tf.where(tf.equal(roles, "assistant") & last, LAST_ASSISTANT, turns)
        ending = END
        if self._template.end_after_reply:
            counts = tf.equal(roles, "assistant") & conversations.weighted
            ending = tf.where(counts, END_AFTER_REPLY, END)
        ending = tf.where(arrays.take(prompted, conversations.owners), PROMPT, ending)
        slots = [
            tf.where(first, START, NOTHING),
            tf.where(first & ~system, DEFAULT_SYSTEM, NOTHING),
            turns,
            tf.where(last, ending, NOTHING),
        ]
        return tf.reshape(tf.stack(slots, axis=1), [-1])

    def checked(self, conversations: Conversations, when: str = "") -> Conversations:
        """Fails on one that the template does not accept. `when` goes before the reason."""
        roles, contents, splits, _ = conversations
        empty = arrays.positions(tf.equal(splits[1:], splits[:-1]))
        with tf.control_dependencies([reject(empty, "has no message.")]):
            numbers = self._numbers(tf.identity(roles))
        problems = [
            (numbers < 0, f"has an unknown role. The template has {', '.join(self._roles)}."),
            *self._misplaced(conversations, numbers),
        ]
        if not self._template.allow_blank:
            blank = tf.strings.regex_full_match(contents, CharSet.of(SPACES).pattern + "*")
            problems.append((blank, "has a blank content, which this chat template cannot take."))
        owners = conversations.owners
        checks = [reject(arrays.keep(found, owners)[0], when + what) for found, what in problems]
        with tf.control_dependencies(checks):
            return Conversations(*map(tf.identity, conversations))

    def _misplaced(
        self, conversations: Conversations, numbers: tf.Tensor
    ) -> list[tuple[tf.Tensor, str]]:
        first, last = _edges(conversations)
        problems = []
        for one, two in self._template.forbidden:
            is_one, is_two = (
                tf.equal(numbers, self._roles.index(role)) if role is not None else edge
                for role, edge in ((one, first), (two, last))
            )
            if one is None:
                what = f"starts with the role {two}"
            elif two is None:
                what = f"ends with the role {one}"
            else:
                what, is_one = f"has the role {two} after {one}", arrays.shift(is_one, 1) & ~first
            problems.append((is_one & is_two, f"{what}, which this chat template cannot take."))
        return problems

    def _numbers(self, roles: tf.Tensor) -> tf.Tensor:
        """Each role's place among the template's, or -1."""
        other = self._roles.index(ANY_ROLE) if ANY_ROLE in self._roles else -1
        found = _place_among(roles, self._roles)
        return tf.where(found < 0, other, found)


def reject(rows: tf.Tensor, problem: str) -> tf.Operation:
    """Fails if `rows` names any conversation of the batch."""
    number = tf.strings.as_string(arrays.append(rows, 0)[0])
    message = tf.strings.join(["Conversation ", number, f" of the batch {problem}"])
    return arrays.fail_unless(~arrays.is_not_empty(rows), message)


def _place_among(roles: tf.Tensor, names: list[str]) -> tf.Tensor:
    hits = tf.cast(tf.equal(roles[:, None], names), tf.int32)
    return tf.reduce_max(hits * np.arange(1, len(names) + 1, dtype=np.int32), 1) - 1


def _edges(conversations: Conversations) -> tuple[tf.Tensor, tf.Tensor]:
    """The masks of each conversation's first and last message."""
    first = arrays.changes(conversations.owners)
    return first, arrays.append(first, True)[1:]
