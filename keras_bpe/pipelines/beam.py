"""Counts pieces and writes shards on Apache Beam, with the results of one machine."""

from __future__ import annotations

import tempfile
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.documents import DocumentCodec, read_file
from keras_bpe.documents.batches import batches
from keras_bpe.spec.description import Spec
from keras_bpe.training.counting import PieceCounter

try:
    import apache_beam as beam
    from apache_beam.io.filesystems import FileSystems
    from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner
except ModuleNotFoundError as error:
    raise ImportError('This needs Apache Beam. Run: pip install "keras_bpe[beam]"') from error

if TYPE_CHECKING:  # These import TensorFlow, which counting can do without.
    from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
    from keras_bpe.pipelines.rows import Packer
    from keras_bpe.pipelines.shards.folder import ShardFolder

Key = tuple[int, int]  # Orders batches: the number of a group of files, and of a batch in it.
_GROUP_BYTES = 2**20


def count_pieces(
    files: Sequence[Path],
    spec: Spec,
    options: Sequence[str] = (),
    *,
    text_key: str = "text",
    codec: DocumentCodec | None = None,
) -> Counter[bytes]:
    """Runs `CountPieces`. The counts come back through `--temp_location`, or a local folder."""
    pipeline = _pipeline(options)
    with tempfile.TemporaryDirectory() as local:
        scratch = pipeline.options.get_all_options().get("temp_location") or local
        path = FileSystems.join(scratch, f"keras-bpe-counts-{uuid.uuid4().hex}")
        _ = (
            pipeline
            | ReadBatches(files, text_key, codec)
            | CountPieces(spec)
            | beam.MapTuple(lambda piece, count: f"{piece.hex()} {count}")
            | beam.io.WriteToText(path, shard_name_template="")
        )
        _run(pipeline)
        with FileSystems.open(path) as file:
            lines = (line.decode().split(" ") for line in file)
            counts = Counter({bytes.fromhex(piece): int(count) for piece, count in lines})
        FileSystems.delete([path])
    return counts


def write_shards(
    files: Sequence[Path],
    tokenizer: Tokenizer | BytePairTokenizer,
    folder: ShardFolder,
    options: Sequence[str] = (),
    *,
    text_key: str = "text",
    codec: DocumentCodec | None = None,
) -> None:
    """Runs `WriteShards`, unless the folder is complete."""
    pipeline = _pipeline(options)
    if folder.open() is not None:
        _ = pipeline | ReadBatches(files, text_key, codec) | WriteShards(tokenizer, folder)
        _run(pipeline)


class ReadBatches(beam.PTransform):
    """Gives `(key, documents)`. Sorted by key, the documents are in the corpus's order."""

    def __init__(self, files: Sequence[Path], text_key: str, codec: DocumentCodec | None) -> None:
        super().__init__()
        self._files, self._text_key, self._codec = files, text_key, codec

    def expand(self, pipeline: Any) -> Any:
        return (
            pipeline
            | beam.Create(list(enumerate(_groups(self._files))))
            | beam.FlatMap(_read, self._text_key, self._codec)
            | beam.Reshuffle()  # One process reads a large file, and all of them tokenize it.
        )


class CountPieces(beam.PTransform):
    """Turns `(key, documents)` into `(piece, count)`."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self._counter = PieceCounter(spec)

    def expand(self, documents: Any) -> Any:
        return documents | beam.ParDo(_Count(self._counter)) | beam.CombinePerKey(sum)


class WriteShards(beam.PTransform):
    """Writes `(key, documents)` into an opened folder, and then its manifest.

    The sizes of all streams give each stream's offset in the corpus, and so its shards.
    """

    def __init__(self, tokenizer: Tokenizer | BytePairTokenizer, folder: ShardFolder) -> None:
        super().__init__()
        self._config, self._folder = core_of(tokenizer).get_config(), folder

    def expand(self, documents: Any) -> Any:
        folder, side = self._folder, beam.pvalue
        streams = documents | beam.ParDo(_Tokenize(self._config, folder))
        sizes = streams | beam.MapTuple(_size) | beam.combiners.ToList()
        offsets = sizes | beam.FlatMap(_offsets)
        written = (
            streams
            | beam.FlatMap(_share_out, folder, side.AsDict(offsets))
            | beam.GroupByKey()
            | beam.Map(_write, folder)
        )
        return sizes | beam.Map(_finish, folder, side.AsList(written))


class _Count(beam.DoFn):
    def __init__(self, counter: PieceCounter) -> None:
        self._counter = counter

    def process(self, batch: tuple[Key, list[bytes]]) -> Iterator[tuple[bytes, int]]:
        yield from self._counter(batch[1]).items()


class _Tokenize(beam.DoFn):
    def __init__(self, config: dict[str, Any], folder: ShardFolder) -> None:
        self._config, self._packing = config, folder.packing

    def process(self, batch: tuple[Key, list[bytes]]) -> Iterator[Any]:
        key, documents = batch
        yield key, len(documents), self._packer.stream(documents).numpy()

    @cached_property
    def _packer(self) -> Packer:
        from keras_bpe.pipelines.rows import Packer

        return Packer(Tokenizer.from_config(self._config), self._packing)


def _groups(files: Iterable[Path]) -> Iterator[list[str]]:
    """Joins small files, so that they fill a batch together."""
    group: list[str] = []
    size = 0
    for file in files:
        group.append(str(file.absolute()))
        size += file.stat().st_size
        if size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _read(numbered: Any, text_key: str, codec: Any) -> Iterator[tuple[Key, list[bytes]]]:
    group, names = numbered
    files = (read_file(Path(name), text_key=text_key, codec=codec) for name in names)
    for number, batch in enumerate(batches(document for file in files for document in file)):
        yield (group, number), batch


def _size(key: Key, documents: int, stream: np.ndarray) -> Any:
    return key, documents, len(stream)


def _offsets(sizes: Any) -> Iterator[tuple[Key, int]]:
    offset = 0
    for key, _, tokens in sorted(sizes):
        yield key, offset
        offset += tokens


def _share_out(tokenized: Any, folder: ShardFolder, offsets: Any) -> Iterator[tuple[int, Any]]:
    key, _, stream = tokenized
    for index, part in folder.share_out(stream, offsets[key]):
        yield index, (key, part)


def _write(shard: Any, folder: ShardFolder) -> int:
    index, parts = shard
    folder.write(index, [part for _, part in sorted(parts, key=lambda pair: pair[0])])
    return index


def _finish(sizes: Any, folder: ShardFolder, written: Any) -> None:
    """Takes `written` only so that Beam runs it after the last shard."""
    folder.finish(sum(size[1] for size in sizes), sum(size[2] for size in sizes))


def _pipeline(arguments: Sequence[str]) -> Any:
    options = PipelineOptions(list(arguments))
    # Beam's own default would download a program and run it.
    runner = None if options.view_as(StandardOptions).runner else FnApiRunner()
    return beam.Pipeline(runner, options)


def _run(pipeline: Any) -> None:
    try:
        pipeline.run().wait_until_finish()
    except RuntimeError as error:  # A worker's error, as the text of its traceback.
        causes = (line.partition("ValueError: ")[2] for line in reversed(str(error).splitlines()))
        if cause := next(filter(None, causes), None):
            raise ValueError(cause) from error
        raise
