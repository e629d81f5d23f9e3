"""Exact BPE tokenization inside the TensorFlow graph, as a Keras layer."""

from keras_bpe.documents import DocumentCodec
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.serving import export

__all__ = ["BytePairTokenizer", "DocumentCodec", "export"]
