import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe.formats.loading import load
from keras_bpe.spec.plain import PlainEncoder
from tests.formats import samples
from tests.formats.samples import write
from tests.support import other_references, real_tokenizers


def assert_equals_sentencepiece(spec, reference, texts=()):
    encoder = PlainEncoder(spec)

    def check(text):
        assert encoder.encode(text, allowed=()) == reference.encode(text)

    for text in texts:
        check(text)
    fragments = samples.texts("<s>", "<unk>", "[REF]", "[REFERENCE_DOC_1]", "[INST]", "<x>", "<x>>")
    settings(max_examples=100)(given(fragments | st.binary(max_size=8))(check))()
    ids = (reference.bos_id(), reference.eos_id(), reference.pad_id(), reference.unk_id())
    roles = (spec.start_id, spec.end_id, spec.pad_id, spec.unknown_id)
    assert roles == tuple(None if id < 0 else id for id in ids)


@pytest.mark.parametrize("name", real_tokenizers.SENTENCEPIECE_FILES)
def test_real_model_equals_sentencepiece(name):
    spec = samples.real_sentencepiece(name).spec
    reference = other_references.sentencepiece_processor(name)
    runs = [" " * length + "a" for length in range(40)]
    assert_equals_sentencepiece(spec, reference, samples.hard_texts() + runs)
    encoder = PlainEncoder(spec)
    for text in samples.SENTENCES:
        assert encoder.decode(reference.encode(text)).decode() == text


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"remove_extra_whitespaces": False},
        {"add_dummy_prefix": False},
        {"byte_fallback": True},
        {"user_defined_symbols": ["<x>", "<x>>", "er"], "control_symbols": ["[INST]"]},
        {"split_by_whitespace": False, "split_digits": True},
        {"pad_id": 3, "bos_id": -1, "eos_piece": "[END]"},
    ],
    ids=str,
)
def test_trained_model_equals_sentencepiece(options, tmp_path):
    data = samples.sentencepiece_model(**options)
    reference = sentencepiece.SentencePieceProcessor(model_proto=data)
    assert_equals_sentencepiece(load(write(tmp_path / "m", data)).spec, reference, [" ▁ a ▁ ", " "])


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"model_type": "unigram"}, "Unigram"),
        ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(options, name, tmp_path):
    with pytest.raises(ValueError, match=name):
        load(write(tmp_path / "tokenizer.model", samples.sentencepiece_model(**options)))
