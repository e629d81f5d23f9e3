"""What loading gives: a Spec, and an account of where it came from."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from keras_bpe.spec.description import Spec


class Format(StrEnum):
    TOKENIZER_JSON = "tokenizer.json"
    PAIR = "vocabulary and merges"
    RANKS = "tiktoken ranks"
    SENTENCEPIECE = "SentencePiece"
    TEKKEN = "tekken"
    GGUF = "GGUF"
    PRESET = "keras-hub preset"


@dataclass
class Loaded:
    """A tokenizer as it was read.

    Attributes:
        spec: The tokenizer.
        sources: The file that gave each part, as in `{"end token": "tokenizer_config.json"}`.
        conflicts: A sentence for each disagreement: which two files, and which was followed.
        row_options: Those that it was saved with, such as `sequence_length`.
    """

    spec: Spec
    sources: dict[str, str] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    row_options: dict[str, Any] = field(default_factory=dict)


def disagreement(subject: str, kept: object, file: str, lost: object, other_file: str) -> str:
    return f"{subject} {kept} in {file}, but {lost} in {other_file}. Following {file}."
