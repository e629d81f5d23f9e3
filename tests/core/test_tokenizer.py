"""What `Tokenizer` takes and gives."""

import copy
import doctest
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe import Tokenizer
from keras_bpe.core import tokenizer as module
from keras_bpe.core.vocabulary import setup_of
from tests.support import engines, real_tokenizers
from tests.support.pairs import reference_ids
from tests.support.random_text import TRICKY, mixtures

TEXTS = ["Good film!", "", "Dreadful,<|endoftext|> très 😀"]


@pytest.fixture(scope="module")
def gpt2():
    return real_tokenizers.core("gpt2")


@pytest.fixture(scope="module")
def expected():
    return reference_ids(real_tokenizers.shared_reference("gpt2"), TEXTS)


def test_the_docstring_example():
    results = doctest.testmod(module)
    assert results.attempted and not results.failed


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        iter,
        np.array,
        pd.Series,
        pa.array,
        lambda texts: np.array(texts, object),
        lambda texts: pd.Series(texts, [7, 3, 5], "string[pyarrow]"),
        lambda texts: pa.chunked_array([texts[:1], texts[1:]]),
        lambda texts: [text.encode() for text in texts],
    ],
)
def test_every_kind_of_column(gpt2, expected, convert):
    assert gpt2.encode_batch(convert(TEXTS)).to_list() == expected
    assert gpt2.count(convert(TEXTS)).tolist() == list(map(len, expected))


def test_encodings(gpt2, expected):
    rows = gpt2.encode_batch(TEXTS)
    assert len(rows) == 3 and rows.text_index.tolist() == [0, 1, 2]
    assert [row.tolist() for row in rows] == expected and rows[-1].tolist() == expected[-1]
    assert rows.token_ids.dtype == np.int32 and rows.starts is rows.segment_ids is None
    assert (
        rows.padded()["token_ids"][0].tolist() == (expected[0] + [50256] * 99)[: len(expected[2])]
    )
    assert gpt2.encode_batch([], spans="bytes").padded()["ends"].shape == (0, 0)
    with pytest.raises(ValueError, match="no starts. Pass spans"):
        rows.to_list("starts")


@pytest.mark.parametrize("name", ["gpt2", "roberta", "modernbert", "llama2"])
def test_pairs_templates_truncation_and_padding_are_the_references(name):
    reference = real_tokenizers.reference(name)
    first, second = (mixtures([" a", " b", " é"], 200, 9, seed) for seed in (0, 1))
    for length, cut, padding in [(8, "right", "left"), (9, "left", "right")]:
        ours = real_tokenizers.core(name).replace(
            add_special_tokens=True,
            sequence_length=length,
            truncation_side=cut,
            padding_side=padding,
        )
        reference.no_padding()
        reference.enable_truncation(length, direction=cut)
        assert list(map(ours.encode, first)) == [row.ids for row in reference.encode_batch(first)]
        assert (
            ours.encode(first[1], text_pair=second[1]) == reference.encode(first[1], second[1]).ids
        )
        reference.enable_padding(direction=padding, pad_id=ours.pad_token_id, length=length)
        padded = ours.encode_batch(first, second, spans="characters").padded()
        expected = reference.encode_batch(list(zip(first, second, strict=True)))
        assert padded["token_ids"].tolist() == [row.ids for row in expected]
        assert padded["padding_mask"].tolist() == [row.attention_mask for row in expected]
        assert padded["segment_ids"].tolist() == [row.type_ids for row in expected]
        assert padded["ends"].tolist() == [[end for _, end in row.offsets] for row in expected]


def test_decoding_takes_ids_as_people_hold_them(gpt2, expected):
    for convert in (list, tuple, iter, np.array, pd.Series, pa.array, lambda x: [*np.array(x)]):
        assert gpt2.decode(convert(expected[2])) == TEXTS[2]
    assert gpt2.decode(15496) == gpt2.decode(np.uint16(15496)) == "Hello"
    assert gpt2.decode(expected[2], skip_special_tokens=True) == "Dreadful, très 😀"
    for rows in (expected, gpt2.encode_batch(TEXTS), pa.array(expected), map(np.array, expected)):
        assert gpt2.decode_batch(rows) == TEXTS
    assert gpt2.decode_batch(np.array([[15496], [995]])) == ["Hello", " world"]
    assert gpt2.decode([2**70, -1, 995, 50257]) == " world"


@given(st.binary())
def test_any_bytes_come_back(gpt2, data):
    ids = gpt2.encode(data)
    assert gpt2.decode_bytes(ids) == data and gpt2.decode(ids) == data.decode(errors="replace")
    stream = gpt2.stream()
    assert "".join(map(stream.push, ids)) + stream.finish() == gpt2.decode(ids)


@given(
    st.lists(st.sampled_from([1, 2, 13, 35, 198, 172, 229, 259, 450, 29871, 30210])), st.booleans()
)
def test_a_stream_gives_the_same_for_an_id_that_it_knows(ids, skips):
    """A list of one id is never looked up among the ids that streams have seen."""
    llama = real_tokenizers.core("llama2")
    quick, slow = (llama.stream(skip_special_tokens=skips) for _ in range(2))
    pieces = [*map(quick.push, ids), quick.finish()]
    assert pieces == [*(slow.push([id]) for id in ids), slow.finish()]
    assert "".join(pieces) == real_tokenizers.shared_reference("llama2").decode(ids, skips)


@settings(max_examples=50)
@given(st.lists(st.sampled_from(TRICKY)).map("".join), st.integers(1, 12))
def test_a_cut_text_fits_its_budget(gpt2, text, budget):
    ours = gpt2.replace(add_end_token=True, sequence_length=2)
    cut = ours.truncate(text, budget)
    (ids,) = reference_ids(real_tokenizers.shared_reference("gpt2"), [cut])
    assert text.startswith(cut) and ours.count(cut) == len(ids) + 1 <= budget
    assert cut == text or ours.count(text) > budget
    assert ours.truncate([text.encode(), text], iter([budget, 10**6])) == [cut.encode(), text]


def test_it_is_immutable_and_a_copy_keeps_every_option(gpt2):
    with pytest.raises(AttributeError, match=r"replace\(sequence_length="):
        gpt2.sequence_length = 3
    small = Tokenizer({"a": 0, "b": 1, "ab": 2}, ["a b"], sequence_length=3, padding_side="left")
    changed = small.with_special_tokens(["<p>"], pad_token="<p>", allowed_special=[])
    assert (small.special_tokens, small.allowed_special) == ([], "auto")
    for again in (pickle.loads(pickle.dumps(changed)), copy.deepcopy(changed)):
        assert again.get_config() == changed.get_config()
        assert again.encode_batch(["ab"]).padded()["token_ids"].tolist() == [[3, 3, 2]]
    assert repr(small) == "<Tokenizer of 3 ids, sequence_length=3, padding_side='left'>"
    assert setup_of(gpt2.replace(sequence_length=3)).engines is setup_of(gpt2).engines


def test_a_stored_pickle_opens():
    ours = pickle.loads((Path(__file__).parents[1] / "data" / "tokenizer_v1.pickle").read_bytes())
    assert ours.encode("abba<end>b") == [2, 1, 0, 3]


def test_the_engine_falls_back(monkeypatch):
    def made():
        return Tokenizer({"a": 0, "b": 1, "ab": 2, "<e>": 3}, ["a b"], unsplittable_tokens=["<e>"])

    with engines.without_kernel():
        graph = made()
        assert graph.active_engine == "graph"
        with monkeypatch.context() as forked, pytest.raises(RuntimeError, match="'spawn'"):
            forked.setattr("os.getpid", lambda: -1)
            graph.encode("a")
        monkeypatch.setitem(sys.modules, "tensorflow", None)
        plain = made()
        with pytest.warns(UserWarning, match="plain engine") as caught, engines.only("plain"):
            assert plain.encode("abb<e>") == [2, 1, 3] and plain.decode([2, 3]) == "ab<e>"
            assert plain.replace(allowed_special="none").count(["<e>a", ""]).tolist() == [1, 0]
            assert "eĴ0" in str(plain.explain("<e>"))
        assert len(caught) == 1
        with pytest.raises(ImportError, match="Spans and truncate need"):
            plain.truncate("abab", 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda tok: tok.encode(["a"]), TypeError, "use encode_batch"),
        (lambda tok: tok.encode("a\ud800"), ValueError, "lone surrogate at index 1"),
        (lambda tok: tok.encode("a", "<s>"), ValueError, '"all", "none" or a collection'),
        (lambda tok: tok.encode_batch(["a", "b\ud800"]), ValueError, "Row 1 has a lone surrogate"),
        (lambda tok: tok.encode_batch(["a", None]), TypeError, "row 1.*dropna"),
        (lambda tok: tok.encode_batch(pd.Series(["a", np.nan])), TypeError, "row 1.*dropna"),
        (lambda tok: tok.encode_batch(pa.array([None, "a"])), TypeError, "row 0.*dropna"),
        (lambda tok: tok.count(["a", pd.NA]), TypeError, "row 1.*dropna"),
        (lambda tok: tok.encode_batch(pd.DataFrame({"text": ["a"]})), TypeError, "one column"),
        (lambda tok: tok.encode_batch(pa.table({"text": ["a"]})), TypeError, "one column"),
        (lambda tok: tok.encode_batch(["a"], ["b", "c"]), ValueError, "each of the 1 texts"),
        (lambda tok: tok.encode_batch(["a"], spans=True), ValueError, '"bytes" or "characters"'),
        (lambda tok: tok.encode_batch(["a"], threads=0), ValueError, "at least 1"),
        (
            lambda tok: tok.encode_batch(["a"], "none"),
            TypeError,
            "allowed_special, use the keyword",
        ),
        (lambda tok: tok.encode_batch(["a"])["token_ids"], TypeError, "number of a row"),
        (lambda tok: tok.decode_batch([[1], [1.5]]), TypeError, "Row 1 must be integers"),
        (lambda tok: tok.decode([[1]]), TypeError, "use decode_batch"),
        (lambda tok: tok.decode(np.array([1.5])), TypeError, "row of integers"),
        (lambda tok: tok.decode("1 2"), TypeError, "row of integers"),
        (lambda tok: tok.decode([1], "yes"), TypeError, "True or False"),
        (lambda tok: tok.decode_batch([1, 2]), TypeError, "use decode"),
        (lambda tok: tok.decode_bytes([50257]), ValueError, "50257 is not in the vocabulary"),
        (lambda tok: tok.truncate("a", -1), ValueError, "at least 0"),
        (lambda tok: tok.truncate(["a"], [1, 2]), ValueError, "shape of the texts"),
        (lambda tok: tok.replace(dtype="int64"), TypeError, "no option 'dtype'"),
        (lambda tok: tok.replace(sequence_length=10**12), ValueError, "to 16,777,216"),
        (lambda _: Tokenizer("gpt2"), ValueError, "use from_pretrained"),
    ],
)
def test_bad_input_is_named(gpt2, call, error, message):
    with pytest.raises(error, match=message):
        call(gpt2)
