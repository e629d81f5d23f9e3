"""Refuses a key of tokenizer.json that is not known here, since it could bear on the ids."""

from collections.abc import Iterable
from typing import Any

from keras_bpe.plumbing.json_values import brief

_KEYS = {
    "file": "version truncation padding added_tokens normalizer pre_tokenizer post_processor "
    "decoder model",
    "added token": "id content single_word lstrip rstrip normalized special control",
    "model": "vocab merges dropout unk_token continuing_subword_prefix end_of_word_suffix "
    "fuse_unk byte_fallback ignore_merges cache_capacity",
    "BertNormalizer": "clean_text handle_chinese_chars strip_accents lowercase",
    "BertProcessing": "cls sep",
    "ByteLevel": "add_prefix_space trim_offsets use_regex",
    "CharDelimiterSplit": "delimiter",
    "Digits": "individual_digits",
    "Metaspace": "replacement add_prefix_space prepend_scheme split str_rep",
    "Precompiled": "precompiled_charsmap",
    "Prepend": "prepend",
    "Punctuation": "behavior",
    "Replace": "pattern content",
    "RobertaProcessing": "cls sep trim_offsets add_prefix_space",
    "Split": "pattern behavior invert",
    "Strip": "strip_left strip_right",
    "TemplateProcessing": "single pair special_tokens",
}


def check_keys(entries: Iterable[dict[str, Any]], part: str | None = None) -> None:
    """`part` is by default each entry's type. A key that is null, or a comment, says nothing."""
    for entry in entries:
        name = part or entry["type"]
        known = ("type", *_KEYS.get(name, "").split())
        for key, value in entry.items():
            if key not in known and value is not None and not key.startswith(("_", "$")):
                raise ValueError(
                    f"The {name} has the key {brief(key)}, which is not known and could change the "
                    "ids. Upgrade keras_bpe, or remove the key if it means nothing."
                )
