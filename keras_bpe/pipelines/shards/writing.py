"""Fills a folder of shards on one machine, going on from where an earlier run stopped."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from tqdm import tqdm

from keras_bpe.core.packing import JoinedDocuments, Packer, Tally
from keras_bpe.pipelines.overlap import ahead, tokenized
from keras_bpe.pipelines.shards.folder import ShardFolder
from keras_bpe.pipelines.shards.manifest import Entry

if TYPE_CHECKING:
    from keras_bpe.core.chat_packing import ChatPacker


def write_shards(
    documents: Iterable[bytes], packer: "Packer | ChatPacker", folder: ShardFolder
) -> None:
    """One thread reads, the kernel's threads tokenize, and this one writes."""
    with folder.claimed() as progress:
        if progress is None:
            return
        unread = iter(documents)
        if finished := progress.done.documents:  # On this thread, which Ctrl-C can stop.
            deque(tqdm(islice(unread, finished), "Resuming", finished, disable=None), maxlen=0)
        collector = _Collector(folder, progress.done)
        entries: dict[int, Entry | None] = dict(progress.intact)
        for index, parts, done in ahead(collector.shards(tokenized(packer, unread, finished))):
            if index not in entries:
                entries[index] = entry = folder.write(index, parts)
                if entry:
                    folder.write_receipt(index, entry, done)
        folder.finish(collector.done, entries)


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
