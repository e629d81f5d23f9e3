"""Exact BPE tokenization inside the TensorFlow graph, as a Keras layer."""

from keras_bpe.documents import DocumentCodec
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.layers.device_tokenizer import DeviceTokenizer
from keras_bpe.pipelines.pack import pack
from keras_bpe.pipelines.serving import export
from keras_bpe.pipelines.shards.reading import read_shards
from keras_bpe.pipelines.train import train

__all__ = [
    "BytePairTokenizer",
    "DocumentCodec",
    "DeviceTokenizer",
    "export",
    "pack",
    "read_shards",
    "train",
]
