"""Stage 2a: the normalizers. Each finds the spans that it changes, and rewrites only those."""

from types import ModuleType

import numpy as np
import tensorflow as tf

from keras_bpe.engines.graph import arrays
from keras_bpe.engines.graph.characters import Characters
from keras_bpe.engines.graph.matching import byte_spans, find_matches
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec import split_rules, steps, unicode_forms
from keras_bpe.spec.characters import (
    WHITESPACE,
    CharSet,
    category,
    decomposed_form,
    lowercase_map,
    normalization_sets,
)
from keras_bpe.spec.regex import literal_of


def normalize(text: Text, step: steps.Normalizer) -> Text:
    match step:
        case steps.UnicodeForm(form):
            return _unicode_form(text, form)
        case steps.Lowercase():
            return _lowercase(text)
        case steps.Strip(left, right):
            return _strip(text, left, right)
        case steps.Prepend(prefix):
            starts, _ = text.plain_segments()
            return text.rewrite(starts, starts, prefix)
        case steps.Replace(pattern, content):
            return replace_matches(text, pattern, content)


def replace_matches(text: Text, pattern: str, content: str) -> Text:
    literal = (literal_of(pattern) or "").encode()
    if len(literal) == 1:  # An ASCII character can be found without reading the others.
        starts = arrays.positions(tf.equal(text.data, literal[0]) & ~text.reserved)
        return text.rewrite(starts, starts + 1, content)
    characters = Characters(text)
    return text.rewrite(*byte_spans(characters, find_matches(characters, pattern)), content)


def _strip(text: Text, left: bool, right: bool) -> Text:
    characters = Characters(text)
    space = characters.of(WHITESPACE)
    unwanted = tf.zeros_like(space)
    for wanted, edge, step in ((left, characters.first, 1), (right, characters.last, -1)):
        if wanted:
            unwanted |= arrays.spread(space & edge, space & ~edge, step)
    matches = split_rules.runs(characters, unwanted & ~characters.reserved, None)
    return text.rewrite(*byte_spans(characters, matches), "")


def _lowercase(text: Text) -> Text:
    lower_of = dict(sorted(lowercase_map().items()))
    characters = Characters(text)
    upper = characters.of(CharSet.of("".join(map(chr, lower_of)))) & ~characters.reserved
    (points,) = arrays.keep(upper, characters.points)
    which = arrays.count_below(np.array(list(lower_of), np.int32), points)
    contents = arrays.take(list(lower_of.values()), which)
    return text.rewrite(*characters.spans(upper, upper), contents)


def _unicode_form(text: Text, form: str) -> Text:
    characters = Characters(text)
    changing, leaning = map(characters.of, normalization_sets(form))
    leaned_on = characters.next(leaning) & ~characters.of(category("Cs"))
    unsure = (changing | leaning | leaned_on) & ~characters.reserved
    firsts = unsure & ~(leaning & characters.previous(unsure))
    starts, ends = byte_spans(characters, split_rules.Matches(firsts, unsure))
    clusters = text.slices(starts, ends)
    has_long_run = tf.reduce_any(ends - starts >= unicode_forms.LONG_RUN)
    ordered = tf.cond(has_long_run, lambda: _marks_in_order(clusters, form), lambda: clusters)
    normalized = _tensorflow_text(form).normalize_utf8(ordered, form)
    return text.rewrite(*arrays.keep(tf.not_equal(clusters, normalized), starts, ends, normalized))


def _marks_in_order(clusters: tf.Tensor, form: str) -> tf.Tensor:
    """See `unicode_forms`."""
    letters = tf.strings.unicode_split(clusters, "UTF-8")
    decompose = _tensorflow_text(form).normalize_utf8
    parts = letters.with_values(decompose(letters.values, decomposed_form(form)))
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
