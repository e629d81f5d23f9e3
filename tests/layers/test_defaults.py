"""With no options, the layer gives a model's own rows, and no text gives a chat marker's id."""

import pickle

import keras
import pytest
import tensorflow as tf

import keras_bpe
from keras_bpe import BytePairTokenizer, ChatEncoder, DeviceTokenizer, KerasHubTokenizer, Tokenizer
from keras_bpe.cli.main import main
from keras_bpe.core.options import preferred
from keras_bpe.core.vocabulary import setup_of
from tests.formats import samples
from tests.support import engines, pairs, real_tokenizers

TEMPLATE = (
    "{% for m in messages %}<turn>{{ m.role }}<think>{{ m.content }}{{ eos_token }}{% endfor %}"
)
TURN, THINK, EOS = 301, 302, 303
WAYS_ON = 'allowed_special="?all.*allowed_special="?none.*encode_chat'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, content = tmp_path_factory.mktemp("chat"), samples.byte_level_json()
    content["added_tokens"] += [
        samples.added("<turn>", TURN),
        samples.added("<think>", THINK, special=False),
        samples.added("</s>", EOS),
    ]
    samples.write(folder / "tokenizer.json", content)
    config = {"chat_template": TEMPLATE, "eos_token": "</s>", "padding_side": "left"}
    samples.write(folder / "tokenizer_config.json", config)
    return folder


@pytest.fixture(scope="module")
def core(folder):
    return Tokenizer.from_pretrained(folder)


def usual(name):
    """As `from_pretrained` gives it, on tables that the tests share."""
    shared = real_tokenizers.core(name)
    return shared.replace(**vars(preferred(setup_of(shared).spec)))


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("gemma3", [[0, 2, 10979], [2, 10979, 993]]),
        ("llama2", [[2, 1, 6324], [1, 6324, 727]]),
        ("gpt2", [[17250, 50256], [17250, 612]]),
        ("roberta", [[0, 30086, 2, 1], [0, 30086, 89, 2]]),
    ],
)
def test_the_template_the_side_and_the_pad_are_the_models(name, rows):
    """The rows are transformers', with the end token as the pad where it has none."""
    core, texts = usual(name), ["Hi", "Hi there"]
    assert BytePairTokenizer(core, padding="longest")(texts).numpy().tolist() == rows
    assert core.decode_batch(core.encode_batch(texts).padded()["token_ids"], True) == texts


@pytest.mark.parametrize("marker", ["<turn>", "<think>", "</s>"])
def test_a_marker_is_refused_by_name(marker, core, engine):
    core, texts = core.replace(engine=engine), ["a", f"b{marker}"]
    layer, message = BytePairTokenizer(core), f"'{marker}', a marker.*{WAYS_ON}"
    for call in (
        lambda: core.encode(texts[1]),
        lambda: core.encode("a", text_pair=texts[1]),
        lambda: core.encode_batch([texts], is_split_into_words=True),
        lambda: core.replace(allowed_special="all").encode(texts[1], "auto"),
        lambda: layer(texts),
        lambda: layer.tokenize_with_offsets(texts),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("is_traced", [False, True])
def test_the_error_has_the_row_and_the_words_around_the_marker(core, engine, is_traced):
    text = f"{'far ' * 50}say <turn> now{' away' * 50}"
    texts, layer = ["a"] * 700 + [text, "<think>"], BytePairTokenizer(core, engine=engine)
    words = tf.ragged.constant([["a", "b"], [], ["c", text]])
    for subject, call in {
        "Text 700": lambda: layer(tf.constant(texts)),
        "Text 1 of text_pair": lambda: layer(["a", "b"], text_pair=["c", text]),
        "Text 2": lambda: layer.replace(is_split_into_words=True)(words),
    }.items():
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError)) as error:
            tf.function(call, autograph=False)() if is_traced else call()
        assert f"{subject} spells" in str(error.value)
        assert f"{'far ' * 9}say <turn> now{' away' * 7}" in str(error.value)
        assert "far " * 11 not in str(error.value)


def test_a_marker_that_the_caller_names_as_unsplittable_gives_its_id(core, engine):
    named = core.replace(engine=engine, unsplittable_tokens=["<turn>"])
    layer = BytePairTokenizer.from_config(BytePairTokenizer(named).replace(name="a").get_config())
    for same in named, pickle.loads(pickle.dumps(named)), layer.core:
        assert same.encode("a<turn>") == same.encode_batch(["a<turn>"])[0].tolist() == [64, TURN]
    assert tf.function(layer)(tf.constant("a<turn>")).numpy().tolist() == [64, TURN]
    for still in lambda: named.encode("<think>"), lambda: layer(["<think>"]):
        with pytest.raises(ValueError, match="a marker of the chat template"):
            still()


@pytest.mark.optimized
@pytest.mark.parametrize("output", ["token_ids", "padding_mask"])
def test_a_graph_refuses_it_whichever_output_is_used(output, core, engine):
    layer = BytePairTokenizer(core, engine=engine, outputs=[output])
    data = tf.data.Dataset.from_tensor_slices(["<|endoftext|>", "a<think>"]).batch(1).map(layer)
    rows = iter(data)
    assert next(rows)[output].to_list() == [[300 if output == "token_ids" else True]]
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=f"spells <think>, a marker.*{WAYS_ON}"
    ):
        next(rows)


@pytest.mark.parametrize("around", ["你好".encode() * 20, "a你好".encode() * 20, b"\xff"])
def test_a_graph_names_a_marker_among_any_bytes(around, core, engine):
    layer = BytePairTokenizer(core, engine=engine)
    with pytest.raises(tf.errors.InvalidArgumentError, match="spells <think>, a marker"):
        tf.function(lambda texts: layer(texts))(tf.constant([around + b"<think>" + around]))


def test_what_gives_a_model_nothing_never_refuses(core):
    layer = BytePairTokenizer(core)
    assert core.count("a<turn>") == layer.count_tokens("a<turn>") == 2
    assert core.truncate("a<turn>b", 2) == "a<turn>"
    assert core.explain("<turn>").pieces[0].ids == [TURN]
    assert layer.pretokenize("<turn>").shape == [1]


def test_each_choice(core, engine):
    text, core = "<turn><think><|endoftext|>", core.replace(engine=engine)

    def controls(allowed):
        return [id for id in core.encode(text, allowed) if id >= 300]

    assert controls("all") == [TURN, THINK, 300]
    assert controls("none") == []
    assert controls(["<think>"]) == [THINK]
    assert controls(["<|endoftext|>"]) == [300]


@pytest.mark.parametrize("model", [{}, {"ignore_merges": True}])
def test_no_merge_builds_a_marker_from_plain_text(model):
    merges, marker = [("<", "a"), ("<a", ">")], pairs.added("<a>")
    layer, _ = pairs.made_up(
        merges, added_tokens=[marker], model=model, pre_tokenizer=pairs.NO_SPLIT
    )
    layer = layer.replace(chat_template="<a>{{ messages }}")
    pairs.assert_ids(layer, ["<a>"], [[256, ord(">")]], "none")
    pairs.assert_ids(layer, ["<a>"], [[257]], "all")


@pytest.mark.parametrize(
    ("name", "marker"),
    [("qwen3", "<|im_end|>"), ("qwen3", "<think>"), ("deepseek_v3", "<｜User｜>")],
)
def test_real_markers(name, marker):
    core = usual(name)
    with pytest.raises(ValueError, match="a marker of the chat template"):
        core.encode(f"a{marker}")
    assert core.token_to_id(marker) not in core.encode(marker, "none")


def test_the_files_can_declare_a_marker(tmp_path):
    samples.write(tmp_path / "tokenizer.json", samples.byte_level_json())
    samples.write(tmp_path / "tokenizer_config.json", {"chat_control_tokens": ["<|endoftext|>"]})
    Tokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path / "saved")
    with pytest.raises(ValueError, match="a marker of the chat template"):
        Tokenizer.from_pretrained(tmp_path / "saved").encode("<|endoftext|>")


def test_a_continued_tokenizer_refuses_markers_too(core):
    trained = keras_bpe.train(["zq zq"], 305, continue_from=core.replace(allowed_special="all"))
    with pytest.raises(ValueError, match="a marker of the chat template"):
        trained("<turn>")


def test_the_device_layer_asks_for_the_choice(core):
    with pytest.raises(ValueError, match=f"has chat markers.*{WAYS_ON}"):
        DeviceTokenizer(core, 16, 8)
    device = DeviceTokenizer(core, 16, 8, allowed_special="none")
    rows = device.to_bytes(["<think>"])
    ids = keras.ops.convert_to_numpy(device(rows)["token_ids"])
    assert ids.tolist() == device.core.encode_batch(["<think>"]).padded()["token_ids"].tolist()
    assert THINK not in ids and ids[0, 0] == EOS
    with pytest.raises(ValueError, match="has chat markers"):
        device(rows, "auto")


def test_the_command(folder, capsys):
    assert main(["encode", str(folder), "<turn>"]) == 1
    assert "Text 1 of the input spells '<turn>'" in capsys.readouterr().err
    assert main(["encode", str(folder), "<turn>", "--allowed-special", "all"]) == 0
    roberta = ["encode", str(real_tokenizers.folder("roberta")), "Hi"]
    assert main(roberta) == main([*roberta, "--no-add-special-tokens"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines == ['{"ids": [301]}', '{"ids": [0, 30086, 2]}', '{"ids": [30086]}']


@pytest.mark.integration
def test_an_export_refuses_markers_also_of_an_encoders_own_template(core, tmp_path):
    engines.require_kernel()
    chat = ChatEncoder(core, {"turns": {"*": "{content}<|endoftext|>"}})
    keras_bpe.export(chat, tmp_path / "served", engine="native")
    served = tf.saved_model.load(str(tmp_path / "served")).signatures
    for marker in "<turn>", "<|endoftext|>":
        with pytest.raises(tf.errors.InvalidArgumentError, match="a marker of the chat template"):
            served["serving_default"](text=tf.constant([marker]))
    plain = served["tokenize_plain"](text=tf.constant(["<think>", ""]))["token_ids"].numpy()
    assert plain[0].max() < 300 and set(plain[1]) == {EOS}


def test_the_stand_ins_for_keras_hub_keep_its_ways(folder, core):
    vocabulary = {"a": 0, "<end>": 1}
    options = {"unsplittable_tokens": ["<end>"], "end_token": "<end>", "sequence_length": 2}
    layer = BytePairTokenizer(vocabulary, [], chat_template="<end>{{ x }}", **options)
    assert layer("<end>").numpy().tolist() == [1, 0]
    for adapter in (
        KerasHubTokenizer.from_pretrained(folder),
        KerasHubTokenizer(core),
        KerasHubTokenizer.of(core),
    ):
        assert adapter.replace(sequence_length=2)("<turn>").numpy().tolist() == [TURN, 0]
    assert KerasHubTokenizer(usual("llama2"))("Hi").numpy().tolist() == [6324]


def test_the_error_names_the_text(core):
    with pytest.raises(ValueError, match="Text 1 spells"):
        core.encode_batch([["a"], ["b", "c", "<turn>"]], is_split_into_words=True)
    with pytest.raises(ValueError, match="Text 0 of text_pair spells") as raised:
        core.encode_batch(["a"], ["<turn>"])
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_marker_that_the_template_puts_together(core):
    core = core.with_special_tokens(["<call:a>"], chat_template="{{ '<call{}>'.format(':a') }}")
    with pytest.raises(ValueError, match="'<call:a>', a marker"):
        core.encode("<call:a>")
    assert core.encode("<|endoftext|>") == [300]
