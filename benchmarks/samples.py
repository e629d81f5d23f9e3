"""The text that is timed."""

import random
import string

from tests.support import corpora, real_tokenizers

BATCH_SIZE = 256
_MOST_BATCHES = 12
# Starts a tokenizer's threads and buffers, and teaches its cache one word.
BLANK_BATCH = ["a " * (corpora.DOCUMENT_LENGTH // 2)] * BATCH_SIZE
# The most frequent ideographs merge with each other, as most of the block's do not.
_CJK = "的一是不了在人有我他这个们中来上大为和国地到以说时要就出会可也你对生能而子那得于着下自之年"


def batches(corpus, quick):
    """Full batches of a corpus, with no document in two of them."""
    size, most = (8, 3) if quick else (BATCH_SIZE, _MOST_BATCHES)
    documents = corpora.documents(corpus)
    count = min(most, len(documents) // size)
    return [documents[number * size : (number + 1) * size] for number in range(count)]


def cut(text, size):
    """The first `size` bytes of a text, in whole characters."""
    return text.encode()[:size].decode(errors="ignore")


def hard_texts(name, size):
    """Texts that are one long piece, or nothing but special tokens."""
    added = real_tokenizers.reference(name).get_added_tokens_decoder().values()
    alphabets = {
        "one letter": "a",
        "random letters": string.ascii_lowercase,
        "spaces": " ",
        "digits": string.digits,
        "CJK": _CJK,
        "special tokens": sorted(token.content for token in added if token.special),
    }
    generator = random.Random(0)
    return {
        kind: cut("".join(generator.choices(alphabet, k=size)), size)
        for kind, alphabet in alphabets.items()
    }
