"""Fills a folder of shards on one machine, going on from where an earlier run stopped."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Unpack

from tqdm import tqdm

from keras_bpe.core.chat_packing import ChatPacker
from keras_bpe.core.pack_options import PackOptions, job_for
from keras_bpe.core.packing import JoinedDocuments, Packer, Tally
from keras_bpe.core.tokenizer import core_of
from keras_bpe.documents.listing import find_files
from keras_bpe.documents.reader import Reader
from keras_bpe.documents.skipping import Skipped
from keras_bpe.documents.sources import Source, documents_of
from keras_bpe.pipelines.overlap import ahead, tokenized
from keras_bpe.pipelines.shards import manifest
from keras_bpe.pipelines.shards.folder import ShardFolder
from keras_bpe.pipelines.shards.manifest import Entry
from keras_bpe.plumbing.addresses import PathLike


def write_shards(
    corpus: Source,
    tokenizer: Any,
    sequence_length: int,
    folder: PathLike,
    *,
    format: str = "npy",
    rows_per_shard: int | None = None,
    beam_options: Iterable[str] | None = None,
    **options: Unpack[PackOptions],
) -> dict[str, Any]:
    """Writes the rows of `keras_bpe.pack` to shards, and returns their manifest.

    If the corpus is files, a call that was stopped goes on when it is made again.

    Args:
        corpus: As for `pack`.
        tokenizer: A `Tokenizer` or a layer.
        sequence_length: The length of a row.
        folder: A path or an address: new, empty, or that of the same job.
        format: `"npy"`, or the larger and slower `"tfrecord"`.
        rows_per_shard: By default, as many as hold 8 million tokens.
        beam_options: Runs the job on Apache Beam, with these options of its own.
        **options: Those of `pack`.
    """
    core = core_of(tokenizer)
    reading, packer = job_for(core, sequence_length, options)
    names = _file_names(corpus)
    files = None if names is None else find_files(*names, reading=reading)
    if any(file.size is None for file in files or ()):
        raise ValueError("Shards are written from files, not from a pipe. Save the corpus first.")
    shards = ShardFolder.of(
        folder,
        files,
        core,
        packer.packing,
        rows_per_shard,
        reading=reading,
        format=format,
        chat_settings=packer.describe() if isinstance(packer, ChatPacker) else None,
    )
    if beam_options is None:
        reader = Reader(reading)
        documents = documents_of(corpus, reader) if files is None else reader.files(files)
        fill(shards, documents, packer, reader.skipped)
    elif files is None or reading.chat:
        raise ValueError("Beam packs only files of documents. Leave out --beam or beam_options.")
    else:
        from keras_bpe.pipelines import beam  # It needs an extra.

        beam.write_shards(files, core, shards, list(beam_options), reading)
    written = manifest.read(shards.store)
    Skipped(written["skipped"]).report(is_anything_left=True)
    return written


def fill(
    folder: ShardFolder, documents: Iterable[bytes], packer: Packer | ChatPacker, unread: Skipped
) -> None:
    """One thread reads, the kernel's threads tokenize, and this one writes.

    `unread` grows as `documents` is read. Even a rerun reads all of them.
    """
    with folder.claimed() as progress:
        if progress is None:
            return
        rest = iter(documents)
        if finished := progress.done.documents:  # On this thread, which Ctrl-C can stop.
            deque(tqdm(islice(rest, finished), "Resuming", finished, disable=None), maxlen=0)
        collector = _Collector(folder, progress.done)
        entries: dict[int, Entry | None] = dict(progress.intact)
        for index, parts, done in ahead(collector.shards(tokenized(packer, rest))):
            if index not in entries:
                entries[index] = entry = folder.write(index, parts)
                if entry:
                    folder.write_receipt(index, entry, done)
        folder.finish(Tally(skipped=unread).plus(collector.done), entries)


def _file_names(corpus: Source) -> list[PathLike] | None:
    if isinstance(corpus, str | os.PathLike):
        return [corpus]
    is_listed = isinstance(corpus, list | tuple) and len(corpus) > 0
    are_paths = is_listed and all(isinstance(item, os.PathLike) for item in corpus)
    return list(corpus) if are_paths else None  # type: ignore[arg-type]


class _Collector:
    """Gathers each shard's parts from the batches. `done` counts what lies before the next one."""

    def __init__(self, folder: ShardFolder, done: Tally) -> None:
        self._folder, self.done = folder, done

    def shards(
        self, batches: Iterable[tuple[JoinedDocuments, Tally]]
    ) -> Iterator[tuple[int, list[JoinedDocuments], Tally]]:
        """Each shard's number and parts, and what lies before the batch in which it ends."""
        parts: dict[int, list[JoinedDocuments]] = defaultdict(list)
        start = self.done
        bar = tqdm(
            desc="Packing", unit=" tokens", unit_scale=True, initial=start.tokens, disable=None
        )
        with bar:
            for joined, tally in batches:
                start, self.done = self.done, self.done.plus(tally)
                for index, part in self._folder.share_out(joined, start.tokens):
                    parts[index].append(part)
                    if self.done.tokens > (index + 1) * self._folder.shard_tokens:
                        yield index, parts.pop(index), start
                bar.update(len(joined))
        yield from ((index, last, start) for index, last in parts.items())
