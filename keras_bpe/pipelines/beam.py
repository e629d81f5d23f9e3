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
from functools import lru_cache, reduce
from typing import Any

from keras_bpe.core.packing import JoinedDocuments, Packer, Packing, Tally
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.documents import find_files
from keras_bpe.documents.batches import batches
from keras_bpe.documents.options import Reading
from keras_bpe.documents.reader import Reader
from keras_bpe.documents.skipping import Skipped
from keras_bpe.documents.tasks import tasks
from keras_bpe.pipelines.shards.folder import ShardFolder
from keras_bpe.pipelines.shards.store import Store
from keras_bpe.plumbing.addresses import PathLike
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
    files: Sequence[PathLike],
    spec: Spec,
    options: Sequence[str] = (),
    reading: Reading | None = None,
) -> Counter[bytes]:
    """Runs `CountPieces`. The counts come back through `--temp_location`, or a local folder."""
    pipeline = _pipeline(options)
    with tempfile.TemporaryDirectory() as local:
        store = Store.at(pipeline.options.get_all_options().get("temp_location") or local)
        name = f"keras-bpe-counts-{uuid.uuid4().hex}"
        documents = pipeline | ReadBatches(files, reading)
        results = documents | CountPieces(spec), documents | beam.FlatMap(_skipped)
        _ = results | beam.Flatten() | _AsOneList() | beam.Map(_save_counts, store, name)
        _run(pipeline)
        if name not in store.sizes():
            raise ValueError(
                f"The counts did not arrive in {store}. Give --temp_location, as a folder or an "
                "address that both the workers and this machine can reach."
            )
        saved = json.loads(store.read(name))
        store.remove([name])
    Skipped(saved["skipped"]).report(is_anything_left=bool(saved["counts"]))
    return Counter({bytes.fromhex(piece): count for piece, count in saved["counts"].items()})


def write_shards(
    files: Sequence[PathLike],
    tokenizer: Any,
    folder: ShardFolder,
    options: Sequence[str] = (),
    reading: Reading | None = None,
) -> None:
    """Runs `WriteShards`, unless the folder is complete."""
    pipeline = _pipeline(options)
    with folder.claimed() as progress:
        if progress is not None:
            _ = pipeline | ReadBatches(files, reading) | WriteShards(tokenizer, folder)
            _run(pipeline)


class ReadBatches(beam.PTransform):
    """Gives `(key, documents)`. Sorted by key, the documents are in the corpus's order."""

    def __init__(self, files: Sequence[PathLike], reading: Reading | None = None) -> None:
        super().__init__()
        self._reading = reading or Reading()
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


class _NoDocuments(list[bytes]):
    """The batch by which a task tells what it has skipped. To other steps it is just empty.

    Batches are annotated as `Any`, since of a `list` Beam would keep only the items.
    """

    skipped: Skipped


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


def _count(batch: tuple[Key, Any], counter: PieceCounter) -> Iterator[tuple[bytes, int]]:
    yield from counter(batch[1]).items()


def _read(numbered: Any, reading: Reading) -> Iterator[tuple[Key, Any]]:
    task, portions = numbered
    reader = Reader(reading)
    documents = (document for portion in portions for document in reader.file(*portion))
    for number, batch in enumerate(batches(documents)):
        yield (task, number), batch
    if reader.skipped:
        (report := _NoDocuments()).skipped = reader.skipped
        yield (task, -1), report


def _skipped(batch: tuple[Key, Any]) -> Iterator[Any]:
    if isinstance(batch[1], _NoDocuments):
        yield batch[0], batch[1].skipped


def _save_counts(results: list[Any], store: Store, name: str) -> None:
    counts = {key.hex(): count for key, count in results if isinstance(key, bytes)}
    by_task = sorted(result for result in results if not isinstance(result[0], bytes))
    skipped = sum((part for _, part in by_task), Skipped())
    store.write(name, json.dumps({"counts": counts, "skipped": skipped.by_reason}).encode())


@lru_cache(maxsize=2)
def _packer(config: str, packing: Packing) -> Packer:
    return Packer(Tokenizer.from_config(json.loads(config)), packing)


def _tokenize(batch: Any, config: str, packing: Packing) -> tuple[Key, Any]:
    key, documents = batch
    joined, tally = _packer(config, packing).tokenize(documents)
    skipped = getattr(documents, "skipped", tally.skipped)
    return key, {"tally": tally._replace(skipped=skipped), "tokens": joined}


def _size(tokenized: Any) -> tuple[Key, Tally]:
    key, batch = tokenized
    return key, batch["tally"]


def _offsets(sizes: Any) -> Iterator[tuple[Key, Any]]:
    offset = 0
    for key, tally in sorted(sizes):
        yield key, {"offset": offset}
        offset += tally.tokens


def _end(sizes: Any) -> Any:
    return "end", reduce(Tally.plus, (tally for _, tally in sorted(sizes)), Tally())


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
