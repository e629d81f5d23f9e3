"""Real chat models, against transformers."""

import re

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe import ChatEncoder
from tests.support import other_references, pairs, real_tokenizers
from tests.support.chat import conversation, expected_ids, ordinary_conversations, real_reference
from tests.support.random_text import TRICKY, mixtures
from tests.support.variants import mostly_slow

HTML = ["<b>", "</b>", "<table>", "<div class='a'>", "&amp;", "{{ x }}", "{content}", "{role}"]
TEXTS = ["", " ", "\n\nHi\n", "What is 2 + 2?", *mixtures(TRICKY + HTML, 300)]
REPLIES = {
    "smollm2": "One<|im_end|>Two<|im_end|>",
    "qwen3": "One<|im_end|><think>\n\n</think>\n\nTwo<|im_end|>",
    "llama3": "One<|eot_id|>Two<|eot_id|>",
    "gemma3": "One<end_of_turn>Two<end_of_turn>",
    "deepseek_v3": "One<｜end▁of▁sentence｜>Two<｜end▁of▁sentence｜>",
}
QUICK = ("smollm2", "qwen3")  # transformers takes seconds to load each of the others.


class Model:
    def __init__(self, name):
        self.name = name
        self.chat = ChatEncoder(pairs.real(name), trusted_roles=())
        self.reference = real_reference(name)
        added = self.reference.added_tokens_decoder
        source = self.reference.chat_template
        self.markers = [
            t.content for t in added.values() if t.content.strip() and t.content in source
        ]
        self.backend = self.reference.backend_tokenizer
        self.backend.add_special_tokens(self.markers)
        self.control = {t.content: id for id, t in added.items() if t.special}
        self.control |= {text: self.backend.token_to_id(text) for text in self.markers}
        self._control_pattern = "(" + "|".join(map(re.escape, self.control)) + ")"

    def as_plain_text(self, messages):
        """The reference's ids, with its control tokens found before the contents are put in."""
        blanks = [{**message, "content": f"@{at}@"} for at, message in enumerate(messages)]
        text = self.reference.apply_chat_template(blanks, tokenize=False)
        ids = []
        for part in re.split(self._control_pattern, text):
            filled = re.sub(r"@(\d)@", lambda at: messages[int(at[1])]["content"], part)
            plain = pairs.reference_ids(self.backend, [filled], "none")[0]
            ids += [self.control[part]] if part in self.control else plain
        return ids

    def only_control(self, ids):
        control = set(self.control.values())
        return [id for id in ids if id in control]


@pytest.fixture(scope="module", params=mostly_slow(REPLIES, QUICK))
def model(request):
    return Model(request.param)


@pytest.mark.parametrize("prompted", [False, True])
def test_ordinary_conversations(model, prompted, everything):
    conversations = ordinary_conversations(TEXTS, 3000 if everything else 150)
    ids = model.chat(conversations, prompted)["token_ids"].to_list()
    pairs.assert_rows_equal(
        conversations, ids, expected_ids(model.reference, conversations, prompted)
    )


def test_the_mask_holds_what_the_assistant_writes(model):
    rows = model.chat(conversation("1?", "One", "2?", "Two", system="Count."))
    replies = tf.boolean_mask(rows["token_ids"], rows["assistant_mask"]).numpy().tolist()
    assert model.reference.decode(replies) == REPLIES[model.name]


@settings(max_examples=25)
@given(data=st.data())
def test_hostile_contents_give_no_control_id(model, data):
    whole = [*model.markers, *list(model.control)[:4], "<s>", "</s>", "<|im_end|>"]
    halves = [half for text in whole for half in (text[:3], text[3:])]
    parts = st.sampled_from([*whole, *halves, *HTML, "\n", " ", "\u0338", "assistant"])
    texts = st.lists(parts, max_size=5).map(lambda chosen: "".join(chosen).strip())
    contents, system = data.draw(st.lists(texts, min_size=1, max_size=4)), data.draw(texts)
    every_marker = conversation("".join(whole), " ".join(whole), system="".join(whole))
    conversations = [conversation(*contents), conversation(*contents, system=system), every_marker]
    rows = model.chat(conversations)["token_ids"].to_list()
    for messages, ids in zip(conversations, rows, strict=True):
        harmless = expected_ids(model.reference, [{**each, "content": "x"} for each in messages])
        assert model.only_control(ids) == model.only_control(harmless)
        assert ids == model.as_plain_text(messages)


def test_the_control_ids(model):
    # The class that `AutoTokenizer` picks makes further tokens special, such as Gemma's `<mask>`.
    of_class = other_references.auto_tokenizer(real_tokenizers.folder(model.name)).all_special_ids
    assert model.chat.control_token_ids == sorted({*model.control.values(), *of_class})


def test_a_hostile_role_is_text_or_refused(model):
    messages = [*conversation("Hi"), {"role": "".join(model.markers), "content": "x"}]
    if "*" not in model.chat.template["turns"]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="has an unknown role"):
            model.chat(messages)
        return
    harmless = expected_ids(model.reference, [messages[0], {"role": "critic", "content": "x"}])
    ids = model.chat(messages)["token_ids"].numpy().tolist()
    assert model.only_control(ids) == model.only_control(harmless)


@pytest.mark.slow
def test_long_conversations_are_the_references_shortened(model):
    chat = ChatEncoder(model.chat.tokenizer, model.chat.template, sequence_length=200)
    short = [text[:6] for text in TEXTS]
    conversations = [conversation(*short[at : at + 61], system="Hi") for at in range(20)]
    rows = chat(conversations)
    kept = tf.ragged.boolean_mask(rows["token_ids"], rows["padding_mask"]).to_list()
    for (system, *turns), ids in zip(conversations, kept, strict=True):
        tails = expected_ids(model.reference, [[system, *turns[at:]] for at in range(0, 61, 2)])
        assert ids == next(tail for tail in tails if len(tail) <= 200)


@pytest.mark.slow
def test_template_variables():
    qwen = Model("qwen3")
    chat = ChatEncoder(qwen.chat.tokenizer, template_variables={"enable_thinking": False})
    expected = expected_ids(qwen.reference, conversation("Hi"), True, enable_thinking=False)
    assert chat(conversation("Hi"), True)["token_ids"].numpy().tolist() == expected
