import re

import pytest
import tiktoken
from hypothesis import given, settings
from tiktoken_ext import openai_public

from keras_bpe.formats.known_ranks import KNOWN_RANKS
from keras_bpe.formats.loading import load
from keras_bpe.spec import steps
from keras_bpe.spec.patterns import PATTERNS
from keras_bpe.spec.plain import PlainEncoder
from tests.formats import samples
from tests.formats.samples import write
from tests.support import other_references, real_tokenizers
from tests.support.random_text import TRICKY, mixtures
from tests.support.variants import mostly_slow

# How tiktoken spells, or once spelled, the patterns of these families.
PATTERN_SPELLINGS = {
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": "gpt2",
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": "gpt2",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s": "cl100k",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s+": "llama3",
}


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "tiny.tiktoken", samples.rank_lines())


def assert_equals_tiktoken(spec, reference, texts=()):
    encoder = PlainEncoder(spec)

    def check(text):
        assert encoder.encode(text, allowed=()) == reference.encode_ordinary(text)

    for text in texts:
        check(text)
    settings(max_examples=100)(given(samples.texts("whole", "\n "))(check))()
    specials = "a".join(sorted(reference.special_tokens_set))
    assert encoder.encode(specials) == reference.encode(specials, allowed_special="all")


@pytest.mark.parametrize(
    "name", mostly_slow(other_references.TIKTOKEN_NAMES, quick=["llama3", "tekken"])
)
def test_real_file_equals_tiktoken(name):
    spec, reference = samples.real_ranks(name).spec, other_references.tiktoken_encoding(name)
    assert_equals_tiktoken(spec, reference, samples.hard_texts())
    assert {spec.tokens[spec.start_id], spec.tokens[spec.end_id]} == reference.special_tokens_set
    assert spec.pre_tokenizers[0].pattern in PATTERNS.values()
    assert len(spec.tokens) == {"llama3": 128256, "llama4": 202048, "tekken": 131072}[name]


@pytest.mark.parametrize(
    "pattern", [*PATTERN_SPELLINGS, r"\p{L}+|\d", r"\w+|\W", r"[\w']+| ?[^\w\s]+"]
)
def test_pattern_equals_tiktoken(pattern, path):
    specials = {"<|end|>": 400}
    reference = tiktoken.Encoding(
        "tiny", pat_str=pattern, mergeable_ranks=samples.ranks(), special_tokens=specials
    )
    spec = load(path, pattern=pattern, special_tokens=specials).spec
    assert_equals_tiktoken(spec, reference, ["a\u200db ²", "a\n ", "a \n \n  b"])


@pytest.mark.parametrize("name", openai_public.ENCODING_CONSTRUCTORS)
def test_known_encoding_is_as_tiktoken_defines_it(name, monkeypatch, path):
    for loader in ("load_tiktoken_bpe", "data_gym_to_mergeable_bpe_ranks"):
        monkeypatch.setattr(openai_public, loader, lambda *_, **__: {})
    definition = openai_public.ENCODING_CONSTRUCTORS[name]()
    definition["special_tokens"].pop("<|reserved_200018|>", None)  # A second name for one id.
    assert KNOWN_RANKS[name].special_tokens == definition["special_tokens"]
    spec = load(path, pattern=definition["pat_str"]).spec
    assert spec.pre_tokenizers == (steps.Split(PATTERNS[KNOWN_RANKS[name].pattern]),)


@pytest.mark.parametrize("name", ["llama3", "llama4"])
def test_llamas_special_tokens_are_metas(name):
    source = (real_tokenizers.rank_file(name).parent / "tokenizer.py").read_text()
    listed = re.findall(r'^ +"(<\|\w+\|>)",', source, re.MULTILINE)
    assert len(listed) >= 12 and set(listed) <= set(KNOWN_RANKS[name].special_tokens)


def test_listed_special_tokens_follow_the_ranks(path):
    spec = load(path, pattern="gpt2", special_tokens=["<a>", "<|endoftext|>"]).spec
    assert spec.special_ids == {"<a>": 267, "<|endoftext|>": 268}
    assert spec.end_id == 268


def test_file_as_people_save_it(path, tmp_path):
    messy = "\ufeff\r\n" + samples.rank_lines().replace("\n", "\r\n\r\n").replace(" ", "\t").strip()
    spec = load(write(tmp_path / "ranks.txt", messy), pattern="gpt2").spec
    assert spec.tokens == load(path, pattern="gpt2").spec.tokens


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass `encoding`.*or `pattern`"),
        ({"encoding": "cl100k"}, "`encoding` must be one of"),
        ({"encoding": "cl100k_base"}, "100256 ranks, but this file has 267"),
        ({"pattern": "cl100k_base"}, "`pattern` must be a regex, or one of"),
        ({"pattern": r"[\w--a]"}, "cannot be reproduced exactly: the operator --"),
        ({"pattern": r"[#-&&a]"}, "the operator -&&"),
        ({"pattern": "llama 3"}, "`pattern` must be a regex, or one of"),
        ({"pattern": 5}, "`pattern` must be a string"),
        ({"pattern": "gpt2", "special_tokens": "<a>"}, "must be a dict or a list"),
        ({"pattern": "gpt2", "special_tokens": {"<a>": 5}}, "have the same id, 5"),
        ({"pattern": "gpt2", "special_tokens": {"the": 300}}, "also the ordinary token 259"),
    ],
)
def test_wrong_options(options, message, path):
    with pytest.raises(ValueError, match=message):
        load(path, **options)


def test_tekken_numbers_ranks_after_its_special_tokens(tmp_path):
    spec = load(write(tmp_path / "tekken.json", samples.tekken_json())).spec
    assert spec.special_ids == {"<unk>": 0, "<SPECIAL_1>": 1, "</s>": 2, "<SPECIAL_3>": 3}
    kept = {token: rank + 4 for token, rank in samples.ranks().items() if rank < 261}
    specials = {"</s>": 2}
    assert_equals_tiktoken(
        spec,
        tiktoken.Encoding("t", pat_str=r"\S+|\s+", mergeable_ranks=kept, special_tokens=specials),
    )


@pytest.mark.parametrize(
    "pattern",
    [
        r"\p{N}{1,3}+\d|[\p{Han}]+|[\p{L}&&[^\p{Han}e]]{2,}+|\s+$|^.|\b\w|[\W]",
        r"\xe9|\pL+|[\PL\x41]",
        r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s",
    ],
)
def test_a_pattern_means_what_it_does_to_tiktoken(pattern, tmp_path):
    spec = load(write(tmp_path / "ranks", samples.rank_lines()), pattern=pattern).spec
    reference = tiktoken.Encoding(
        "", pat_str=pattern, mergeable_ranks=samples.ranks(), special_tokens={}
    )
    texts = mixtures([*TRICKY, "the", "12", "12"], 500)
    assert list(map(PlainEncoder(spec).encode, texts)) == list(map(reference.encode, texts))
    assert (spec.pre_tokenizers[0].pattern == PATTERNS["gpt2"]) == pattern.startswith("'")
