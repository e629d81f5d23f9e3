"""The incremental trainer against one that counts everything anew for each merge."""

from collections import Counter
from contextlib import nullcontext
from itertools import pairwise

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from keras_bpe.spec.alphabet import spell, unspell
from keras_bpe.spec.plain import PlainEncoder
from keras_bpe.training import start
from keras_bpe.training.trainer import Trainer
from tests.support import engines

pytestmark = pytest.mark.filterwarnings("ignore:The corpus is too small")

BYTES = start.from_bytes("gpt2", [])
COUNT = Trainer(BYTES, 256).count
WORDS = st.text("ab", min_size=1, max_size=12)
DOCUMENTS = st.lists(st.text("aaab é\n1", min_size=1, max_size=40), min_size=1, max_size=6)


@pytest.fixture(scope="module", autouse=True, params=["in Python", "in the kernel"])
def merging(request):
    if request.param == "in the kernel":
        engines.require_kernel()
    with engines.without_kernel() if request.param == "in Python" else nullcontext():
        yield


def naive_merges(pieces, merge_count, min_frequency=1, max_token_length=256):
    tokens, merges = [bytes([byte]) for byte in range(256)], []
    rows = [list(piece) for piece in pieces]
    while len(merges) < merge_count:
        counts = Counter(pair for row in rows for pair in pairwise(row))
        candidates = [
            (-count, left, right)
            for (left, right), count in counts.items()
            if count >= min_frequency and len(tokens[left] + tokens[right]) <= max_token_length
        ]
        if not candidates:
            break
        _, left, right = min(candidates)
        for row in rows:
            for at in range(len(row)):
                if row[at : at + 2] == [left, right]:
                    row[at : at + 2] = [len(tokens)]
        tokens.append(tokens[left] + tokens[right])
        merges.append((tokens[left], tokens[right]))
    return merges, sum(map(len, rows))


def merges_of(spec):
    pairs = zip(spec.model.merges.left, spec.model.merges.right, strict=True)
    return [(unspell(spec.tokens[left]), unspell(spec.tokens[right])) for left, right in pairs]


def trainer_that_forces(tokens, size):
    """Shares one traced split, since a graph for each example would take minutes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_bpe.training.trainer.PieceCounter", lambda spec: COUNT)
        return Trainer(BYTES, size, forced_tokens=tokens)


@given(DOCUMENTS, st.integers(0, 40), st.integers(1, 3), st.sampled_from([1, 2, 3, 5, 256]))
def test_merges_are_the_naive_trainers(documents, merge_count, frequency, length):
    limits = {"min_frequency": frequency, "max_token_length": length}
    counts = COUNT(document.encode() for document in documents)
    trained = Trainer(BYTES, 256 + merge_count, **limits).learn(counts)
    pieces = [piece.encode() for text in documents for piece in PlainEncoder(BYTES).pieces(text)]
    assert (merges_of(trained.spec), trained.token_count) == naive_merges(
        pieces, merge_count, **limits
    )


@given(st.lists(WORDS, min_size=1, max_size=12), st.randoms())
def test_runs_and_repeats_in_any_order(words, random):
    pieces = [word.encode() for word in words]
    expected, _ = naive_merges(pieces, 30)
    random.shuffle(pieces)
    assert merges_of(Trainer(BYTES, 286).learn(Counter(pieces)).spec) == expected


@given(st.lists(WORDS, min_size=1), st.lists(WORDS, min_size=1, max_size=3), st.integers(5, 30))
def test_forced_tokens_are_reached_by_merges_within_the_size(words, forced, room):
    assume(sum(len(token) - 1 for token in forced) <= room)
    counts = Counter(word.encode() for word in words)
    spec = trainer_that_forces(forced, 256 + room).learn(counts).spec
    assert [PlainEncoder(spec).encode(token) for token in forced] == [[spec.ids[t]] for t in forced]
    unforced = Trainer(BYTES, 256 + room).learn(counts).spec
    assert len(unforced.tokens) <= len(spec.tokens) <= 256 + room


def test_counts_exceed_32_bits():
    spec = Trainer(BYTES, 258).learn({b"ab": 2**32 + 1, b"cd": 2, b"ef": 2**40}).spec
    assert spec.tokens[256:] == ("ef", "ab")
    with pytest.raises(ValueError, match="Scale them down"):
        Trainer(BYTES, 258).learn({b"abab": 2**62})


def test_one_giant_piece():
    trained = Trainer(BYTES, 300).learn({b" " * 2**18: 1})
    assert trained.spec.tokens[256:] == tuple(spell(b" " * 2**power) for power in range(1, 9))
    assert trained.token_count == 2**18 // 256
