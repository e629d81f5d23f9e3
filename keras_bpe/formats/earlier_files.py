"""What of a folder's earlier config files still holds once another tokenizer is saved there."""

from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from keras_bpe.formats.files import read_bytes
from keras_bpe.formats.folders import NAMED_TEMPLATES
from keras_bpe.formats.json_values import parse_object
from keras_bpe.formats.loading import load
from keras_bpe.formats.side_files import LIST_KEYS, ORDINARY_ROLES
from keras_bpe.spec.description import Spec

# With these, transformers replaces steps of tokenizer.json by those of a class.
_ABOUT_THE_PIPELINE = (
    *("tokenizer_class", "auto_map", "legacy"),
    *("add_prefix_space", "add_bos_token", "add_eos_token"),
)


class EarlierFiles:
    """Those of the folder into which `spec` is being saved."""

    def __init__(self, folder: Path, spec: Spec) -> None:
        self.folder, self._spec = folder, spec

    def surviving_keys(self, name: str) -> dict[str, Any]:
        """A JSON file's keys, but for those that would add tokens or steps to the tokenizer."""
        try:
            content = parse_object(read_bytes(self.folder / name))
        except (OSError, ValueError):
            return {}
        stale = [ORDINARY_ROLES]
        if content.keys() & set(_ABOUT_THE_PIPELINE) and not self._has_the_same_pipeline():
            stale += _ABOUT_THE_PIPELINE
        kept = {key: value for key, value in content.items() if key not in stale}
        return _without_lost_tokens(kept, self._spec)

    def stale_templates(self) -> list[str]:
        """The files of the named chat templates, if those were written for another vocabulary."""
        paths = sorted(self.folder.glob(f"{NAMED_TEMPLATES}/*.jinja"))
        if paths and self._earlier and not self._earlier.ids.items() <= self._spec.ids.items():
            return [f"{NAMED_TEMPLATES}/{path.name}" for path in paths]
        return []

    def new_id(self, id: int) -> int | None:
        """That of the token that had `id`. With no earlier tokenizer, only control ids stand."""
        if self._earlier is None:
            return id if id in self._spec.control_ids.values() else None
        tokens = self._earlier.tokens
        return self._spec.ids.get(tokens[id]) if 0 <= id < len(tokens) else None

    @cached_property
    def _earlier(self) -> Spec | None:
        try:
            return load(self.folder).spec
        except (OSError, ValueError):
            return None

    def _has_the_same_pipeline(self) -> bool:
        steps = attrgetter("normalizers", "pre_tokenizers", "template")
        return self._earlier is not None and steps(self._earlier) == steps(self._spec)


def _without_lost_tokens(content: dict[str, Any], spec: Spec) -> dict[str, Any]:
    def is_special(entry: Any) -> bool:
        text = entry.get("content") if isinstance(entry, dict) else entry
        return isinstance(text, str) and text in spec.special_ids

    kept: dict[str, Any] = {}
    for key, value in content.items():
        if key in LIST_KEYS and isinstance(value, dict):
            kept[key] = {name: entry for name, entry in value.items() if is_special(entry)}
        elif key in LIST_KEYS and isinstance(value, list):
            kept[key] = list(filter(is_special, value))
        elif is_special(value) or not (key.endswith("_token") and isinstance(value, str | dict)):
            kept[key] = value
    return kept
