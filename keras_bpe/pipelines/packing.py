"""Where programs that use Beam's `WriteShards` import `Packing` from."""

from keras_bpe.core.packing import Packing

__all__ = ["Packing"]
