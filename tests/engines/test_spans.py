import pytest

from tests.support import corpora, pairs, real_tokenizers
from tests.support.random_text import TRICKY, mixtures
from tests.support.variants import mostly_slow


def spans(layer, texts):
    _, starts, ends = layer.tokenize_with_offsets(texts)
    return [
        list(zip(*row, strict=True)) for row in zip(starts.to_list(), ends.to_list(), strict=True)
    ]


@pytest.mark.parametrize(
    "name",
    mostly_slow(
        ["gpt2", "roberta", "pythia", "llama3", "llama2"], quick=["roberta", "pythia", "llama2"]
    ),
)
def test_spans_are_the_references(name, engine):
    layer, reference = pairs.real(name, engine), real_tokenizers.shared_reference(name)
    parts = [part for part in TRICKY if "\u0301" not in part] + layer.special_tokens[:5] * 3
    texts = mixtures(parts, 1000) + [text[:400] for text in corpora.documents("languages")[:20]]
    expected = reference.encode_batch(texts, add_special_tokens=False)
    in_bytes = [
        [(len(text[:start].encode()), len(text[:end].encode())) for start, end in row.offsets]
        for text, row in zip(texts, expected, strict=True)
    ]
    pairs.assert_rows_equal(texts, spans(layer, texts), in_bytes)
    alone = [spans(layer, [text])[0] for text in texts[:30]]  # A short request goes another way.
    pairs.assert_rows_equal(texts[:30], alone, in_bytes[:30])
    assert layer.tokenize_with_offsets(texts)[0].to_list() == [row.ids for row in expected]


def test_spans_in_characters(engine):
    texts = mixtures([*TRICKY, "<|endoftext|>"], 500)
    rows = pairs.real("gpt2", engine).core.encode_batch(texts, spans="characters")
    ours = [
        list(zip(*row, strict=True))
        for row in zip(*map(rows.to_list, ("starts", "ends")), strict=True)
    ]
    expected = real_tokenizers.reference("gpt2").encode_batch(texts)
    pairs.assert_rows_equal(texts, ours, [row.offsets for row in expected])


def test_a_token_spans_all_that_was_normalized_into_it(engine):
    normalizers = [
        {"type": "Strip", "strip_left": True, "strip_right": True},
        {"type": "NFKC"},
        {"type": "Lowercase"},
        {"type": "Replace", "pattern": {"Regex": " +"}, "content": " "},
    ]
    layer, _ = pairs.made_up(
        merges=[("Ã", "©")], normalizer={"type": "Sequence", "normalizers": normalizers}
    )
    text = "  E\u0301ﬁ   X "
    sources = [
        text.encode()[start:end].decode()
        for start, end in spans(pairs.on(engine, layer), ["-", text])[1]
    ]
    assert sources == ["E\u0301", "ﬁ", "ﬁ", "   ", "X"]
