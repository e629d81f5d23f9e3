"""NFC and the other Unicode forms: the one stage that needs tensorflow-text."""

from dataclasses import replace
from functools import cache
from types import ModuleType
from unicodedata import ucd_3_2_0

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec import masks, unicode_forms
from keras_bpe.spec.characters import category
from keras_bpe.tensors import arrays

_LONG_CLUSTER = 256  # In bytes.
_TODHRI_EI, _ITS_PARTS = "\U000105c9", "\U000105d2\u0307"  # A letter that Unicode 16 added.
_BEYOND_16_BITS = 0x10000


def unicode_form(text: Text, form: str) -> Text:
    """No form changes ASCII. The branch gets its own Text, so that no cached tensor leaks out."""
    return text.rewrite_if_any(text.data >= 0x80, lambda: _changes(replace(text), form))


def _changes(text: Text, form: str) -> list[tf.Tensor]:
    """The starts and ends of the spans that change, and what they become."""
    characters = Characters(text)
    changing, attaching = map(characters.of, unicode_forms.form_sets(form))
    base = characters.next(attaching) & ~characters.of(category("Cs"))
    unsure = (changing | attaching | base) & ~characters.reserved
    firsts = unsure & ~(attaching & characters.previous(unsure))
    starts, ends = characters.spans(masks.Matches(firsts, unsure))
    clusters = text.slices(starts, ends)
    is_long = ends - starts >= _LONG_CLUSTER
    ordered = arrays.if_any(is_long, lambda: _marks_in_order(clusters, form), clusters)
    normalized = _tensorflow_text(form).normalize_utf8(_vetted(ordered, form), form)
    return arrays.keep(tf.not_equal(clusters, normalized), starts, ends, normalized)


def _vetted(clusters: tf.Tensor, form: str) -> tf.Tensor:
    """Refuses the newer characters where the op's tables are old, which only a run can tell.

    An export may be served by another version than the one that wrote it.
    """

    def refusing() -> tf.Tensor:
        settled, (_, points) = arrays.mask_table(_settled_points()), _decoded(clusters)
        is_settled = arrays.look_up(settled, tf.minimum(points, _BEYOND_16_BITS))
        problem = (
            f"This tensorflow-text is too old to normalize all text to {form} as Unicode 16 does, "
            "and a text has newer characters. Upgrade it and TensorFlow to 2.20 or later."
        )
        with tf.control_dependencies([arrays.fail_unless(tf.reduce_all(is_settled), problem)]):
            return tf.identity(clusters)

    is_old = tf.not_equal(_tensorflow_text(form).normalize_utf8(_TODHRI_EI, "NFD"), _ITS_PARTS)
    return arrays.only_if(is_old, refusing, clusters)


@cache
def _settled_points() -> np.ndarray:
    """The characters that Unicode 3.2 had. Every later version normalizes them alike."""
    known = (ucd_3_2_0.category(chr(point)) != "Cn" for point in range(_BEYOND_16_BITS))
    return np.array([*known, False])


def _marks_in_order(clusters: tf.Tensor, form: str) -> tf.Tensor:
    """Decomposes and sorts the marks, for which tensorflow-text takes quadratic time."""
    splits, points = _decoded(clusters)
    letters = _encoded(points, arrays.numbers(tf.size(points) + 1))
    parts = _tensorflow_text(form).normalize_utf8(letters, unicode_forms.decomposed_form(form))
    splits_of_letters, points = _decoded(parts)
    splits = arrays.take(splits_of_letters, splits)
    table = unicode_forms.combining_classes()
    classes = tf.cast(arrays.take(table, tf.minimum(points, len(table) - 1)), tf.int32)
    runs = arrays.group_numbers(tf.equal(classes, 0)) + arrays.row_numbers(splits)
    keys = tf.cast(runs, tf.int64) * 256 + tf.cast(classes, tf.int64)
    _, order = tf.math.top_k(-keys, tf.size(keys))  # Equal keys keep their order.
    return _encoded(arrays.take(points, order), splits)


def _decoded(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The row splits and the code points. `tf.strings` would add a hundred nodes of checks."""
    return tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8", Tsplits=tf.int32)


def _encoded(points: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.UnicodeEncode(
        input_values=points, input_splits=splits, output_encoding="UTF-8"
    )


def _tensorflow_text(form: str) -> ModuleType:
    try:
        import tensorflow_text
    except ImportError as error:
        raise ImportError(
            f"This tokenizer normalizes text to {form}, which needs tensorflow-text. Install the "
            "version that matches TensorFlow's. It has no build for Windows: use WSL there."
        ) from error
    return tensorflow_text
