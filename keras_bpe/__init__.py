"""Exact BPE tokenization inside the TensorFlow graph, as a Keras layer."""

from keras_bpe.documents import DocumentCodec
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.layers.chat_encoder import ChatEncoder
from keras_bpe.layers.device_tokenizer import DeviceTokenizer
from keras_bpe.layers.keras_hub_tokenizer import KerasHubTokenizer
from keras_bpe.layers.streaming_decoder import StreamingDecoder
from keras_bpe.pipelines.pack import pack
from keras_bpe.pipelines.serving import export
from keras_bpe.pipelines.shards.reading import read_shards
from keras_bpe.pipelines.train import train

__all__ = [
    "BytePairTokenizer",
    "ChatEncoder",
    "DeviceTokenizer",
    "DocumentCodec",
    "KerasHubTokenizer",
    "StreamingDecoder",
    "export",
    "pack",
    "read_shards",
    "train",
]
