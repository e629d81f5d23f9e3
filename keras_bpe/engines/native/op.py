"""The native engine within TensorFlow graphs, as the two ops of `kernel/ops.h`."""

import json
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from keras_bpe.engines.interface import SpanUnit, TracedEngine
from keras_bpe.engines.native import registry
from keras_bpe.engines.native.engine import NativeEngine
from keras_bpe.formats.stored import to_config
from keras_bpe.spec.layout import Need
from keras_bpe.tensors.arrays import valid_utf8


class NativeOps(TracedEngine):
    def __init__(self, engine: NativeEngine) -> None:
        registry.register_ops()
        self._engine = engine
        self._description = json.dumps(to_config(engine.spec)).encode()

    def decode(
        self, ids: tf.RaggedTensor, wanted: tf.Tensor, skips_special: bool, errors: str
    ) -> tf.Tensor:
        inputs = [ids.values, tf.cast(ids.row_splits, tf.int64), wanted]
        flags = {"skips_special": bool(skips_special), "replaces": errors == "replace"}
        (texts,) = self._add_op("KerasBpeDecode", inputs, flags)
        texts.set_shape(ids.shape[:1])
        return valid_utf8(texts) if errors == "replace" else texts

    def encode(
        self,
        strings: tf.Tensor,
        allowed: np.ndarray,
        spans: SpanUnit | None = None,
        need: Need | None = None,
    ) -> list[tf.Tensor]:
        flags: dict[str, int] = {"spans": spans is not None, "in_characters": spans == "characters"}
        if need:
            flags |= {"needed": need.tokens, "loses_left": need.loses == "left"}
            flags["checks_markers"] = need.checks_markers
        outputs = self._add_op("KerasBpeEncode", [strings, tf.constant(allowed)], flags)
        return outputs if spans else outputs[:2]

    def _add_op(
        self, name: str, inputs: list[tf.Tensor], flags: Mapping[str, int]
    ) -> list[tf.Tensor]:
        registry.traced_engines.setdefault(self._description, self._engine)
        value = tf.compat.v1.AttrValue
        attributes = {
            flag: value(b=it) if isinstance(it, bool) else value(i=it) for flag, it in flags.items()
        }
        attributes["tokenizer"] = value(s=self._description)
        with tf.device("/CPU:0"):
            graph = tf.compat.v1.get_default_graph()
            return list(graph.create_op(name, inputs, attrs=attributes).outputs)
