"""Keeps account of the added tokens, while the files of a folder add to them."""

from dataclasses import replace

from keras_bpe.formats.loaded import Loaded, disagreement
from keras_bpe.spec.description import AddedToken


class Ledger:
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
            if overrides or first != "tokenizer.json":
                raise ValueError(
                    f"Id {token.id} is {owner!r} in {first}, but {token.content!r} in {file}. "
                    "Make the two agree, or give the second token a new id."
                )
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

    def name(self, token: AddedToken, file: str, overrides: bool) -> None:
        """Takes in a token that is named as special.

        One that came with an id keeps its flags, unless the name `overrides` them. Any other has
        those of its last name.
        """
        known = self._tokens.get(token.content)
        if known and known.id is not None:
            token = replace(token, id=known.id) if overrides else replace(known, special=True)
        if token != known:
            self._put(token, file)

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
