"""The stages that rewrite text. Each finds the spans that it changes, and rewrites only those."""

import warnings
from functools import cache
from types import ModuleType
from typing import assert_never

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.characters import LONGEST_COUNTED_RUN, Characters
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec import masks, steps, unicode_forms
from keras_bpe.spec.characters import CharSet, category, lowercase_map
from keras_bpe.spec.regex import literal_of
from keras_bpe.spec.stages import Prefix, Rewrite

_LONG_CLUSTER = 256  # In bytes.
_TODHRI_EI, _ITS_PARTS = "\U000105c9", "\U000105d2\u0307"  # A letter that Unicode 16 added.


def rewrite(text: Text, stage: Rewrite | Prefix) -> Text:
    match stage:
        case Prefix():
            return _prefix(text, stage)
        case steps.UnicodeForm(form):
            return _unicode_form(text, form)
        case steps.Lowercase():
            return _lowercase(text)
        case steps.Strip():
            return _strip(text, stage)
        case steps.Replace(pattern, content):
            return _replace(text, pattern, content)
        case _:
            assert_never(stage)


def _prefix(text: Text, prefix: Prefix) -> Text:
    starts, ends = text.plain_segments()
    wanted = tf.ones_like(starts, tf.bool)
    for character in prefix.unless:
        heads = text.slices(starts, tf.minimum(ends, starts + len(character.encode())))
        wanted &= tf.not_equal(heads, character)
    if prefix.rows_only:
        next_rows = arrays.take(text.row_bounds, arrays.count_below(text.row_bounds, starts))
        wanted &= tf.equal(next_rows, starts)
    (starts,) = arrays.keep(wanted, starts)
    return text.rewrite(starts, starts, prefix.text)


def _replace(text: Text, pattern: str, content: str) -> Text:
    literal = (literal_of(pattern) or "").encode()
    if len(literal) == 1:  # An ASCII character can be found without reading the others.
        starts = arrays.positions(tf.equal(text.data, literal[0]) & ~text.reserved)
        return text.rewrite(starts, starts + 1, content)
    characters = Characters(text)
    matches = masks.matches_of(characters, pattern, LONGEST_COUNTED_RUN)
    return text.rewrite(*characters.spans(matches), content)


def _strip(text: Text, step: steps.Strip) -> Text:
    characters = Characters(text)
    matches = masks.runs(characters, masks.outer_whitespace(characters, step), None)
    return text.rewrite(*characters.spans(matches), "")


def _lowercase(text: Text) -> Text:
    lower_of = dict(sorted(lowercase_map().items()))
    characters = Characters(text)
    upper = characters.of(CharSet.of("".join(map(chr, lower_of)))) & ~characters.reserved
    (points,) = arrays.keep(upper, characters.points)
    which = arrays.count_below(np.array(list(lower_of), np.int32), points)
    contents = arrays.take(list(lower_of.values()), which)
    return text.rewrite(*characters.spans(masks.Matches(upper, upper)), contents)


def _unicode_form(text: Text, form: str) -> Text:
    characters = Characters(text)
    changing, attaching = map(characters.of, unicode_forms.form_sets(form))
    base = characters.next(attaching) & ~characters.of(category("Cs"))
    unsure = (changing | attaching | base) & ~characters.reserved
    firsts = unsure & ~(attaching & characters.previous(unsure))
    starts, ends = characters.spans(masks.Matches(firsts, unsure))
    clusters = text.slices(starts, ends)
    is_long = ends - starts >= _LONG_CLUSTER
    ordered = arrays.if_any(is_long, lambda: _marks_in_order(clusters, form), clusters)
    normalized = _tensorflow_text(form).normalize_utf8(ordered, form)
    return text.rewrite(*arrays.keep(tf.not_equal(clusters, normalized), starts, ends, normalized))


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


@cache
def _tensorflow_text(form: str) -> ModuleType:
    try:
        import tensorflow_text
    except ImportError as error:
        raise ImportError(
            f"This tokenizer normalizes text to {form}, which needs tensorflow-text. Install the "
            "version that matches TensorFlow's. It has no build for Windows: use WSL there."
        ) from error
    with tf.init_scope():
        decomposed = tensorflow_text.normalize_utf8(_TODHRI_EI, "NFD").numpy().decode()
    if decomposed != _ITS_PARTS:
        warnings.warn(
            f"tensorflow-text {tensorflow_text.__version__} normalizes to {form} by tables older "
            "than Unicode 16. In a graph, text with the newest characters, such as U+105D2 U+0307, "
            "can get other ids than from the kernel. Upgrade it and TensorFlow to avoid that.",
            stacklevel=2,
        )
    return tensorflow_text
