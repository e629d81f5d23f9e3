"""With `sequence_length`, engines tokenize only part of a long text. No row may show it."""

import pytest
import tensorflow as tf
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe import BytePairTokenizer, Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.engines.graph import excerpts
from keras_bpe.spec.layout import Need
from tests.formats.pipelines import ADDED_TEXTS, pipelines
from tests.formats.samples import SENTENCES, write
from tests.support import corpora, engines, real_tokenizers
from tests.support.random_text import TRICKY, hard_texts, mixtures
from tests.support.variants import mostly_slow

AROUND_SEAMS = [*'aA中я .,)"\n、。，', "a ", " a", "  ", "=" * 40, " " * 30, " understanding"] * 3
SIDES = ("right", "left")


@pytest.fixture(autouse=True)
def however_little_it_saves(monkeypatch):
    monkeypatch.setattr(excerpts, "LEAST_SAVING", 0)


def needed_ids(core, engine, texts, need):
    setup = setup_of(core)
    if engine == "native":
        ids, splits, *_ = setup.engines.direct(engine).encode(
            texts, setup.allowed_mask(), need=need
        )
    else:
        splits, ids = setup.engines.graph.encode(
            tf.constant(texts), setup.allowed_mask(), need=need
        )
    return tf.RaggedTensor.from_row_splits(ids, splits).to_list()


def assert_ends_of_whole(core, reference, engine, texts, count):
    """Returns the share of the tokens that were made."""
    wholes = [row.ids for row in reference.encode_batch(texts, add_special_tokens=False)]
    made = 0
    for side in SIDES:
        rows = needed_ids(core, engine, texts, Need(count, side, False))
        for text, ids, whole in zip(texts, rows, wholes, strict=True):
            assert len(ids) >= min(count, len(whole)), text
            assert ids == (whole[: len(ids)] if side == "right" else whole[-len(ids) :]), text
        made += sum(map(len, rows))
    return made / (2 * sum(map(len, wholes)))


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, ["qwen3", "llama2"]))
def test_real_tokenizers(name, engine):
    core, reference = real_tokenizers.core(name), real_tokenizers.shared_reference(name)
    short = hard_texts([*core.special_tokens[:3], *AROUND_SEAMS], 600)
    texts = ["".join(short[at : at + at % 31]) for at in range(0, 600, 3)]
    assert_ends_of_whole(core, reference, engine, texts, 5)
    documents = [text for corpus in corpora.NAMES for text in corpora.documents(corpus)[:4]]
    assert assert_ends_of_whole(core, reference, engine, documents, 20) < 0.6


@pytest.mark.parametrize("name", pipelines())
@pytest.mark.parametrize("engine", mostly_slow(engines.NAMES, ["native"]), indirect=True)
def test_every_setting(name, engine, tmp_path):
    path = write(tmp_path / "tokenizer.json", pipelines()[name])
    reference = tokenizers.Tokenizer.from_file(str(path))
    texts = mixtures([*AROUND_SEAMS, *ADDED_TEXTS, *SENTENCES[0].split(), *"$1-e\u0301"], 40, 90)
    assert_ends_of_whole(Tokenizer.from_pretrained(path), reference, engine, texts, 3)


@settings(max_examples=60)
@given(
    length=st.integers(5, 14),
    side=st.sampled_from(SIDES),
    truncation=st.sampled_from(["longest_first", "only_first", "only_second"]),
    is_pair=st.booleans(),
    seed=st.integers(0, 999),
)
def test_rows_equal_the_uncut_ones(length, side, truncation, is_pair, seed):
    engines.require_kernel()
    options = {"sequence_length": length, "truncation_side": side, "truncation": truncation}
    core = real_tokenizers.core("roberta").replace(add_special_tokens=True, **options)
    firsts, seconds = (mixtures(AROUND_SEAMS + TRICKY, 8, n, seed + n) for n in (120, seed % 130))

    def row(first, second, spans):  # With spans, a text is encoded whole.
        try:
            return core.encode_batch([first], [second] if is_pair else None, spans).to_list()
        except ValueError as error:
            return str(error)

    for pair in [*zip(firsts, seconds, strict=True), *zip(seconds, firsts, strict=True)]:
        assert row(*pair, spans=None) == row(*pair, spans="bytes")


@pytest.mark.parametrize("marker", ["<|turn|>", "<t>", "[INST]", "｜a｜", "~"])
def test_markers_in_markup(marker):
    engines.require_kernel()
    markers = ["<|turn|>", "[INST]", marker]
    template = " ".join([*markers, "{{ messages }}"])
    core = real_tokenizers.core("gpt2").with_special_tokens(
        markers, chat_template=template, sequence_length=4, allowed_special="auto"
    )
    markup = "<td>a [b] <| c</td> " * 50
    assert len(core.encode(markup + "<")) == 4
    with pytest.raises(ValueError, match="a marker"):
        core.encode(markup + marker)


def test_users_calls_tell_the_engine_what_they_need(engine, monkeypatch):
    layer = BytePairTokenizer(real_tokenizers.core("gpt2"), engine=engine, sequence_length=16)
    setup, calls = setup_of(layer), []

    def spy_on(kind):
        def encode(*args, **kwargs):
            calls.append([*args, *kwargs.values()])
            return original(*args, **kwargs)

        original = kind.encode
        patch.setattr(kind, "encode", encode)

    with monkeypatch.context() as patch:
        spy_on(type(setup.traced))
        tf.function(layer)(tf.constant(["a"]))
    with monkeypatch.context() as patch:
        spy_on(type(setup.direct))
        layer.core.encode_batch(["a"])
    needs = [[it.tokens for it in call if isinstance(it, Need)] for call in calls]
    assert len(needs) >= 2 and needs[0] == needs[-1] == [17]


@pytest.mark.optimized
@pytest.mark.parametrize("side", mostly_slow(SIDES, ["left"]))
def test_a_traced_layer_cuts_and_still_refuses_a_marker_in_the_rest(side, engine):
    options = {"sequence_length": 16, "truncation_side": side, "allowed_special": "auto"}
    layer = BytePairTokenizer(real_tokenizers.core("smollm2"), engine=engine, **options)
    traced = tf.function(layer, input_signature=[tf.TensorSpec([None], tf.string)])
    texts, reference = corpora.documents("languages")[:8], real_tokenizers.reference("smollm2")
    reference.enable_truncation(16, direction=side)
    assert traced(texts).numpy().tolist() == [row.ids for row in reference.encode_batch(texts)]
    assert traced(tf.constant([], tf.string)).shape == (0, 16)
    forged = [*texts, f"{texts[0]}<|im_end|>{texts[1]}"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="im_end"):
        traced([b"\xff" + text.encode() for text in forged])
    if engine == "native":
        with pytest.raises(ValueError, match="Text 8 spells"):
            layer.core.encode_batch(forged)
        with pytest.raises(ValueError, match="im_end"):
            layer.core.encode(forged[-1])
