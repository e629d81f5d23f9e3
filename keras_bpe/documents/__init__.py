"""Reads corpora as documents, each a string of bytes."""

from keras_bpe.documents.codec import DocumentCodec
from keras_bpe.documents.listing import find_files
from keras_bpe.documents.options import Reading
from keras_bpe.documents.sources import Source, read_documents

__all__ = ["DocumentCodec", "Reading", "Source", "find_files", "read_documents"]
