import pytest

from keras_bpe.engines.graph import cuts
from keras_bpe.spec.alphabet import FALLBACK_TOKENS
from tests.support import corpora, pairs, real_tokenizers, wide_models
from tests.support.engines import NAMES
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


@pytest.mark.parametrize("model", [{"unk_token": "<unk>"}, {"byte_fallback": True}])
def test_a_stand_in_spans_its_character_and_a_spelled_one_its_letters(model, engine):
    name = model.get("unk_token", "<0x7A>")
    merges = [(name[:at], name[at]) for at in range(1, len(name))]
    symbols = [*FALLBACK_TOKENS, *name, "a"]
    layer, reference = pairs.made_up(merges, symbols, model=model, pre_tokenizer=None, decoder=None)
    texts = mixtures([name, "z", "a", "<", "zz" * 80], 100)
    expected = reference.encode_batch(texts)
    layer = pairs.on(engine, layer)
    pairs.assert_rows_equal(texts, spans(layer, texts), [row.offsets for row in expected])
    assert layer(texts).to_list() == [row.ids for row in expected]


@pytest.mark.parametrize(
    "kind", mostly_slow(wide_models.KINDS, ["unknown ones are dropped", "whole characters first"])
)
def test_wide_text_that_is_cut_between_characters(kind, monkeypatch):
    monkeypatch.setattr(cuts, "PAIRS_WORTH_A_SEARCH", 0)
    for seed in range(2):
        layer, reference, texts = wide_models.made_up(kind, seed)
        pairs.assert_same_ids(layer, reference, texts)
        # The reference's spans go astray after a character that it drops.
        on_stock_ops, on_the_kernel = (spans(pairs.on(name, layer), texts) for name in NAMES)
        pairs.assert_rows_equal(texts, on_stock_ops, on_the_kernel)
