"""The tokenizer itself, which the layers, the pipelines and the command are built around."""

import datetime
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, Unpack, get_args, overload

import numpy as np

from keras_bpe.chat.encoder import Chats
from keras_bpe.chat.options import ChatOptions
from keras_bpe.chat.shortening import misfit
from keras_bpe.core import budget, migration, rows
from keras_bpe.core.encodings import Encodings
from keras_bpe.core.explanation import Explanation
from keras_bpe.core.ids import NotARow, id_row, id_rows
from keras_bpe.core.options import (
    OPTIONS,
    SETTINGS,
    AllowedSpecial,
    Options,
    PretrainedOptions,
    Settings,
    changed_spec,
    checked_settings,
    checked_stride,
    has_prefix_space,
    preferred,
)
from keras_bpe.core.setup import Setup
from keras_bpe.core.vocabulary import VocabularyMethods, setup_of
from keras_bpe.documents.text import text_list, word_lists
from keras_bpe.engines.choice import Engines, available_here
from keras_bpe.engines.interface import SpanUnit
from keras_bpe.formats.loading import LoadOptions, load
from keras_bpe.formats.saving import save_folder
from keras_bpe.formats.side_files import ROW_OPTIONS
from keras_bpe.formats.stored import from_config, to_config
from keras_bpe.formats.vocabulary_and_merges import from_vocabulary
from keras_bpe.plumbing.addresses import PathLike
from keras_bpe.spec import checks
from keras_bpe.spec.description import Spec, Template
from keras_bpe.spec.ragged import Ragged
from keras_bpe.spec.rows import one_row
from keras_bpe.spec.streaming import Stream, StreamRules

if TYPE_CHECKING:
    from keras_bpe.chat.replies.reader import ReplyReader

Text = str | bytes
_TEXT_TYPES = (str, bytes)  # `isinstance` is quicker with a tuple.
Vocabulary = Mapping[str, int] | PathLike
Merges = Sequence[str | Sequence[str]] | PathLike


class Tokenizer(Settings, VocabularyMethods):
    """Turns text into the ids of a BPE model and back, without Keras or TensorFlow.

    It is immutable, so threads can share it. It survives pickle, and on the kernel fork. The
    constructor makes a tokenizer with GPT-2's pipeline. For a model's own, see `from_pretrained`.

    Args:
        vocabulary: A dict from token to id, or the path of a vocab.json.
        merges: The merges in rank order, as `"a b"` or `("a", "b")`, or the path of a merges.txt.
        sequence_length: Truncates each row to this length. Padding fills rows up to it.
        add_prefix_space: Puts a space before text that starts without one.
        unsplittable_tokens: Tokens of the vocabulary to treat as special. A text may spell them
            even if they are chat markers.
        allowed_special: The special tokens and chat markers that are recognised in text: `"all"`,
            `"none"` or a collection. The default, `"auto"`, recognises special tokens, and refuses
            a text that spells a marker of the chat template.
        start_token: Replaces the start token that the model's files name.
        end_token: Likewise for the end token.
        pad_token: Likewise for the pad token.
        pad_with_end_token: Where there is no pad token, pads with the end token, as by default.
            Otherwise padding is id 0.
        add_start_token: Starts each row with the start token.
        add_end_token: Ends each row with the end token.
        add_special_tokens: Applies the model's template, such as `<s> text </s>`, as by default.
        truncation: Which text of a pair loses tokens: `"longest_first"` (the default),
            `"only_first"` or `"only_second"`.
        truncation_side: Where a text loses tokens: `"right"` or `"left"`. By default, the model's.
        padding: With `"longest"`, rows are padded only as far as the batch needs.
        pad_to_multiple_of: Rounds the longest row's width up to a multiple of this, so that a
            compiled step sees few widths. It must divide `sequence_length`.
        padding_side: Where padding goes: `"right"` or `"left"`. By default, the model's.
        return_padding_mask: Makes a layer return `(ids, mask)`. The mask is false on padding.
        document_codec: How `pack` cuts files into documents: a `DocumentCodec` or its mode.
        chat_template: Jinja source, which replaces the model's.
        engine: `"auto"` (the default) takes the quickest one that is here. `"native"` insists on
            the C++ kernel, and `"graph"` on TensorFlow's stock ops.

    Example:

    >>> vocabulary = {"a": 0, "b": 1, "ab": 2, "<end>": 3}
    >>> tokenizer = Tokenizer(vocabulary, ["a b"], unsplittable_tokens=["<end>"])
    >>> tokenizer.encode("abba<end>")
    [2, 1, 0, 3]
    >>> tokenizer.decode([2, 1, 0, 3])
    'abba<end>'
    """

    def __init__(
        self,
        vocabulary: "Vocabulary | Spec | Tokenizer",
        merges: Merges | None = None,
        **options: Unpack[Options],
    ) -> None:
        checks.known_options(options, OPTIONS)
        base = setup_of(vocabulary) if isinstance(vocabulary, Tokenizer) else None
        given = checked_settings(options)
        spec = changed_spec(_spec_of(vocabulary, merges), {**options, **given})
        settings = replace(base.settings if base else preferred(spec), **given)
        setup = Setup(spec, base.engines if base and spec is base.spec else Engines(spec), settings)
        roles = {f"{role}_id": id for role, id in spec.preferences.other_roles.items()}
        vars(self).update(vars(settings), **roles, _setup=setup)
        # What is wrong should fail here, and not in the first call.
        _ = setup.allowed_mask(), setup.layout
        Engines.check(self.engine)

    @classmethod
    def from_pretrained(cls, source: PathLike, **options: Unpack[PretrainedOptions]) -> Self:
        """Loads a model's tokenizer. Warns where its files contradict each other.

        Args:
            source: A name on huggingface.co, a folder or a file, in any supported format.
            subfolder: Where in the repository or folder the tokenizer is.
            revision: The hub branch, tag or commit.
            token: The hub's access token, if not the one that `hf auth login` stored.
            cache_dir: Where to keep the hub's files.
            encoding: For a tiktoken rank file, the name of a known encoding. Or else:
            pattern: Its split pattern, as a family's name or a regex. It also gives the split of a
                vocabulary with its merges, a GGUF file or a keras-hub preset.
            special_tokens: Its special tokens, with their ids or in order.
            **options: The constructor's.
        """
        spec, others = load_spec(source, options)
        return cls(spec, **others)

    def save_pretrained(self, folder: PathLike) -> None:
        """Writes Hugging Face's files, with every setting that those can hold.

        In a model's own folder, the ids in its configs follow their tokens, and the files of an
        earlier vocabulary go. So save the model first, and its tokenizer last.
        """
        preferences = replace(
            self._spec.preferences,
            split_special_tokens=self.allowed_special in ("none", ()),
            allowed_special=() if isinstance(self.allowed_special, str) else self.allowed_special,
            padding_side=self.padding_side,
            truncation_side=self.truncation_side,
        )
        template = Template(self._setup.slots(pair=False), self._setup.slots(pair=True))
        spec = replace(
            self._spec, template=template, pad_id=self._setup.pad_id, preferences=preferences
        )
        usual, own = Settings(), vars(self._setup.settings)
        changed = {name: own[name] for name in ROW_OPTIONS if own[name] != getattr(usual, name)}
        save_folder(spec, folder, changed)

    def replace(self, **options: Unpack[Options]) -> Self:
        """Returns a tokenizer with these options changed. It shares this one's tables if it can."""
        return type(self)(self, **options)

    def with_special_tokens(self, tokens: Iterable[str] = (), **options: Unpack[Options]) -> Self:
        """As `replace`, and adds these special tokens. Those that are new get the next ids.

        To give one a role: `with_special_tokens(["<pad>"], pad_token="<pad>")`.
        """
        tokens = checks.token_list("tokens", tokens)
        checks.single_tokens(token for token in tokens if token not in self._spec.ids)
        return self._with_spec(self._spec.with_specials(tokens), **options)

    def encode(
        self,
        text: Text,
        allowed_special: AllowedSpecial | None = None,
        *,
        text_pair: Text | None = None,
    ) -> list[int]:
        """Returns the ids of one text, with the template and truncation, but without padding.

        Args:
            text: `str`, or `bytes` that need not be valid UTF-8.
            allowed_special: Replaces the tokenizer's setting for this call.
            text_pair: A second text for the same row.
        """
        if not isinstance(text, _TEXT_TYPES):
            raise _not_one_text("encode", text, " For several, use encode_batch.")
        if text_pair is not None:
            pair = self.encode_batch([text], [text_pair], allowed_special=allowed_special)
            return pair.token_ids.tolist()
        setup = self._setup
        calls = (
            setup.usual_calls if allowed_special is None else setup.single_calls(allowed_special)
        )
        if (ids := calls.ids(text)) is None:
            whole = setup.direct.encode([text], setup.allowed_mask(allowed_special)).ids.tolist()
            raise setup.markers.error(text, whole)
        return ids if setup.layout.is_text_alone else one_row(setup.layout, ids)

    def encode_batch(
        self,
        texts: Iterable[Text],
        text_pair: Iterable[Text] | None = None,
        spans: SpanUnit | None = None,
        stride: int | None = None,
        is_split_into_words: bool = False,
        *,
        threads: int | None = None,
        allowed_special: AllowedSpecial | None = None,
    ) -> Encodings:
        """Returns a row for each text, with the template and truncation.

        Args:
            texts: A list or other iterable, or a NumPy, pandas or Arrow column.
            text_pair: A second text for each row.
            spans: Also finds where each token lies in its text, in `"bytes"` or `"characters"`.
                A token that holds part of a character spans all of it.
            stride: Gives further rows for what `sequence_length` would cut off. Each repeats this
                many tokens of the one before.
            is_split_into_words: Each text is a list of words. Spans then lie within their word.
            threads: The most threads to use. By default, one for each core.
            allowed_special: Replaces the tokenizer's setting for this call.
        """
        if spans is not None:
            checks.one_of("spans", spans, get_args(SpanUnit))
        if threads is not None:
            threads = checks.integer("threads", threads, 1)
        if isinstance(text_pair, Text) and not isinstance(texts, Text):
            raise TypeError(
                "text_pair has one text for each of the texts. For allowed_special, use the "
                f"keyword. Received: {text_pair!r:.60}"
            )
        stride = checked_stride(stride, self.sequence_length)
        as_rows = word_lists if is_split_into_words else text_list
        sides: Any = [as_rows(texts)] if text_pair is None else [as_rows(texts), as_rows(text_pair)]
        if len(sides[0]) != len(sides[-1]):
            raise ValueError(
                f"text_pair must have one text for each of the {len(sides[0]):,} texts. "
                f"It has {len(sides[1]):,}."
            )
        if is_split_into_words:
            sides = list(map(Ragged.from_lists, sides))
        made = rows.of_texts(self._setup, sides, allowed_special, spans, stride, threads)
        return rows.as_encodings(made)

    def encode_chat(
        self,
        conversations: Iterable[Any],
        tools: Sequence[Mapping[str, Any]] | None = None,
        add_generation_prompt: bool = False,
        trusted_roles: Iterable[str] | None = None,
        template_variables: Mapping[str, Any] | None = None,
        *,
        continue_final_message: bool = False,
        date: datetime.date | str | None = None,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> Encodings:
        """Returns a row for each conversation, by the model's template, with an `assistant_mask`.

        No control token can come from the conversations or the tools. A conversation is bad if the
        template does not write all of it. One over `sequence_length` loses its oldest exchanges.

        Args:
            conversations: Each a list of messages, or a record with `"messages"` and perhaps
                `"tools"`, in OpenAI's, ShareGPT's or Alpaca's shape. One alone gives one row.
            tools: JSON schemas, for the conversations that have none of their own.
            add_generation_prompt: Ends each row with the opening of the assistant's turn.
            trusted_roles: In the content of these roles, a control token that is spelled is one,
                and elsewhere it is text. By default, a reply that spells one is an error, but for
                a whole `<think>` block at its start, which is its reasoning.
            template_variables: JSON values for the template, such as `{"enable_thinking": False}`.
            continue_final_message: Ends each row within its last reply, for the model to go on.
            date: What the template writes as today's date.
            on_error: With `"skip"`, a bad conversation gets no row, and is listed in `skipped`.
        """
        options = ChatOptions.of(
            tools=tools,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
            trusted_roles=trusted_roles,
            template_variables=template_variables,
            date=date,
            on_error=on_error,
        )
        chats = Chats(conversations, options, self._spec, self.engine, self.sequence_length)
        if length := self.sequence_length:
            chats.shorten(length)
            for row in chats.longer_than(length):
                chats.reject(row, "too long", f"It {misfit(length)}")
        return rows.of_chats(self._setup.layout, chats)

    def parse_reply(
        self,
        ids: Iterable[int],
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        template_variables: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Returns the message that a model generated, in the shape that `encode_chat` takes.

        It has `role`, `content`, `reasoning_content`, `tool_calls`, whose arguments are dicts, and
        `finish_reason`: `"stop"`, `"tool_calls"`, `"length"` if the reply was cut off, or
        `"malformed"` if a call cannot be read. A marker that the model spelled out is text.

        Args:
            ids: What the model generated after the prompt. They are read up to its stop token.
            tools: Those of the prompt. Some models write `7` and `"7"` alike, and need them.
            template_variables: Those of the prompt.
        """
        reader = self.reply_reader(tools, template_variables=template_variables)
        reader.push(ids)
        return reader.finish()

    def reply_reader(
        self,
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        template_variables: Mapping[str, Any] | None = None,
    ) -> "ReplyReader":
        """Returns a new reader, which does `parse_reply`'s work while the model generates.

        Its `push(ids)` returns the `content`, `reasoning_content` and `tool_calls` that are new and
        sure. Its `finish()` returns the whole message.
        """
        from keras_bpe.chat.replies.derivation import reader_for  # Few programs need it.

        options = ChatOptions.of(tools=tools, template_variables=template_variables)
        return reader_for(self._spec, self.engine, options)

    def extend_chat(
        self,
        ids: Iterable[int],
        messages: Iterable[Mapping[str, Any]] | Mapping[str, Any],
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        template_variables: Mapping[str, Any] | None = None,
        date: datetime.date | str | None = None,
    ) -> list[int]:
        """Returns the next prompt: exactly `ids`, then `messages` and the generation prompt.

        Args:
            ids: A prompt and the reply that the model generated, which ends in one stop token.
            messages: What is new, such as the tools' results. They cannot give a control token.
            tools: Those of the prompt. Likewise for `template_variables` and `date`.
        """
        from keras_bpe.chat.extending import extension

        options = ChatOptions.of(
            tools=tools,
            add_generation_prompt=True,
            trusted_roles=(),
            template_variables=template_variables,
            date=date,
        )
        prompt = ids.copy() if type(ids) is list else checks.id_list(ids)
        prompt[-2:] = checks.id_list(prompt[-2:])  # To check all would double a turn's time.
        prompt += extension(prompt, messages, options, self._spec, self.engine)
        if self.sequence_length and len(prompt) > self.sequence_length:
            raise ValueError(
                f"The prompt would have {len(prompt):,} tokens, over sequence_length="
                f"{self.sequence_length}. encode_chat leaves out the oldest exchanges."
            )
        return prompt

    def decode(self, ids: Iterable[int] | int, skip_special_tokens: bool = False) -> str:
        """Returns the text of one row. Invalid bytes become U+FFFD, and unknown ids are dropped.

        `skip_special_tokens` leaves out the special tokens, and the start, end and pad token.
        """
        return self._decode(ids, skip_special_tokens, True)

    def decode_bytes(self, ids: Iterable[int] | int, skip_special_tokens: bool = False) -> bytes:
        """As `decode`, but returns the bytes as they are, and rejects an unknown id."""
        return self._decode(ids, skip_special_tokens, False)

    def decode_batch(
        self, rows: Encodings | Iterable[Iterable[int]], skip_special_tokens: bool = False
    ) -> list[str]:
        """As `decode`, for each row of lists, of an array or of `Encodings`."""
        texts = []
        for number, row in enumerate(id_rows(rows)):
            try:
                texts.append(self._decode(row, skip_special_tokens, True))
            except NotARow:
                raise TypeError(f"Row {number} must be integers. Received: {row!r:.80}") from None
        return texts

    def stream(
        self,
        *,
        skip_special_tokens: bool = False,
        errors: Literal["replace", "keep"] = "replace",
        continues_text: bool = False,
        stop: str | Iterable[str] | None = None,
    ) -> Stream:
        """Returns a new stream: `push` ids into it as a model generates them, then `finish` it.

        Args:
            skip_special_tokens: As in `decode`.
            errors: With `"replace"` the pieces, joined, equal `decode`. With `"keep"` they equal
                `decode_bytes`.
            continues_text: The ids follow a prompt, so the first one keeps its leading space.
            stop: Strings at which the text ends. No part of one comes out, and `stopped` tells.
        """
        return Stream(StreamRules.of(self._spec, skip_special_tokens, errors, continues_text, stop))

    @overload
    def count(self, texts: Text, allowed_special: AllowedSpecial | None = None) -> int: ...  # type: ignore[overload-overlap]

    @overload
    def count(
        self, texts: Iterable[Text], allowed_special: AllowedSpecial | None = None
    ) -> np.ndarray: ...

    def count(self, texts: Any, allowed_special: AllowedSpecial | None = None) -> Any:
        """Returns how many ids one text gives, or an array of that for each of several.

        The template's tokens count, and `sequence_length` does not cut.
        """
        setup = self._setup
        added = len(setup.layout.fixed_ids)
        if not isinstance(texts, _TEXT_TYPES):
            tokens = setup.direct.encode(text_list(texts), setup.allowed_mask(allowed_special))
            return np.diff(tokens.row_splits) + added
        calls = (
            setup.usual_calls if allowed_special is None else setup.single_calls(allowed_special)
        )
        return calls.count(texts) + added

    def truncate(
        self,
        texts: Text | Iterable[Text],
        max_tokens: int | Iterable[int],
        allowed_special: AllowedSpecial | None = None,
    ) -> Any:
        """Returns the start of one text, or a list of that for each of several.

        A text is cut between characters, so that its `count` is at most `max_tokens`. That is one
        integer, or one for each text.
        """
        setup, added = self._setup, len(self._setup.layout.fixed_ids)
        if isinstance(texts, _TEXT_TYPES) and type(max_tokens) is int and max_tokens >= added:
            calls = setup.single_calls(allowed_special)
            if (short := budget.truncate_short(calls, texts, max_tokens - added)) is not None:
                return short
            if calls.count(texts) + added <= max_tokens:
                return texts
        listed = text_list(texts)
        rooms = budget.rooms(max_tokens, len(listed), added)
        cut = budget.truncate(setup.direct, listed, rooms, setup.allowed_mask(allowed_special))
        return cut[0] if isinstance(texts, Text) else cut

    def explain(self, text: Text, allowed_special: AllowedSpecial | None = None) -> Explanation:
        """Returns a printable table of one text's pieces, placeholders, tokens and ids."""
        if not isinstance(text, Text):
            raise _not_one_text("explain", text)
        (pieces,) = self._setup.direct.pieces([text], self._setup.allowed_mask(allowed_special))
        return Explanation.of(pieces, self._setup.engines.tables)

    @property
    def add_prefix_space(self) -> bool:
        return has_prefix_space(self._spec)

    @property
    def active_engine(self) -> str:
        """The engine that runs this tokenizer's methods: `"native"`, `"graph"` or `"plain"`."""
        return self._setup.direct.name

    def get_config(self) -> dict[str, Any]:
        """The whole tokenizer as JSON values."""
        allowed = self.allowed_special
        return vars(self._setup.settings) | {
            "allowed_special": allowed if isinstance(allowed, str) else list(allowed),
            "unsplittable_tokens": list(self.unsplittable_tokens),
            "add_prefix_space": self.add_prefix_space,
            "document_codec": self.document_codec and self.document_codec.mode,
            "vocabulary": to_config(self._spec),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        options = {**config, "engine": available_here(config.get("engine", "auto"))}
        spec = from_config(stored := options.pop("vocabulary"))
        return cls(spec, **migration.options(options, stored["version"], spec))

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        return type(self).from_config, (self.get_config(),)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Tokenizer is immutable. Use tokenizer.replace({name}=...).")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("A Tokenizer is immutable.")

    def __repr__(self) -> str:
        usual = preferred(self._spec)
        changed = [name for name in SETTINGS if getattr(self, name) != getattr(usual, name)]
        options = "".join(f", {name}={getattr(self, name)!r}" for name in changed)
        return f"<Tokenizer of {self.vocabulary_size():,} ids{options}>"

    def _with_spec(self, spec: Spec, **options: Any) -> Self:
        if spec is self._spec:
            return self.replace(**options)
        return type(self)(spec, **vars(self._setup.settings) | options)

    def _decode(self, ids: Any, skips_special: bool, replaces: bool) -> Any:
        row = id_row(ids)
        if type(skips_special) is not bool:
            skips_special = checks.flag("skip_special_tokens", skips_special)
        try:
            return self._setup.direct.decode(row, skips_special, replaces)
        except TypeError:
            raise NotARow(ids) from None


def load_spec(source: PathLike, options: Mapping[str, Any]) -> tuple[Spec, dict[str, Any]]:
    """For a `from_pretrained`, whose caller gets the warnings. Returns the other options too."""
    loading: Any = {name: options[name] for name in LoadOptions.__annotations__ if name in options}
    loaded = load(source, **loading)
    for conflict in loaded.conflicts:
        warnings.warn(conflict, stacklevel=3)
    others = {name: value for name, value in options.items() if name not in loading}
    return loaded.spec, loaded.row_options | others


def core_of(tokenizer: Any) -> Tokenizer:
    """A `Tokenizer` itself, or that of a `BytePairTokenizer`."""
    if not isinstance(tokenizer, VocabularyMethods):
        raise TypeError(
            "Expected a Tokenizer or a BytePairTokenizer, such as Tokenizer.from_pretrained(name). "
            f"Received: {tokenizer!r:.80}"
        )
    return getattr(tokenizer, "core", tokenizer)  # type: ignore[arg-type]


def _spec_of(vocabulary: "Vocabulary | Spec | Tokenizer", merges: Merges | None) -> Spec:
    if isinstance(vocabulary, Spec | Tokenizer):
        if merges is not None:
            raise ValueError("A Tokenizer has its merges already. Pass options by keyword.")
        return vocabulary if isinstance(vocabulary, Spec) else setup_of(vocabulary).spec
    if merges is None:
        raise ValueError(
            "The constructor needs a vocabulary and its merges. For a model's name, folder or "
            "single file, use from_pretrained."
        )
    return from_vocabulary(vocabulary, merges)


def _not_one_text(method: str, value: object, advice: str = "") -> TypeError:
    return TypeError(f"{method} takes one str or bytes.{advice} Received: {value!r:.80}")
