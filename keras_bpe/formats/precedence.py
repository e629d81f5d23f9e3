"""Combines the added and special tokens of a folder's files. docs/formats.md gives the rules."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from keras_bpe.formats.conventions import usual_id
from keras_bpe.formats.loaded import Format, Loaded
from keras_bpe.formats.sentencepiece_model import without_dummy_prefix
from keras_bpe.formats.side_files import ROLE_KEYS, SideFile
from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Preferences, Spec


def with_side_files(
    loaded: Loaded, sides: Mapping[str, SideFile], usual_tokens: Iterable[AddedToken] = ()
) -> Loaded:
    """Returns `loaded` with what its side files add. `usual_tokens` give way to any file."""
    config, token_map = sides["tokenizer_config.json"], sides["special_tokens_map.json"]
    # A config that numbers its tokens is in the newer layout, where the map is a leftover.
    naming = [config, token_map] if config.numbered else [token_map, config]
    named = {token.content: token for file in reversed(naming) for token in file.named}

    ledger = _Ledger(_with_renamed_pieces(_with_prefix_setting(loaded, config), config))
    for token in sorted(config.numbered, key=lambda token: token.id or 0):
        ledger.number(token, config.name, overrides=True)
    for token in sides["added_tokens.json"].numbered:
        token = replace(named.get(token.content, token), id=token.id)
        ledger.number(token, sides["added_tokens.json"].name, overrides=False)
    usual = {token.content: token for token in usual_tokens}
    for file in naming:
        for token in file.named:
            bare = token == AddedToken(token.content)
            ledger.name(usual.get(token.content, token) if bare else token, file.name)
    for token in usual.values():
        ledger.name(token, "the usual names")

    combined = ledger.result()
    combined.conflicts += _prefix_conflicts(combined, config)
    roles: dict[str, Any] = {
        f"{role}_id": _choose_role(role, combined, [*naming, sides["config.json"]])
        for role in ROLE_KEYS
    }
    chat_files = [sides["chat_template.jinja"], config, sides["chat_template.json"]]
    chat_template = _choose_chat_template(combined, chat_files)
    spec = replace(combined.spec, **roles, chat_template=chat_template or loaded.spec.chat_template)
    return replace(combined, spec=replace(spec, preferences=_preferences(spec, sides)))


def _preferences(spec: Spec, sides: Mapping[str, SideFile]) -> Preferences:
    config = sides["tokenizer_config.json"]
    files = sides["generation_config.json"], sides["config.json"], config
    listed = list(spec.preferences.end_ids)
    for ids in (file.role_ids.get("end", []) for file in files):
        # A list that lacks the end token may be left over from another tokenizer.
        listed += ids if spec.end_id in ids else [id for id in ids if id in spec.added_ids]
    return Preferences(
        config.split_special_tokens or spec.preferences.split_special_tokens,
        config.padding_side or spec.preferences.padding_side,
        tuple(id for id in dict.fromkeys(listed) if id < len(spec.tokens) and spec.tokens[id]),
        spec.ids.get(config.mask_token or sides["special_tokens_map.json"].mask_token or ""),
    )


def _with_prefix_setting(loaded: Loaded, config: SideFile) -> Loaded:
    if config.add_prefix_space is False and loaded.sources["format"] == Format.SENTENCEPIECE:
        return replace(loaded, spec=without_dummy_prefix(loaded.spec))
    return loaded


def _with_renamed_pieces(loaded: Loaded, config: SideFile) -> Loaded:
    """A config may put a spare piece of SentencePiece to use, by a name such as `<|im_end|>`."""
    spec, model = loaded.spec, loaded.spec.model
    needed = {model.unknown_id, *model.fallback_ids}  # These and single characters spell all text.
    renamed = {
        token.id: token
        for token in config.numbered
        if token.id is not None
        and token.id < len(model.tokens)
        and token.content not in spec.ids
        and token.id not in needed
        and len(model.tokens[token.id]) > 1
    }
    if not renamed or loaded.sources["format"] != Format.SENTENCEPIECE:
        return loaded
    tokens = (renamed[id].content if id in renamed else old for id, old in enumerate(model.tokens))
    model = replace(model.without_merges_into(renamed), tokens=tuple(tokens))
    added = (*(token for token in spec.added_tokens if token.id not in renamed), *renamed.values())
    return replace(loaded, spec=replace(spec, model=model, added_tokens=added))


class _Ledger:
    """Collects changes to the added tokens, and remembers which file said what."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._spec = loaded.spec
        self._tokens = {token.content: token for token in self._spec.added_tokens}
        self._changes: dict[str, AddedToken] = {}
        self._new_owners: dict[int, str] = {}
        self._files: dict[str, str] = {}
        self._conflicts: list[str] = []

    def number(self, token: AddedToken, file: str, overrides: bool) -> None:
        """Takes in a token that comes with an id. No id that is in use moves."""
        assert token.id is not None
        known = self._tokens.get(token.content)
        id = known.id if known else self._spec.model.ids.get(token.content)
        if id is not None and id != token.id:
            first = self._file_of(token.content)
            self._conflict(f"{token.content!r} has id", id, first, token.id, file)
        elif id is None and (owner := self._owner(token.id)):
            first = self._file_of(owner)
            self._conflict(f"Id {token.id} is", repr(owner), first, repr(token.content), file)
            return
        if not known:
            self._put(replace(token, id=token.id if id is None else id), file)
        elif overrides and (flags := self._differences(token, known)):
            ours, theirs = (
                ", ".join(f"{flag}={getattr(version, flag)}" for flag in flags)
                for version in (token, known)
            )
            self._conflict(
                f"{token.content!r} has", ours, file, theirs, self._file_of(known.content)
            )
            self._put(replace(token, id=id), file)

    def name(self, token: AddedToken, file: str) -> None:
        """Takes in a token that is named as special. One that is added already keeps its flags."""
        known = self._tokens.get(token.content)
        if not (known and known.special):
            self._put(replace(known or token, special=True), file)

    def result(self) -> Loaded:
        spec, sources = self._spec, dict(self._loaded.sources)
        if self._changes:
            # Tokens without an id come last, so that they take none that another asks for.
            spec = spec.with_added_tokens(
                sorted(self._changes.values(), key=lambda t: t.id is None)
            )
        if files := dict.fromkeys(map(self._file_of, self._tokens)):
            sources["added tokens"] = ", ".join(files)
        return Loaded(spec, sources, self._loaded.conflicts + self._conflicts)

    def _put(self, token: AddedToken, file: str) -> None:
        self._tokens[token.content] = self._changes[token.content] = token
        self._files[token.content] = file
        if token.id is not None:
            self._new_owners[token.id] = token.content

    def _owner(self, id: int) -> str | None:
        tokens = self._spec.tokens
        return self._new_owners.get(id) or (tokens[id] if 0 <= id < len(tokens) else None)

    def _file_of(self, content: str) -> str:
        return self._files.get(content, self._loaded.sources["vocabulary"])

    def _differences(self, token: AddedToken, other: AddedToken) -> list[str]:
        flags = ["special", "lstrip", "rstrip", "single_word"]
        flags += ["normalized"] if self._spec.normalizers else []
        return [flag for flag in flags if getattr(token, flag) != getattr(other, flag)]

    def _conflict(self, subject: str, kept: object, file: str, lost: object, other: str) -> None:
        self._conflicts.append(disagreement(subject, kept, file, lost, other))


def disagreement(subject: str, kept: object, file: str, lost: object, other_file: str) -> str:
    return f"{subject} {kept} in {file}, but {lost} in {other_file}. Following {file}."


def _prefix_conflicts(loaded: Loaded, config: SideFile) -> list[str]:
    prefixed = steps.PrefixSpace() in loaded.spec.pre_tokenizers
    if not loaded.spec.model.byte_level or config.add_prefix_space in (None, prefixed):
        return []
    file = loaded.sources["vocabulary"]
    return [disagreement("add_prefix_space is", prefixed, file, not prefixed, config.name)]


def _choose_chat_template(loaded: Loaded, files: list[SideFile]) -> str | None:
    claims = [(file.name, file.chat_template) for file in files if file.chat_template]
    if not claims:
        return None
    (winner, template), *others = claims
    loaded.sources["chat template"] = winner
    loaded.conflicts += [
        f"{winner} and {other} hold different chat templates. Following {winner}."
        for other, text in others
        if text.splitlines() != template.splitlines()
    ]
    return template


def _choose_role(role: str, loaded: Loaded, files: list[SideFile]) -> int | None:
    """Returns the id of the token that has `role`, and notes its source and conflicts."""
    spec = loaded.spec
    claims: list[tuple[str, list[int]]] = []
    for file in files:
        listed = file.role_ids.get(role, [])
        if ids := [id for id in listed if id < len(spec.tokens) and spec.tokens[id]]:
            claims.append((file.name, ids))
        elif listed:
            loaded.conflicts.append(
                f"The {role} token has id {listed[0]} in {file.name}, but "
                f"{loaded.sources['vocabulary']} has no such id. Ignoring {file.name}."
            )
        elif role in file.roles:
            text = file.roles[role]
            claims.append((file.name, [spec.special_ids[text]] if text else []))
    if not claims:
        return _unclaimed_role(role, loaded)
    (winner, ids), *others = claims
    if not ids:
        return None
    loaded.sources[f"{role} token"] = winner
    for other, other_ids in others:
        if other_ids and ids[0] not in other_ids:
            kept, lost = _label(spec, ids[0]), _label(spec, other_ids[0])
            loaded.conflicts.append(disagreement(f"The {role} token is", kept, winner, lost, other))
    return ids[0]


def _unclaimed_role(role: str, loaded: Loaded) -> int | None:
    own_id = getattr(loaded.spec, f"{role}_id")
    id = usual_id(loaded.spec, role) if own_id is None else own_id
    if id is not None:
        source = "the usual names" if own_id is None else loaded.sources["vocabulary"]
        loaded.sources[f"{role} token"] = source
    return id


def _label(spec: Spec, id: int) -> str:
    return f"{spec.tokens[id]!r} ({id})"
