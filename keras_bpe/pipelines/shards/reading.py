"""Reads shards back as the rows that `pack` gives."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.formats.files import PathLike
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.shards import manifest

if TYPE_CHECKING:
    import tensorflow as tf

_ROWS_AT_ONCE = 32


def read_shards(
    folder: PathLike, *, tokenizer: Tokenizer | BytePairTokenizer | None = None
) -> "tf.data.Dataset":
    """Returns what `keras-bpe pack` wrote, as unbatched `(x, labels, sample_weight)` rows.

    Args:
        folder: Holds the shards and their manifest.
        tokenizer: If given, shards that were packed with another vocabulary are refused.
    """
    import tensorflow as tf

    from keras_bpe.pipelines import rows

    core = None if tokenizer is None else core_of(tokenizer)
    folder = Path(folder)
    content = manifest.read(folder)
    if damaged := manifest.damaged_shards(folder, content):
        raise ValueError(
            f"{damaged[0]} is missing or has the wrong size. Copy it again, or run "
            "`keras-bpe pack` again to mend the folder."
        )
    packed_with = content["tokenizer"]["vocabulary"]
    if core and manifest.vocabulary_digest(core) != packed_with:
        raise ValueError(f"{folder} was packed with another vocabulary than this tokenizer's.")
    feature = tf.io.FixedLenFeature([content["packing"]["sequence_length"]], tf.int64)

    @tf.autograph.experimental.do_not_convert
    def parse(records: Any) -> Any:
        return rows.for_fit(tf.io.parse_example(records, dict.fromkeys(manifest.FIELDS, feature)))

    paths = tf.constant([str(folder / shard["name"]) for shard in content["shards"]], tf.string)
    dataset = tf.data.TFRecordDataset(paths).batch(_ROWS_AT_ONCE).map(parse).unbatch()
    return dataset.apply(tf.data.experimental.assert_cardinality(content["rows"]))
