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
    nothing = [tf.zeros([0], dtype) for dtype in (tf.int32, tf.int32, tf.string)]
    changes = arrays.if_any(text.data >= 0x80, lambda: _changes(replace(text), form), nothing)
    return text.rewrite(*changes)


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
        points = tf.strings.unicode_decode(clusters, "UTF-8").values
        is_settled = arrays.take(_settled_points(), tf.minimum(points, _BEYOND_16_BITS))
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
    letters = tf.strings.unicode_split(clusters, "UTF-8")
    decompose = _tensorflow_text(form).normalize_utf8
    parts = letters.with_values(decompose(letters.values, unicode_forms.decomposed_form(form)))
    points = tf.strings.unicode_decode(tf.strings.reduce_join(parts, axis=1), "UTF-8")
    table = unicode_forms.combining_classes()
    classes = tf.cast(arrays.take(table, tf.minimum(points.values, len(table) - 1)), tf.int64)
    runs = tf.cumsum(tf.cast(tf.equal(classes, 0), tf.int64)) + points.value_rowids()
    order = tf.argsort(runs * 256 + classes, stable=True)
    return tf.strings.unicode_encode(points.with_values(tf.gather(points.values, order)), "UTF-8")


def _tensorflow_text(form: str) -> ModuleType:
    try:
        import tensorflow_text
    except ImportError as error:
        raise ImportError(
            f"This tokenizer normalizes text to {form}, which needs tensorflow-text. Install the "
            "version that matches TensorFlow's. It has no build for Windows: use WSL there."
        ) from error
    return tensorflow_text
