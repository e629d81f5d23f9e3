"""Counts pieces and writes shards on Apache Beam, with the results of one machine.

The transforms use only `Create`, `ParDo`, `Flatten` and `GroupByKey`, which every runner has. On
Dask a side input computes all its stages again, and `Reshuffle` does nothing.
"""

import json
import re
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

from keras_bpe.core.packing import JoinedDocuments, Packer, Packing, Tally
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.documents import DocumentCodec, find_files
from keras_bpe.documents.batches import batches
from keras_bpe.documents.options import InputFormat, Reading
from keras_bpe.documents.reader import Reader
from keras_bpe.documents.tasks import tasks
from keras_bpe.formats.files import PathLike
from keras_bpe.pipelines.shards.folder import ShardFolder
from keras_bpe.pipelines.shards.store import Store
from keras_bpe.spec.description import Spec
from keras_bpe.training.counting import PieceCounter

try:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner
except ModuleNotFoundError as error:
    raise ImportError('This needs Apache Beam. Run: pip install "keras_bpe[beam]"') from error

Key = tuple[int, int]  # Orders batches: the number of a task, and of a batch in it.


def count_pieces(
    files: Sequence[PathLike], spec: Spec, options: Sequence[str] = (), **reading: Any
) -> Counter[bytes]:
    """Runs `CountPieces`. The counts come back through `--temp_location`, or a local folder."""
    pipeline = _pipeline(options)
    with tempfile.TemporaryDirectory() as local:
        store = Store.at(pipeline.options.get_all_options().get("temp_location") or local)
        name = f"keras-bpe-counts-{uuid.uuid4().hex}"
        counts = pipeline | ReadBatches(files, **reading) | CountPieces(spec)
        _ = counts | _AsOneList() | beam.Map(_save_counts, store, name)
        _run(pipeline)
        if name not in store.sizes():
            raise ValueError(
                f"The counts did not arrive in {store}. Give --temp_location, as a folder or an "
                "address that both the workers and this machine can reach."
            )
        saved = json.loads(store.read(name))
        store.remove([name])
    return Counter({bytes.fromhex(piece): count for piece, count in saved.items()})


def write_shards(
    files: Sequence[PathLike],
    tokenizer: Any,
    folder: ShardFolder,
    options: Sequence[str] = (),
    **reading: Any,
) -> None:
    """Runs `WriteShards`, unless the folder is complete."""
    pipeline = _pipeline(options)
    with folder.claimed() as progress:
        if progress is not None:
            _ = pipeline | ReadBatches(files, **reading) | WriteShards(tokenizer, folder)
            _run(pipeline)


class ReadBatches(beam.PTransform):
    """Gives `(key, documents)`. Sorted by key, the documents are in the corpus's order."""

    def __init__(
        self,
        files: Sequence[PathLike],
        text_key: str | None = None,
        codec: DocumentCodec | None = None,
        input_format: InputFormat | None = None,
        encoding: str | None = None,
    ) -> None:
        super().__init__()
        self._reading = Reading(text_key, DocumentCodec.of(codec), input_format, encoding)
        self._files = find_files(*files, reading=self._reading)

    def expand(self, pipeline: Any) -> Any:
        return (
            pipeline
            | beam.Create(list(enumerate(tasks(self._files, self._reading))))
            | beam.FlatMap(_read, self._reading)
            | beam.Reshuffle()  # One process reads a large file, and all of them tokenize it.
        )


class CountPieces(beam.PTransform):
    """Turns `(key, documents)` into `(piece, count)`."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self._counter = PieceCounter(spec)

    def expand(self, documents: Any) -> Any:
        return documents | beam.FlatMap(_count, self._counter) | beam.CombinePerKey(sum)


class WriteShards(beam.PTransform):
    """Writes `(key, documents)` into an opened folder, and then its manifest.

    The sizes of all batches give each one's offset in the corpus, and so its shards.
    """

    def __init__(self, tokenizer: Any, folder: ShardFolder) -> None:
        super().__init__()
        self._config, self._folder = json.dumps(core_of(tokenizer).get_config()), folder

    def expand(self, documents: Any) -> Any:
        folder = self._folder
        tokenized = documents | beam.Map(_tokenize, self._config, folder.packing)
        sizes = tokenized | beam.Map(_size) | "Gather sizes" >> _AsOneList()
        written = (
            (tokenized, sizes | beam.FlatMap(_offsets))
            | "Add offsets" >> beam.Flatten()
            | "By batch" >> beam.GroupByKey()
            | beam.FlatMap(_share_out, folder)
            | "By shard" >> beam.GroupByKey()
            | beam.Map(_write, folder)
        )
        return (
            (written, sizes | beam.Map(_end))
            | "Add totals" >> beam.Flatten()
            | "Gather entries" >> _AsOneList()
            | beam.Map(_finish, folder)
        )


class _AsOneList(beam.PTransform):
    """As Beam's `ToList`, without its side input."""

    def expand(self, values: Any) -> Any:
        at_least_one = values.pipeline | beam.Create([(0, [])])
        return (
            (values | beam.Map(lambda value: (0, [value])), at_least_one)
            | beam.Flatten()
            | beam.GroupByKey()
            | beam.MapTuple(lambda _, lists: [value for some in lists for value in some])
        )


def _count(batch: tuple[Key, list[bytes]], counter: PieceCounter) -> Iterator[tuple[bytes, int]]:
    yield from counter(batch[1]).items()


def _read(numbered: Any, reading: Reading) -> Iterator[tuple[Key, list[bytes]]]:
    task, portions = numbered
    reader = Reader(reading)
    documents = (document for portion in portions for document in reader.file(*portion))
    for number, batch in enumerate(batches(documents)):
        yield (task, number), batch


def _save_counts(counts: list[Any], store: Store, name: str) -> None:
    store.write(name, json.dumps({piece.hex(): count for piece, count in counts}).encode())


@lru_cache(maxsize=2)
def _packer(config: str, packing: Packing) -> Packer:
    return Packer(Tokenizer.from_config(json.loads(config)), packing)


def _tokenize(batch: Any, config: str, packing: Packing) -> tuple[Key, Any]:
    key, documents = batch
    return key, {"documents": len(documents), "tokens": _packer(config, packing).join(documents)}


def _size(tokenized: Any) -> tuple[Key, int, int]:
    key, batch = tokenized
    return key, batch["documents"], len(batch["tokens"])


def _offsets(sizes: Any) -> Iterator[tuple[Key, Any]]:
    offset = 0
    for key, _, tokens in sorted(sizes):
        yield key, {"offset": offset}
        offset += tokens


def _end(sizes: Any) -> Any:
    return "end", Tally(sum(size[1] for size in sizes), sum(size[2] for size in sizes))


def _share_out(
    grouped: Any, folder: ShardFolder
) -> Iterator[tuple[int, tuple[Key, JoinedDocuments]]]:
    key, halves = grouped
    batch = {name: value for half in halves for name, value in half.items()}
    for index, part in folder.share_out(batch["tokens"], batch["offset"]):
        yield index, (key, part)


def _write(shard: Any, folder: ShardFolder) -> Any:
    index, parts = shard
    return index, folder.write(index, [part for _, part in sorted(parts, key=lambda pair: pair[0])])


def _finish(results: Any, folder: ShardFolder) -> None:
    entries = dict(results)
    folder.finish(entries.pop("end"), entries)


def _pipeline(arguments: Sequence[str]) -> Any:
    options = PipelineOptions(list(arguments))
    # Beam's own default would download a program and run it.
    runner = options.view_as(StandardOptions).runner or FnApiRunner()
    if str(runner).lower() in ("dask", "daskrunner"):
        runner = "apache_beam.runners.dask.dask_runner.DaskRunner"
    if str(runner).endswith("DaskRunner") and not any("partition" in word for word in arguments):
        # Dask would give 128 tasks to one worker, and hold all their text at once.
        options = PipelineOptions([*arguments, "--dask_partition_size=1"])
    return beam.Pipeline(runner, options)


def _run(pipeline: Any) -> None:
    try:
        result = pipeline.run()
        with getattr(result, "client", nullcontext()):  # Dask's runner leaves its client open.
            result.wait_until_finish()
    except RuntimeError as error:  # A worker's error, as the text of its traceback.
        for line in reversed(str(error).splitlines()):
            if found := re.search(r"(?:Value|OS|Store|Import|FileNotFound)Error: (.+)", line):
                raise ValueError(found[1]) from error
        raise
