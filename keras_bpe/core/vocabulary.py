"""What a tokenizer tells about its tokens."""

from keras_bpe.spec.description import Spec


class VocabularyMethods:
    """Shared by `Tokenizer` and its layer."""

    spec: Spec

    def vocabulary_size(self) -> int:
        """One more than the largest id: the size that an `Embedding` needs."""
        return len(self.spec.tokens)

    def get_vocabulary(self) -> list[str]:
        """The tokens by id, as the model's files spell them. An unused id has `""`."""
        return list(self.spec.tokens)

    def token_to_id(self, token: str) -> int:
        if token not in self.spec.ids:
            raise KeyError(f"{token!r} is not in the vocabulary. See get_vocabulary().")
        return self.spec.ids[token]

    def id_to_token(self, id: int) -> str:
        if not (0 <= id < self.vocabulary_size() and self.spec.tokens[id]):
            raise ValueError(f"No token has the id {id}. Ids are below {self.vocabulary_size()}.")
        return self.spec.tokens[id]

    @property
    def special_tokens(self) -> list[str]:
        return list(self.spec.special_ids)

    @property
    def special_token_ids(self) -> list[int]:
        return list(self.spec.special_ids.values())

    @property
    def start_token_id(self) -> int | None:
        return self.spec.start_id

    @property
    def end_token_id(self) -> int | None:
        return self.spec.end_id

    @property
    def pad_token_id(self) -> int:
        """The id that padding uses: 0 where the model has no pad token."""
        return self.spec.pad_id or 0

    @property
    def unknown_token_id(self) -> int | None:
        return self.spec.unknown_id
