"""What of a folder's earlier files still holds once another tokenizer is saved there."""

import json
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from keras_bpe.formats import folders
from keras_bpe.formats.folders import NAMED_TEMPLATES
from keras_bpe.formats.loading import LoadOptions, load
from keras_bpe.formats.renumbering import Move, Renumbering
from keras_bpe.formats.side_files import LIST_KEYS, ORDINARY_ROLES, SideFile
from keras_bpe.spec.description import Spec

MOVES_KEY = "keras_bpe_renumbered"  # In tokenizer_config.json.

# With these, transformers replaces steps of tokenizer.json by those of a class.
_ABOUT_THE_PIPELINE = (
    "legacy",
    "fix_mistral_regex",
    "add_prefix_space",
    "add_bos_token",
    "add_eos_token",
)
# Vocabulary and merges, and rank files, can lack a split. Any will do to read their tokens.
_WITH_ANY_SPLIT: tuple[LoadOptions, ...] = (
    {"pattern": "gpt2"},
    {"pattern": "gpt2", "special_tokens": []},
)


class EarlierFiles:
    """Those of the folder into which `spec` is being saved."""

    def __init__(self, folder: Path, spec: Spec) -> None:
        self.folder, self._spec = folder, spec

    def content(self, name: str) -> dict[str, Any]:
        """A JSON file's, or nothing."""
        content = self._parsed(name)
        return content if isinstance(content, dict) else {}

    def model_config(self) -> SideFile:
        """What config.json says about the tokenizer's class."""
        content = self.content("config.json")
        name, type = (str(content.get(key) or "") for key in ("tokenizer_class", "model_type"))
        return SideFile("config.json", tokenizer_class=name, model_type=type)

    def renumbered_configs(self) -> dict[str, dict[str, Any]]:
        """Those of the model and its processors, by name, with the ids of the new tokenizer."""
        names = {path.name for path in self.folder.glob("*config.json")} - {"tokenizer_config.json"}
        for name in sorted(names):
            if self._parsed(name) is None and not self._renumbering.no_id_moved:
                raise ValueError(
                    f"{self.folder / name} is not valid JSON, so its ids cannot follow their "
                    "tokens. Mend it or remove it. Nothing was saved."
                )
        return {
            name: self._renumbering.applied_to(self.content(name), name) for name in sorted(names)
        }

    @property
    def moves(self) -> list[Move]:
        """What `renumbered_configs` has changed, now and in earlier saves."""
        return self._renumbering.moves

    def surviving_keys(self, name: str) -> dict[str, Any]:
        """A tokenizer file's keys, but for those that would add tokens, steps or code to it."""
        content = self.content(name)
        stale = [ORDINARY_ROLES, MOVES_KEY]
        if content.keys() & set(_ABOUT_THE_PIPELINE) and not self._has_the_same_pipeline():
            stale += _ABOUT_THE_PIPELINE
        kept = {key: value for key, value in content.items() if key not in stale}
        kept = _without_own_code(_without_lost_tokens(kept, self._spec))
        return self._renumbering.applied_to(kept, name)

    def stale_vocabularies(self) -> list[str]:
        """The files from which another program would read other ids than the tokenizer's."""
        names = list(folders.files_in(self.folder)) if self.folder.is_dir() else []
        patterns = folders.OTHER_VOCABULARIES
        found = [name for pattern in patterns for name in folders.matching(names, pattern)]
        if not found:
            return []
        old = self._earlier or self._loaded(*_WITH_ANY_SPLIT)
        if old is None or not _only_adds_tokens(self._spec, old):
            if {"tokenizer.json", "tokenizer_config.json", "config.json"}.isdisjoint(names):
                raise FileExistsError(
                    f"{self.folder / found[0]} is another vocabulary, and may be its only copy. "
                    "Move it, or name another folder. Nothing was saved."
                )
            return found
        # No side file adds a token to tekken's, and transformers prefers that to tokenizer.json.
        return [] if old.ids == self._spec.ids else folders.matching(found, folders.TEKKEN_FILES)

    def stale_templates(self) -> list[str]:
        """The files of the named chat templates, if those were written for another vocabulary."""
        paths = sorted(self.folder.glob(f"{NAMED_TEMPLATES}/*.jinja"))
        if paths and self._earlier and not self._earlier.ids.items() <= self._spec.ids.items():
            return [f"{NAMED_TEMPLATES}/{path.name}" for path in paths]
        return []

    def _parsed(self, name: str) -> Any:
        """By Python's own parser, since some configs hold `Infinity`."""
        with suppress(OSError, ValueError, RecursionError):
            return json.loads((self.folder / name).read_bytes())
        return None

    @cached_property
    def _renumbering(self) -> Renumbering:
        listed = self.content("tokenizer_config.json").get(MOVES_KEY)
        entries = listed if isinstance(listed, list) else []
        moves = [Move(*it) for it in entries if isinstance(it, list) and len(it) == 3]
        return Renumbering(self._earlier, self._spec, self.content("config.json"), moves)

    @cached_property
    def _earlier(self) -> Spec | None:
        return self._loaded({})

    def _loaded(self, *attempts: LoadOptions) -> Spec | None:
        for options in attempts:
            with suppress(OSError, ValueError):
                return load(self.folder, **options).spec
        return None

    def _has_the_same_pipeline(self) -> bool:
        steps = attrgetter("normalizers", "pre_tokenizers", "template")
        return self._earlier is not None and steps(self._earlier) == steps(self._spec)


def _only_adds_tokens(new: Spec, old: Spec) -> bool:
    """Whether `new` is `old` with added tokens, which the side files list."""
    added = {token.content for token in new.added_tokens if not token.verbatim}
    return old.ids.items() <= new.ids.items() and new.ids.keys() - old.ids.keys() <= added


def _without_own_code(content: dict[str, Any]) -> dict[str, Any]:
    """A class in the repository may read any file, and give any ids."""
    code = content.get("auto_map")
    others = {key: value for key, value in content.items() if key != "auto_map"}
    classes = code.items() if isinstance(code, dict) else ()
    kept = {name: source for name, source in classes if name != "AutoTokenizer"}
    return others | ({"auto_map": kept} if kept else {})


def _without_lost_tokens(content: dict[str, Any], spec: Spec) -> dict[str, Any]:
    def is_special(entry: Any) -> bool:
        text = entry.get("content") if isinstance(entry, dict) else entry
        return isinstance(text, str) and text in spec.special_ids

    own_roles = {role: spec.tokens[id] for role, id in spec.role_ids.items()}
    kept: dict[str, Any] = {}
    for key, value in content.items():
        if key in LIST_KEYS and isinstance(value, dict):
            # A role in here would overrule the key of that name, which the new tokenizer writes.
            by_role = {role: own_roles.get(role, entry) for role, entry in value.items()}
            kept[key] = {role: entry for role, entry in by_role.items() if is_special(entry)}
        elif key in LIST_KEYS and isinstance(value, list):
            kept[key] = list(filter(is_special, value))
        elif is_special(value) or not (key.endswith("_token") and isinstance(value, str | dict)):
            kept[key] = value
    return kept
