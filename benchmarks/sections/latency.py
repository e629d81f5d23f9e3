"""One short sentence a call."""

import re

from benchmarks.contestants import KERAS_HUB, OURS, OURS_EAGER, REFERENCE, TIKTOKEN, TOKENIZERS_1
from benchmarks.race import race
from benchmarks.report import figure, table, times
from benchmarks.worker import workers
from tests.support import corpora, real_tokenizers

SENTENCE = "The quick brown fox jumps over the {} dog."

METHOD = f"""
    GPT-2, the median call on a list of one Python string, "{SENTENCE.format("lazy")}" With common
    words every call has that sentence. With a rare word, each call has in place of "lazy" a new
    word that is not one token, so that no cache holds it. The layers run in a `tf.function`
    unless marked eager, and converting the string to a tensor is counted.
"""


def measure(quick):
    rounds, calls = (3, 5) if quick else (21, 50)
    sentences = {
        "common words": [SENTENCE.format("lazy")] * (rounds * calls),
        "a rare word": [SENTENCE.format(word) for word in _rare_words()[: rounds * calls]],
    }
    rows = []
    with workers(OURS, OURS_EAGER, KERAS_HUB, TIKTOKEN, REFERENCE, TOKENIZERS_1) as field:
        for worker in field:
            worker.load(real_tokenizers.folder("gpt2"))
        for kind, texts in sentences.items():
            results = race(field, [texts[start::rounds] for start in range(rounds)], singly=True)
            _, _, keras_hub, _, reference, _ = results
            rows += [
                {
                    "sentence": kind,
                    "tokenizer": result.contestant.name,
                    "µs": figure(result.seconds * 1e6),
                    "time over keras-hub's": times(
                        keras_hub.speed_over(result),
                        at_most=1 if result.contestant is OURS else None,
                    ),
                    "ids": result.check_ids(reference),
                }
                for result in results
            ]
    return table(METHOD, rows)


def _rare_words():
    vocabulary = real_tokenizers.reference("gpt2").get_vocab()
    words = re.findall(r"\b[a-z]{8,14}\b", " ".join(corpora.documents("prose")))
    return [word for word in dict.fromkeys(words) if f"Ġ{word}" not in vocabulary]
