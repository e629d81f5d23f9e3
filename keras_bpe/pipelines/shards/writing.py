"""Fills a folder of shards on one machine, going on from where an earlier run stopped."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice

from tqdm import tqdm

from keras_bpe.core.packing import Packer, TokenStream
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.documents.batches import batches
from keras_bpe.pipelines.overlap import ahead, overlapped
from keras_bpe.pipelines.shards.folder import Place, ShardFolder
from keras_bpe.pipelines.shards.manifest import Entry

_BATCH_SCALE = 4  # With smaller batches, the threads wait for each other more often.


def write_shards(documents: Iterable[bytes], tokenizer: Tokenizer, folder: ShardFolder) -> None:
    """One thread reads, the kernel's threads tokenize, and this one writes."""
    with folder.claimed() as progress:
        if progress is None:
            return
        unread = iter(documents)
        if finished := progress.place.documents:  # On this thread, which Ctrl-C can stop.
            deque(tqdm(islice(unread, finished), "Resuming", finished, disable=None), maxlen=0)
        collector = _Collector(Packer(tokenizer, folder.packing), folder, progress.place)
        entries: dict[int, Entry | None] = dict(progress.intact)
        for index, parts, place in ahead(collector.shards(batches(unread, _BATCH_SCALE))):
            if index not in entries:
                entries[index] = entry = folder.write(index, parts)
                if entry:
                    folder.write_receipt(index, entry, place)
        folder.finish(collector.place, entries)


class _Collector:
    """Tokenizes batches from `place` on, which it moves along, and gathers each shard's parts."""

    def __init__(self, packer: Packer, folder: ShardFolder, place: Place) -> None:
        self._packer, self._folder, self.place = packer, folder, place

    def shards(
        self, batches: Iterable[list[bytes]]
    ) -> Iterator[tuple[int, list[TokenStream], Place]]:
        """Each shard's number and parts, and the place of the batch in which it ends."""
        parts: dict[int, list[TokenStream]] = defaultdict(list)
        start = self.place
        bar = tqdm(
            desc="Packing", unit=" tokens", unit_scale=True, initial=start.tokens, disable=None
        )
        with bar:
            for documents, stream in overlapped(self._tokenized, batches):
                start = self.place
                self.place = Place(start.documents + documents, start.tokens + len(stream))
                for index, part in self._folder.share_out(stream, start.tokens):
                    parts[index].append(part)
                    if self.place.tokens > (index + 1) * self._folder.shard_tokens:
                        yield index, parts.pop(index), start
                bar.update(len(stream))
        yield from ((index, last, start) for index, last in parts.items())

    def _tokenized(self, batch: list[bytes]) -> tuple[int, TokenStream]:
        return len(batch), self._packer.stream(batch)
