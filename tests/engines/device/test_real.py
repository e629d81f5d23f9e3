"""The real tokenizers against their references. `test_device_backends.py` runs this."""

import random
import string

import pytest
from keras import ops

from keras_bpe import BytePairTokenizer
from keras_bpe.core.vocabulary import setup_of
from tests.engines.device.rounds import encode_with_rounds
from tests.support import corpora, device, other_references, pairs, real_tokenizers
from tests.support.pairs import assert_rows_equal
from tests.support.random_text import hard_texts, mixtures
from tests.support.real_tokenizers import NAMES, ONE_PER_FAMILY, SENTENCEPIECE_FILES
from tests.support.variants import mostly_slow

QUICK = {"jax": ONE_PER_FAMILY, "torch": ("gpt2", "llama2"), "numpy": ("modernbert",)}
MAX_BYTES = 320


@pytest.fixture(scope="module", params=mostly_slow(NAMES, QUICK.get(device.BACKEND, ())))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def layer(name):
    return device.compiled(pairs.real(name), MAX_BYTES)


@pytest.fixture(scope="module")
def reference(name):
    return real_tokenizers.reference(name)


def test_hard_cases(name, layer):
    cases = real_tokenizers.hard_cases(name)
    assert cases
    for allowed_special in sorted({case["allowed_special"] for case in cases}, key=str):
        own = [case for case in cases if case["allowed_special"] == allowed_special]
        texts = [case["text"] for case in own]
        ids = device.encode(layer, texts, allowed_special)
        assert_rows_equal(texts, ids, [case["ids"] for case in own])


@pytest.mark.parametrize("corpus", corpora.NAMES)
def test_corpus(layer, reference, corpus):
    starts = (text.encode()[: MAX_BYTES - 20] for text in corpora.documents(corpus)[::7][:200])
    device.assert_same_ids(layer, reference, [text.decode(errors="ignore") for text in starts])


@pytest.mark.slow
@pytest.mark.parametrize("allowed_special", ["all", "none"])
def test_random_unicode_with_added_tokens(layer, reference, allowed_special):
    contents = [token.content for token in reference.get_added_tokens_decoder().values()]
    texts = [text for text in hard_texts(contents, 2000) if len(text.encode()) < MAX_BYTES - 60]
    allowed = real_tokenizers.as_in_reference(allowed_special, setup_of(layer.core).spec)
    expected = pairs.reference_ids(reference, texts, allowed_special)
    assert_rows_equal(texts, device.encode(layer, texts, allowed), expected)


@pytest.mark.slow
@pytest.mark.parametrize("model", ("gpt2", "llama3", "gemma3") if device.COMPILES else NAMES)
def test_long_rows_and_long_pieces(model):
    chance = random.Random(0)
    texts = [text for corpus in corpora.NAMES for text in corpora.documents(corpus)[:12]]
    units = [*"a -=.\n\t7中─", "ha", "abc", ".:", "> ", "\r\n"]
    texts += [lead + unit * 3001 + "x" for unit in units for lead in ("", " ")]
    for alphabet in (string.ascii_lowercase, string.digits, "-=*#/", " \n\t", "的一是不了人我在"):
        texts.append("".join(chance.choices(alphabet, k=4000)))
    texts += mixtures([unit * count for unit in units for count in (1, 65, 200)], 20)
    layer = device.compiled(pairs.real(model), 12_000)
    device.assert_same_ids(layer, real_tokenizers.reference(model), texts)


@pytest.mark.skipif(device.BACKEND != "numpy", reason="The others would compile it again.")
@pytest.mark.parametrize("model", mostly_slow(["gemma3", "llama2"], quick=["gemma3"]))
def test_runs_that_wait_for_a_run_of_spaces(model):
    texts = mixtures([unit * count for unit in " -+=\n|a" for count in (1, 3, 9, 40)], 300, 6)
    layer = device.compiled(pairs.real(model), 256)
    device.assert_same_ids(layer, real_tokenizers.reference(model), texts)


@pytest.mark.skipif(device.BACKEND != "numpy", reason="Only there does each test run in Python.")
def test_a_call_on_prose_seldom_waits_for_a_loop_or_a_branch(monkeypatch):
    waits, reduce = [], ops.any
    monkeypatch.setattr(ops, "any", lambda x, **axes: waits.append(not axes) or reduce(x, **axes))
    texts = [text[:1000] for text in corpora.documents("prose")[:64]]
    device.outputs(device.compiled(pairs.real("gpt2"), 1024), texts)
    assert 5 < sum(waits) <= 25


@pytest.mark.parametrize(
    ("name", "alphabet", "most_rounds"),
    [
        pytest.param("gpt2", string.ascii_lowercase, 30, marks=device.quick_on_numpy),
        pytest.param("llama2", " ", 10, marks=device.quick_on_numpy),
        pytest.param("gemma3", " ", 10, marks=pytest.mark.slow),
    ],
)
def test_a_word_of_65536_symbols_takes_few_rounds(name, alphabet, most_rounds):
    text = "".join(random.Random(0).choices(alphabet, k=65_536))
    ids, rounds = encode_with_rounds(device.compiled(pairs.real(name), len(text)), [text])
    assert ids == pairs.reference_ids(real_tokenizers.reference(name), [text])
    assert rounds <= most_rounds


@pytest.mark.slow
@pytest.mark.parametrize("file", device.variants(*other_references.TIKTOKEN_NAMES))
def test_against_tiktoken(file):
    path, options = other_references.load_arguments(file)
    layer = device.compiled(BytePairTokenizer.from_pretrained(path, **options), 1024)
    encoding = other_references.tiktoken_encoding(file)
    texts = hard_texts(sorted(encoding.special_tokens_set), 300)
    expected = [encoding.encode(text, allowed_special="all") for text in texts]
    assert_rows_equal(texts, device.encode(layer, texts), expected)


@pytest.mark.slow
@pytest.mark.parametrize("file", device.variants(*SENTENCEPIECE_FILES[2::-1]))
def test_against_sentencepiece(file):
    tokenizer = BytePairTokenizer.from_pretrained(real_tokenizers.mistral_file(file))
    texts = hard_texts(tokenizer.special_tokens, 300) + [f"a{' ' * n}b" for n in range(200)]
    texts += [b"a\xff\xe4\xb8 b", b"[REFERENCE_DOC_1]a<0x41>"]
    ids = device.encode(device.compiled(tokenizer, 1024), texts, "none")
    assert_rows_equal(
        texts, ids, list(map(other_references.sentencepiece_processor(file).encode, texts))
    )


@pytest.mark.skipif(device.BACKEND == "torch", reason="It takes PyTorch too long, op by op.")
def test_clip_in_rows_of_77():
    folder = real_tokenizers.clip_folder()
    tokenizer = BytePairTokenizer.from_pretrained(
        folder, add_special_tokens=True, pad_token="<|endoftext|>"
    )
    texts = hard_texts(["<|endoftext|>", "A photo of"], 200) + ["word " * 90]
    options = {"padding": "max_length", "truncation": True, "max_length": 77}
    expected = other_references.auto_tokenizer(folder)(texts, **options).input_ids
    ids = device.outputs(device.compiled(tokenizer, 512, 77), texts)["token_ids"]
    assert_rows_equal(texts, ids.tolist(), expected)
