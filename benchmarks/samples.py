"""The text that is timed."""

from tests.support import corpora

BATCH_SIZE = 256
_MOST_BATCHES = 12


def batches(corpus, quick):
    """Full batches of a corpus, with no document in two of them."""
    size, most = (8, 3) if quick else (BATCH_SIZE, _MOST_BATCHES)
    documents = corpora.documents(corpus)
    count = min(most, len(documents) // size)
    return [documents[number * size : (number + 1) * size] for number in range(count)]


def cut(text, size):
    """The first `size` bytes of a text, in whole characters."""
    return text.encode()[:size].decode(errors="ignore")
