"""Reads and writes tokenizers in the formats that models come with."""

from keras_bpe.formats.atomic import whole_file, whole_folder
from keras_bpe.formats.loaded import Loaded
from keras_bpe.formats.loading import LoadOptions, load
from keras_bpe.formats.saving import save_folder, save_tokenizer_json
from keras_bpe.formats.stored import from_config, to_config
from keras_bpe.formats.vocabulary_and_merges import from_vocabulary

__all__ = [
    "LoadOptions",
    "Loaded",
    "from_config",
    "from_vocabulary",
    "load",
    "save_folder",
    "save_tokenizer_json",
    "to_config",
    "whole_file",
    "whole_folder",
]
