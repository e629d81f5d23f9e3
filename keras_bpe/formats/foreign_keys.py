"""What of a folder's earlier config files still holds once another tokenizer is saved there."""

from pathlib import Path
from typing import Any

from keras_bpe.formats.files import read_bytes
from keras_bpe.formats.json_values import parse_object
from keras_bpe.formats.loading import load
from keras_bpe.formats.side_files import LIST_KEYS, ORDINARY_ROLES
from keras_bpe.spec.description import Spec

# With these, transformers replaces steps of tokenizer.json by those of a class.
_ABOUT_THE_PIPELINE = (
    *("tokenizer_class", "auto_map", "legacy"),
    *("add_prefix_space", "add_bos_token", "add_eos_token"),
)


def surviving_keys(path: Path, spec: Spec) -> dict[str, Any]:
    """A JSON file's keys, but for those that would give `spec` tokens or steps that it lacks."""
    try:
        content = parse_object(read_bytes(path))
    except (OSError, ValueError):
        return {}
    stale = [ORDINARY_ROLES]
    if content.keys() & set(_ABOUT_THE_PIPELINE) and not _has_the_same_pipeline(path.parent, spec):
        stale += _ABOUT_THE_PIPELINE

    def is_special(entry: Any) -> bool:
        text = entry.get("content") if isinstance(entry, dict) else entry
        return isinstance(text, str) and text in spec.special_ids

    kept: dict[str, Any] = {}
    for key, value in content.items():
        if key in LIST_KEYS and isinstance(value, dict):
            kept[key] = {name: entry for name, entry in value.items() if is_special(entry)}
        elif key in LIST_KEYS and isinstance(value, list):
            kept[key] = list(filter(is_special, value))
        elif key.endswith("_token") and isinstance(value, str | dict) and not is_special(value):
            continue
        elif key not in stale:
            kept[key] = value
    return kept


def _has_the_same_pipeline(folder: Path, spec: Spec) -> bool:
    try:
        earlier = load(folder).spec
    except (OSError, ValueError):
        return False
    parts = ("normalizers", "pre_tokenizers", "template")
    return all(getattr(earlier, part) == getattr(spec, part) for part in parts)
