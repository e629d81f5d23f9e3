"""Tokenizers that normalize by a table, as their libraries train them by default."""

import tempfile
from pathlib import Path

import sentencepiece
import tokenizers

from benchmarks import samples
from benchmarks.contestants import CORE, OURS, REFERENCE, SENTENCEPIECE
from benchmarks.race import race
from benchmarks.report import figure, table, times
from benchmarks.worker import workers
from tests.support import character_maps, corpora

METHOD = """
    Each model has {size:,} tokens, and is trained by its own library on the last documents of the
    three corpora. Others are timed, as for throughput. keras_bpe's ids equal that library's.
"""
_TIMED = ("prose", "languages")


def measure(quick):
    size, count = (6000, 30) if quick else (32_000, 500)
    texts = [text for name in corpora.NAMES for text in corpora.documents(name)[-count:]]
    lines = [line for text in texts for line in text.splitlines()]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        with workers(CORE, OURS, SENTENCEPIECE) as field:
            for rule in ["nmt_nfkc"] if quick else character_maps.RULES:
                folder = _by_sentencepiece(Path(scratch, rule), lines, size)
                rows += _rows(f"sentencepiece, `{rule}`", folder, field, quick)
        with workers(CORE, OURS, REFERENCE) as field:
            for name in character_maps.CLASSES[: 1 if quick else 2]:
                folder = _by_tokenizers(Path(scratch, name), lines, size)
                rows += _rows(f"`{name}`", folder, field, quick)
    return table(METHOD.format(size=size), rows)


def _by_sentencepiece(folder, lines, size):
    folder.mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix=folder / "tokenizer",
        model_type="bpe",
        vocab_size=size,
        normalization_rule_name=folder.name,
        minloglevel=2,
    )
    return folder


def _by_tokenizers(folder, lines, size):
    folder.mkdir()
    trained = getattr(tokenizers, folder.name)()
    trained.train_from_iterator(lines, vocab_size=size, show_progress=False)
    trained.save(str(folder / "tokenizer.json"))
    return folder


def _rows(name, folder, field, quick):
    for worker in field:
        worker.load(folder)
    for corpus in _TIMED:
        # sentencepiece matches no special token.
        batches = [[text.replace("<", "") for text in it] for it in samples.batches(corpus, quick)]
        kernel, stock_ops, reference = race(field, batches[:5])
        kernel.check_ids(reference), stock_ops.check_ids(reference)
        yield {
            "model": name,
            "text": corpus,
            "kernel, MB/s": figure(kernel.megabytes_per_second),
            "speed over its library": times(kernel.speed_over(reference), at_least=5),
            "stock ops, MB/s": figure(stock_ops.megabytes_per_second),
        }
