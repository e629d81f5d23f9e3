"""Exact, fast BPE tokenization: in Python, and as a Keras layer inside the TensorFlow graph.

Each name is imported when it is first used, so `Tokenizer` costs neither Keras nor TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from keras_bpe.after_import import after_import

if TYPE_CHECKING:
    from keras_bpe.core.encodings import Encodings as Encodings
    from keras_bpe.core.tokenizer import Tokenizer as Tokenizer
    from keras_bpe.documents import DocumentCodec as DocumentCodec
    from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer as BytePairTokenizer
    from keras_bpe.layers.chat_encoder import ChatEncoder as ChatEncoder
    from keras_bpe.layers.device_tokenizer import DeviceTokenizer as DeviceTokenizer
    from keras_bpe.layers.keras_hub_tokenizer import KerasHubTokenizer as KerasHubTokenizer
    from keras_bpe.layers.streaming_decoder import StreamingDecoder as StreamingDecoder
    from keras_bpe.layers.token_embedding import TokenEmbedding as TokenEmbedding
    from keras_bpe.pipelines.pack import pack as pack
    from keras_bpe.pipelines.serving import export as export
    from keras_bpe.pipelines.shards.dataset import read_shards as read_shards
    from keras_bpe.pipelines.shards.sequence import Shards as Shards
    from keras_bpe.pipelines.shards.writing import write_shards as write_shards
    from keras_bpe.pipelines.train import train as train
    from keras_bpe.training.embeddings import transfer_embeddings as transfer_embeddings
    from keras_bpe.training.pruning import prune as prune

_MODULES = {
    "BytePairTokenizer": "layers.byte_pair_tokenizer",
    "ChatEncoder": "layers.chat_encoder",
    "DeviceTokenizer": "layers.device_tokenizer",
    "DocumentCodec": "documents",
    "Encodings": "core.encodings",
    "KerasHubTokenizer": "layers.keras_hub_tokenizer",
    "Shards": "pipelines.shards.sequence",
    "StreamingDecoder": "layers.streaming_decoder",
    "TokenEmbedding": "layers.token_embedding",
    "Tokenizer": "core.tokenizer",
    "export": "pipelines.serving",
    "pack": "pipelines.pack",
    "prune": "training.pruning",
    "read_shards": "pipelines.shards.dataset",
    "train": "pipelines.train",
    "transfer_embeddings": "training.embeddings",
    "write_shards": "pipelines.shards.writing",
}
_NEED_NO_KERAS = ("Shards", "write_shards")

if not TYPE_CHECKING:  # Or else a type checker would accept any misspelled name.
    __all__ = [*_MODULES]

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if _MODULES[name].startswith(("layers.", "pipelines.")) and name not in _NEED_NO_KERAS:
            import_module("keras")  # Another thread may be at it, and will then import the layers.
        globals()[name] = value = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return [*_MODULES]


def _register_layers() -> None:
    """Keras opens a saved model only if the classes of its layers have been imported."""
    for module in _MODULES.values():
        if module.startswith("layers."):
            import_module(f"{__name__}.{module}")


def _register_ops() -> None:
    """TensorFlow reads a graph only if it knows its ops."""
    import_module(f"{__name__}.engines.native.registry").can_register_ops()


after_import("keras", _register_layers)
after_import("tensorflow", _register_ops)
