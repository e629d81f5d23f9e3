"""What a tokenizer tells about its tokens, and how it gets other ones."""

from collections.abc import Iterable
from typing import Self, TypeVar

from keras_bpe.core.setup import Setup
from keras_bpe.core.words import with_words
from keras_bpe.formats.conventions import turn_end_ids, usual_id
from keras_bpe.spec import checks
from keras_bpe.spec.description import Spec


class VocabularyMethods:
    """Shared by `Tokenizer` and its layer."""

    _setup: Setup

    @property
    def _spec(self) -> Spec:
        return self._setup.spec

    def _with_spec(self, spec: Spec) -> Self:
        raise NotImplementedError

    def with_tokens(self, tokens: Iterable[str]) -> Self:
        """Returns a tokenizer in which each of these words is one ordinary token. No id moves.

        New words get the next ids. They match wherever they stand, within longer words too.
        """
        return self._with_spec(with_words(self._setup.engines, checks.token_list("tokens", tokens)))

    def vocabulary_size(self) -> int:
        """One more than the largest id: the size that an `Embedding` needs."""
        return len(self._spec.tokens)

    def get_vocabulary(self) -> list[str]:
        """The tokens by id, as the model's files spell them. An unused id has `""`."""
        return list(self._spec.tokens)

    def token_bytes(self) -> list[bytes]:
        """The bytes that each id stands for within a text, for grammars and logprobs.

        A special token has its spelling, and an unused id has `b""`.
        """
        tables = self._setup.engines.tables
        pairs = zip(tables.decoded.to_bytes(), self._spec.tokens, strict=True)
        return [data if token else b"" for data, token in pairs]

    def token_to_id(self, token: str) -> int:
        if token not in self._spec.ids:
            raise KeyError(f"{token!r} is not in the vocabulary. See get_vocabulary().")
        return self._spec.ids[token]

    def id_to_token(self, id: int) -> str:
        if not (0 <= id < self.vocabulary_size() and self._spec.tokens[id]):
            raise ValueError(f"No token has the id {id}. Ids are below {self.vocabulary_size()}.")
        return self._spec.tokens[id]

    @property
    def special_tokens(self) -> list[str]:
        return list(self._spec.special_ids)

    @property
    def special_token_ids(self) -> list[int]:
        return list(self._spec.special_ids.values())

    @property
    def start_token_id(self) -> int | None:
        return self._spec.start_id

    @property
    def end_token_id(self) -> int | None:
        return self._spec.end_id

    @property
    def end_token_ids(self) -> list[int]:
        """The ids at which to stop generating: those that the files name, and the ends of turns."""
        spec = self._spec
        ids = dict.fromkeys([spec.end_id, *spec.preferences.end_ids, *turn_end_ids(spec)])
        return [id for id in ids if id is not None]

    @property
    def pad_token_id(self) -> int:
        """The id that padding uses: the pad token's, or else the end token's, or else 0."""
        return self._setup.pad_id or 0

    @property
    def start_token(self) -> str | None:
        return self._token_of(self._spec.start_id)

    @property
    def end_token(self) -> str | None:
        return self._token_of(self._spec.end_id)

    @property
    def pad_token(self) -> str | None:
        return self._token_of(self._setup.pad_id)

    @property
    def chat_template(self) -> str | None:
        return self._spec.chat_template

    @property
    def mask_token_id(self) -> int | None:
        """The one that the model's files name, or else that of a special `<mask>` or `[MASK]`."""
        return self._spec.role_ids.get("mask_token", usual_id(self._spec, "mask"))

    @property
    def unknown_token_id(self) -> int | None:
        return self._spec.unknown_id

    def _token_of(self, id: int | None) -> str | None:
        return None if id is None else self._spec.tokens[id]


def setup_of(tokenizer: VocabularyMethods) -> Setup:
    """How the rest of the package looks inside a `Tokenizer` or its layer."""
    return tokenizer._setup  # noqa: SLF001


Either = TypeVar("Either", bound=VocabularyMethods)


def with_spec(tokenizer: Either, spec: Spec) -> Either:
    """A `Tokenizer` or a layer like this one, with its options, and another vocabulary."""
    return tokenizer._with_spec(spec)  # noqa: SLF001
