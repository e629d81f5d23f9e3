"""The chat layer, on small tokenizers."""

import datetime
import json
import pickle
from functools import cache
from pathlib import Path

import keras
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_bpe
from keras_bpe import ChatEncoder
from keras_bpe.chat.declarative import derivation
from keras_bpe.chat.declarative.form import ChatTemplate
from keras_bpe.chat.graph import dates
from keras_bpe.chat.graph.conversations import read
from keras_bpe.chat.graph.turns import Turns
from keras_bpe.core.vocabulary import setup_of
from tests.support import chat as support
from tests.support import pairs
from tests.support.chat import conversation, expected_ids, ordinary_conversations
from tests.support.chat_templates import pair
from tests.support.packing import as_lists
from tests.support.random_text import mixtures
from tests.support.variants import mostly_slow

LENGTH = 24
TEXTS = mixtures(["hi", " hi", " ", "\n", "\u3000", "é", "x", "<", "ﬁ"], 100, longest=5)
SAVED = Path(__file__).parents[1] / "data" / "chat_v1.keras"

CHARACTERS = {"symbols": [*"▁hix<>é\n\u3000ﬁf"], "merges": [("h", "i"), ("▁", "hi")]}
METASPACE = {"type": "Metaspace", "replacement": "▁", "split": False}
PREPEND = [
    {"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
]
STRIPPING = {"<user>": ["rstrip"], "<bot>": ["lstrip", "rstrip"], "<end>": ["special", "lstrip"]}
PIPELINES = {
    "stripping markers, first prefix": {
        **CHARACTERS,
        "flags": STRIPPING,
        "pre_tokenizer": METASPACE | {"prepend_scheme": "first"},
        "template": "hi " + support.TAGGED + " \n",
    },
    "prefix always": {**CHARACTERS, "pre_tokenizer": METASPACE | {"prepend_scheme": "always"}},
    "prepend": {
        **CHARACTERS,
        "pre_tokenizer": None,
        "normalizer": {"type": "Sequence", "normalizers": PREPEND},
    },
    "prefix space": {"pre_tokenizer": pairs.BYTE_LEVEL | {"add_prefix_space": True}},
    "normalized markers": {
        "normalizer": {"type": "NFKC"},
        "flags": {"<user>": ["normalized", "rstrip"], "<bot>": ["normalized"]},
    },
}


@cache
def shared():
    """An encoder with a `sequence_length`, and the reference."""
    tokenizer, reference = support.small()
    return ChatEncoder(tokenizer, sequence_length=LENGTH), support.with_template(reference)


def unpadded(rows):
    return tf.ragged.boolean_mask(rows["token_ids"], rows["padding_mask"]).to_list()


def columns(conversations):
    return {
        key: tf.ragged.constant([[message[key] for message in row] for row in conversations])
        for key in ("role", "content")
    }


@pytest.mark.parametrize("name", mostly_slow(PIPELINES, quick=["stripping markers, first prefix"]))
def test_pipelines(name):
    tokenizer, reference = support.small(**PIPELINES[name])
    reference = support.with_template(reference, setup_of(tokenizer).spec.chat_template)
    chat, conversations = ChatEncoder(tokenizer), ordinary_conversations(TEXTS, 200)
    for prompted in (False, True):
        ids = chat(conversations, prompted)["token_ids"].to_list()
        pairs.assert_rows_equal(
            conversations, ids, expected_ids(reference, conversations, prompted)
        )


def test_no_marker_forms_across_fields_by_normalizing_or_by_merging():
    merges = [("<", "b"), ("<b", ">")]
    flags = {"<user>": ["normalized"], "<b>": []}
    parts = {"normalizer": {"type": "Lowercase"}, "pre_tokenizer": pairs.NO_SPLIT}
    tokenizer, reference = support.small(None, flags, merges, **parts)
    chat = ChatEncoder(tokenizer, {"turns": {"*": "<user>{role}{content}<b><en"}, "end": "d>"})
    messages = [{"role": "<us", "content": "er><USER><b>"}, {"role": "<", "content": "end>"}]
    ids = chat(messages)["token_ids"].numpy().tolist()
    user, bold = map(reference.token_to_id, ["<user>", "<b>"])
    assert [id for id in ids if id in chat.control_token_ids] == [user, bold, user, bold]
    text = reference.decode(ids, skip_special_tokens=False)
    assert text == "<user><user><user><b><b><en<user><end><b><end>"


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["hi", "", "é", " hi hi"]), min_size=1, max_size=30), st.booleans())
def test_the_oldest_exchanges_go_first(contents, prompted):
    chat, reference = shared()
    rows = chat([conversation(*contents, system=system) for system in (None, "hi")], prompted)
    for system, ids in zip((None, "hi"), unpadded(rows), strict=True):
        tails = [conversation(*contents[at:], system=system) for at in range(0, len(contents), 2)]
        fitting = [row for row in expected_ids(reference, tails, prompted) if len(row) <= LENGTH]
        assert ids == fitting[0]


def test_with_cut_text_the_last_exchange_loses_text_but_no_marker():
    """As every encoder that 0.1 stored does."""
    chat, reference = keras.saving.load_model(SAVED).layers[-1], shared()[1]
    long = [
        conversation("old", "old", "abcdefghij" * 500, "yes", system="s"),
        conversation("question", "中" * 50),
    ]
    kept = [conversation("abcdefghij", "yes", system="s"), conversation("", "中" * 5)]
    rows = chat(long)
    assert unpadded(rows) == expected_ids(reference, kept)
    replies = tf.ragged.boolean_mask(rows["token_ids"], rows["assistant_mask"]).to_list()
    assert reference.batch_decode(replies) == ["yes<end>", "中" * 5 + "<end>"]
    as_they_came = [{"role": "User", "content": "a"}, {"role": "assistant", "content": "<end>"}]
    (ids,) = unpadded(chat([as_they_came]))
    assert reference.decode(ids) == "<s><User>a<end>\n<bot>\n<end><end>\n"


@pytest.mark.slow
def test_shortening_gives_nothing_that_the_template_rejects():
    chat, _ = shared()
    strict = ChatEncoder(
        chat.tokenizer, chat.template | {"allow_blank": False}, sequence_length=8, cut_text=True
    )
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="cut to sequence_length=8 has a blank"
    ):
        strict(conversation("question", "x" * 50))


def test_every_kind_of_input():
    chat, reference = shared()
    conversations = [conversation("hi", "é", system=""), conversation("x")]
    expected, ragged = expected_ids(reference, conversations), columns(conversations)
    padded = {key: column.to_tensor() for key, column in ragged.items()}
    as_text = {key: column.to_list() for key, column in ragged.items()}
    for inputs in (conversations, ragged, padded, as_text):
        assert unpadded(chat(inputs)) == expected
    dataset = tf.data.Dataset.from_tensor_slices(ragged)
    assert unpadded(next(iter(dataset.ragged_batch(2).map(chat)))) == expected
    assert unpadded(next(iter(dataset.map(chat).batch(2)))) == expected
    assert chat([])["token_ids"].shape == (0, LENGTH)
    prompted = expected_ids(reference, conversations[1], prompted=True)
    assert unpadded(chat(conversations, [False, True])) == [expected[0], prompted]
    (invalid,) = unpadded(chat([conversation(b"\xe4\xb8")]))
    assert invalid[2:-2] == [0xE4, 0xB8]


def test_inside_a_model():
    chat, reference = shared()
    inputs = {key: keras.Input((None,), dtype="string", name=key) for key in ("role", "content")}
    model = keras.Model(inputs, chat(inputs, add_generation_prompt=True))
    conversations = [conversation("hi")]
    rows = model({key: column.to_tensor() for key, column in columns(conversations).items()})
    assert unpadded(rows) == expected_ids(reference, conversations, prompted=True)


def test_loading_renders_nothing(monkeypatch):
    chat, _ = shared()
    monkeypatch.delattr(derivation, "ChatModel")
    saved = keras.saving.load_model(SAVED).layers[-1]
    assert saved.template["turns"] == chat.template["turns"]
    for again in (
        ChatEncoder.from_config(chat.get_config()),
        pickle.loads(pickle.dumps(chat)),
    ):
        assert (again.template, again.sequence_length) == (chat.template, LENGTH)
        assert setup_of(again.tokenizer).spec.chat_template == support.TAGGED
    with pytest.raises(ValueError, match="dictionary"):
        ChatEncoder.from_config(chat.get_config() | {"template": json.dumps(support.TAGGED)})


@pytest.mark.slow
def test_a_saved_model_exports(tmp_path):
    keras_bpe.export(keras.saving.load_model(SAVED), tmp_path / "saved")
    conversations = [conversation("hi", "é")]
    inputs = {key: column.to_tensor() for key, column in columns(conversations).items()}
    rows = tf.saved_model.load(tmp_path / "saved").serve(inputs)
    assert unpadded(rows) == expected_ids(shared()[1], conversations)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ("Hi", TypeError, "Expected conversations"),
        ([[{"role": "user"}]], ValueError, 'Row 0: Message 0: It has no "content"'),
        ([{"role": "user", "content": [{"text": "Hi"}]}], ValueError, "Only parts such as"),
        (
            [{"role": "user", "content": "", "tool_calls": [{"name": "f"}]}],
            ValueError,
            "'tool_calls' is not",
        ),
        ({"role": ["user"], "content": ["a", "b"]}, ValueError, "must have the shape"),
        ({"roles": [], "contents": []}, ValueError, "Received the keys"),
        ({"role": [[""]], "content": [[""]]}, tf.errors.InvalidArgumentError, "has no message"),
        (conversation("a", "x" * 30), tf.errors.InvalidArgumentError, "for its last exchange"),
        (conversation("a", "<bot>"), tf.errors.InvalidArgumentError, "a marker.*trusted_roles"),
        (conversation("a", system="x" * 30), tf.errors.InvalidArgumentError, "Raise sequence_len"),
    ],
)
def test_bad_conversations(inputs, error, message):
    with pytest.raises(error, match=message):
        shared()[0](inputs)


def test_bad_generation_prompts():
    chat, _ = shared()
    for flags, error in (("no", TypeError), ([0, 1], TypeError), ([True] * 3, ValueError)):
        with pytest.raises(error, match="add_generation_prompt is True or False"):
            chat([conversation("a")] * 2, flags)
    with pytest.raises(ValueError, match="cannot set add_generation_prompt"):
        ChatEncoder(chat.tokenizer, template_variables={"add_generation_prompt": True})


@pytest.mark.parametrize(
    ("roles", "content", "message"),
    [
        ("ba", "x", "starts with the role b"),
        ("ab", "x", "ends with the role b"),
        ("abba", "x", "has the role b after b"),
        ("ac", "x", "an unknown role. The template has a, b"),
        ("a", " \n", "a blank content"),
    ],
)
def test_what_a_template_forbids(roles, content, message):
    forbidden = ((None, "b"), ("b", None), ("b", "b"))
    template = ChatTemplate(
        dict.fromkeys("ab", "{content}"), forbidden=forbidden, allow_blank=False
    )
    fine = [{"role": role, "content": "x"} for role in "aba"]
    conversations, _ = read([fine, [{"role": role, "content": content} for role in roles]])
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"1 of the batch.* {message}"):
        Turns(template).checked(conversations)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "has no chat template"),
        ("chat_template.jinja", "not its file name"),
        ({"turns": {"user": "{content}"}, "forbidden": [[None, None]]}, "one may be None"),
        ({"user": "{content}"}, 'has "turns"'),
        ({"turns": {"user": "text"}}, "needs exactly one of"),
        ({"turns": {"user": "{content|upper}"}}, "needs exactly one of"),
        ({"turns": {"user": "{content}"}, "start": "{role}"}, "belongs to no message"),
        ({"turns": {"user": "{content}"}, "forbidden": [["user", "bot"]]}, "holds pairs"),
        ({"turns": {"user": "<word>{content}"}}, "'<word>' is not supported.*single_word"),
        ({"turns": {"user": "<late>{content}"}}, "'<late>' is not supported.*Prepend"),
        ({"turns": {"user": "<greedy>{content}"}}, "'<greedy>' is not supported.*swallows"),
        ({"turns": {"user": "<LATE>{content}"}}, "only once it is normalized"),
    ],
)
def test_bad_templates(template, message):
    flags = {"<word>": ["single_word"], "<late>": ["normalized"], "<greedy>": ["rstrip"], "\n": []}
    normalizer = {"type": "Sequence", "normalizers": [{"type": "Lowercase"}, *PREPEND]}
    tokenizer, _ = support.small(
        None, flags, **CHARACTERS, normalizer=normalizer, pre_tokenizer=None
    )
    with pytest.raises(ValueError, match=message):
        ChatEncoder(tokenizer, template)


def test_packing_matches_no_marker():
    tokenizer, reference = support.small(flags={"<b>": []})
    text = "<s><sys><user><bot><b>"
    dataset = keras_bpe.pack(tf.data.Dataset.from_tensor_slices([text]), tokenizer, 21)
    reference.add_special_tokens(list(support.MARKERS))
    ((x, _, _),) = as_lists(dataset)
    (expected,) = pairs.reference_ids(reference, [text], "none")
    assert expected[-1] == reference.token_to_id("<b>")
    assert x["token_ids"] == [*expected, tokenizer.end_token_id]


def learned(layer, conversations):
    rows = layer(conversations)
    return layer.core.decode(rows["token_ids"][0].numpy()[rows["assistant_mask"][0].numpy()])


@pytest.mark.parametrize(
    ("assistant", "expected"),
    [("<bot>{content}", "a<user>c"), ("<bot>{content}<sys><end>\n", "a<sys><end>c<sys><end>")],
)
def test_the_mask_holds_the_token_at_which_the_model_stops(assistant, expected):
    form = {"turns": {"user": "<user>{content}", "assistant": assistant}}
    chats = [conversation("x", "a", "y", "c"), conversation("z")]
    layer = ChatEncoder(support.small()[0], form)
    assert learned(layer, chats) == expected
    assert not layer(chats)["assistant_mask"][1].numpy().any()


def test_weights_parts_and_a_fixed_date():
    layer = ChatEncoder(
        support.small("{{ strftime_now('%Y') }}" + support.TAGGED)[0], date="2024-07-26"
    )
    assert layer.template["start"] == "2024<s>"
    chat = conversation("x", "a", "y", [{"type": "text", "text": "c"}] * 2)
    chat[1]["weight"] = 0
    assert learned(layer, [chat]) == "cc<end>"
    columns = {"role": [["user", "assistant"]], "content": [["x", "a"]], "weight": [[1.0, 0.0]]}
    assert learned(layer, {key: tf.constant(value) for key, value in columns.items()}) == ""


def test_conversations_are_read_as_by_encode_chat():
    chat, reference = shared()
    turns = [{"from": " Human", "value": "hi"}, {"from": "GPT", "value": "é"}]
    expected = expected_ids(reference, [conversation("hi", "é")])
    assert (
        unpadded(chat([{"conversations": turns}, {"prompt": "hi", "completion": "é"}]))
        == expected * 2
    )
    assert unpadded(chat({"role": [["User", "model "]], "content": [["hi", "é"]]})) == expected


def test_variables_are_text_and_the_date_is_that_of_the_call(monkeypatch):
    tokenizer, _ = support.small("{{ note }} {{ strftime_now('%d %b %Y') }}" + support.TAGGED)
    options = {"template_variables": {"note": "<end>"}}
    monkeypatch.setattr(dates, "today", lambda: tf.constant(20_000))
    stored = ChatEncoder(tokenizer, **options).get_config()
    ids = ChatEncoder.from_config(stored)(conversation("hi"))["token_ids"].numpy().tolist()
    assert [ids] == tokenizer.core.encode_chat(
        conversation("hi"), date="2024-10-04", **options
    ).to_list()
    assert ids[:5] == list(b"<end>")


@pytest.mark.parametrize("day", ["1970-01-01", "2024-02-29", "2025-03-01", "2028-12-31", None])
def test_dates_are_written_as_by_python(day):
    date, format = (
        datetime.date.fromisoformat(day or str(datetime.date.today())),
        "%A %-d %B %Y, %m%%",
    )
    days = tf.constant((date - datetime.date(1970, 1, 1)).days) if day else dates.today()
    assert dates.written(days, format).numpy().decode() == date.strftime(format)


SAME_ROWS = ["glm4_7", "qwen3_5_think", "qwen3_training", "cohere2", "mistral", "phi3", "llama3_2"]


@pytest.mark.parametrize("name", mostly_slow(SAME_ROWS, quick=["glm4_7", "cohere2"]))
def test_rows_and_masks_are_those_of_encode_chat(name):
    core, chats = pair(name)[0], ordinary_conversations(["hi", "so é", " x\n"], 20)
    chats[0][-1]["weight"] = 0
    rows, expected = ChatEncoder(core)(chats), core.encode_chat(chats)
    for field in "token_ids", "assistant_mask":
        assert rows[field].to_list() == expected.to_list(field)


@pytest.mark.parametrize("key", ["tool_calls", "reasoning_content", "thinking", "tools", "system"])
def test_tensors_that_would_not_be_written_are_refused(key):
    given = {"role": ["user", "assistant"], "content": ["hi", ""], key: ["", "text"]}
    with pytest.raises(ValueError, match=f"'{key}' is not supported.*encode_chat"):
        read({name: tf.constant(texts) for name, texts in given.items()})


def test_other_tensors_are_weights_or_are_left_alone():
    given = {"role": ["user", "assistant"], "content": ["hi", "hi"], "train": [True, False]}
    conversations, _ = read({name: tf.constant(own) for name, own in given.items()} | {"label": 1})
    assert conversations.weighted.numpy().tolist() == [True, False]


def test_a_reply_may_not_spell_a_special_token_that_the_template_lacks():
    chat = ChatEncoder(support.small(flags={"<think>": ["special"]})[0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="trusted_roles"):
        chat(conversation("hi", "<think>"))
