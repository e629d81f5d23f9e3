"""The layer that turns conversations into ids."""

import datetime
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import keras

from keras_bpe.chat.declarative.derivation import derive
from keras_bpe.chat.declarative.form import ChatTemplate
from keras_bpe.chat.declarative.marker_finder import MarkerFinder
from keras_bpe.chat.options import checked_variables
from keras_bpe.core import migration
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.layers import callers
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.layers.configurable import with_core
from keras_bpe.layers.shell import Shell, freeze
from keras_bpe.spec import checks
from keras_bpe.spec.layout import MAX_SEQUENCE_LENGTH, Layout


@keras.saving.register_keras_serializable(package="keras_bpe")
class ChatEncoder(Shell):
    """Turns conversations into the ids of a chat model, inside the TensorFlow graph.

    The template's markers are placed by position. Roles and contents are plain text, and never
    give the id of a special token or of a marker.

    The input is a list of `{"role", "content"}` dicts, a list of such lists, or a dict of two
    string tensors, ragged or padded with `""`. The output is a dict of `token_ids` (int32) and
    `assistant_mask` (bool): ragged, or with `sequence_length` dense and with a `padding_mask`.

    Args:
        tokenizer: The model's tokenizer. Its pad token and its options for padding apply.
        template: Replaces the model's chat template: the declarative form as a dict, or Jinja.
        sequence_length: Pads rows to this length, and makes longer conversations lose their
            oldest exchanges. The default is the tokenizer's.
        add_generation_prompt: Ends each row with the opening of the assistant's turn.
        template_variables: JSON values for a Jinja template, such as `{"enable_thinking": False}`.
        date: What a template writes as today's date. By default, that of each call.
        trusted_roles: By default, a reply that spells a control token is an error. With `()` it is
            text.
        cut_text: Where the last exchange alone is too long, it loses text from its start. By
            default that is an error.

    Attributes:
        tokenizer: The tokenizer as a layer.
        core: Its `Tokenizer`.

    Example:

    >>> vocabulary = {"a": 0, "b": 1, "ab": 2, "<user>": 3, "<end>": 4}
    >>> tokenizer = BytePairTokenizer(vocabulary, ["a b"], unsplittable_tokens=["<user>", "<end>"])
    >>> chat = ChatEncoder(tokenizer, {"turns": {"user": "<user>{content}<end>"}})
    >>> chat([{"role": "user", "content": "abb"}])["token_ids"].numpy().tolist()
    [3, 2, 1, 4]
    """

    def __init__(
        self,
        tokenizer: Tokenizer | BytePairTokenizer,
        template: Mapping[str, Any] | str | None = None,
        *,
        sequence_length: int | None = None,
        add_generation_prompt: bool = False,
        template_variables: Mapping[str, Any] | None = None,
        date: datetime.date | str | None = None,
        trusted_roles: Sequence[str] | None = None,
        cut_text: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False  # XLA has no string ops.
        core = core_of(tokenizer)
        length = core.sequence_length
        if sequence_length is not None:
            length = checks.integer("sequence_length", sequence_length, 1, MAX_SEQUENCE_LENGTH)
        self.add_generation_prompt = checks.flag("add_generation_prompt", add_generation_prompt)
        if trusted_roles is not None and checks.token_list("trusted_roles", trusted_roles):
            raise ValueError(
                "In a graph no role is trusted: trusted_roles is None or (). For control tokens "
                "within contents, use Tokenizer.encode_chat."
            )
        self._keeps_markers = trusted_roles is not None
        self._cuts_text = checks.flag("cut_text", cut_text)
        self._layout = Layout(
            length=length,
            pad_id=core.pad_token_id,
            padding_side=core.padding_side,
            padding=core.padding,
            pad_to_multiple_of=core.pad_to_multiple_of,
        )
        self._template = _declarative(core, template, template_variables, date)
        self._take(_with_markers_of(self._template, core))
        layer = BytePairTokenizer(core) if isinstance(tokenizer, Tokenizer) else tokenizer
        self.tokenizer = with_core(layer, self.core)
        freeze(self.tokenizer, "belongs to a ChatEncoder")

    @property
    def sequence_length(self) -> int | None:
        return self._layout.length

    @property
    def trusted_roles(self) -> list[str] | None:
        return [] if self._keeps_markers else None

    @property
    def template(self) -> dict[str, Any]:
        """The declarative form, which the constructor also takes."""
        return self._template.to_dict()

    @property
    def control_token_ids(self) -> list[int]:
        """The ids that no role or content can give: the special tokens' and the markers'."""
        return sorted(self._setup.spec.control_ids.values())

    @without_autograph
    def __call__(
        self, conversations: Any, add_generation_prompt: Any = None, *, training: bool | None = None
    ) -> Any:
        # Keras would convert the input to the backend's tensors, and only TensorFlow's hold text.
        columns = conversations.values() if isinstance(conversations, Mapping) else ()
        if any(map(keras.backend.is_keras_tensor, columns)):
            return super().__call__(conversations, add_generation_prompt=add_generation_prompt)
        return self.call(conversations, add_generation_prompt)

    @without_autograph
    def call(self, conversations: Any, add_generation_prompt: Any = None) -> dict[str, Any]:
        """`add_generation_prompt` replaces the layer's setting: for all rows, or for each."""
        callers.check_string_layer(self)
        self.build()
        if add_generation_prompt is None:
            add_generation_prompt = self.add_generation_prompt
        return self._engine(conversations, add_generation_prompt)

    def build(self, input_shape: Any = None) -> None:
        from keras_bpe.chat.graph.engine import ChatEngine

        if hasattr(self, "_engine"):
            return
        graph = self._setup.engines.graph
        self._resources = list(graph.hash_tables)  # For exports to find.
        self._engine = ChatEngine(
            graph,
            self._setup.spec,
            self._template,
            self._layout,
            refuses_markers=not self._keeps_markers,
            cuts_text=self._cuts_text,
        )

    def compute_output_spec(self, conversations: Any, add_generation_prompt: Any = None) -> Any:
        self._check_backend_takes_strings()
        shape = (*conversations["role"].shape[:-1], self._layout.width)
        dtypes = {"token_ids": "int32", "assistant_mask": "bool"}
        if self._layout.is_dense:
            dtypes["padding_mask"] = "bool"
        ragged = not self._layout.is_dense and len(shape) > 1
        return {
            name: keras.KerasTensor(shape, dtype, ragged=ragged) for name, dtype in dtypes.items()
        }

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "tokenizer": keras.saving.serialize_keras_object(self.tokenizer),
            # As text, since Keras would take a role named "class_name" for one of its own keys.
            "template": json.dumps(self.template),
            "sequence_length": self.sequence_length,
            "add_generation_prompt": self.add_generation_prompt,
            "trusted_roles": self.trusted_roles,
            "cut_text": self._cuts_text,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        # The form is always declarative here, so that loading never renders Jinja.
        template = dict(json.loads(config["template"]))
        tokenizer = keras.saving.deserialize_keras_object(config["tokenizer"])
        return cls(
            **migration.chat_options({**config, "tokenizer": tokenizer, "template": template})
        )


def _declarative(
    core: Tokenizer, template: Any, variables: Mapping[str, Any] | None, date: Any
) -> ChatTemplate:
    if isinstance(template, Mapping):
        if variables:
            raise ValueError("template_variables are for Jinja, and this template is declarative.")
        return ChatTemplate.from_dict(template)
    source = core.chat_template if template is None else template
    if source is None:
        raise ValueError(
            "This tokenizer has no chat template. Load the whole folder of a chat model, or pass "
            'one, such as template={"turns": {"*": "{role}: {content}\\n"}}.'
        )
    if not isinstance(source, str):
        raise TypeError(f"template is a dict or Jinja source. Received: {template!r:.80}")
    if "{{" not in source and "{%" not in source:
        raise ValueError(
            f"The chat template {source!r:.80} holds no Jinja. Pass the text of a template, not "
            'its file name, or a dict such as {"turns": {"*": "{role}: {content}\\n"}}.'
        )
    spec = setup_of(core.replace(chat_template=source)).spec
    return derive(spec, checked_variables(variables), date)


def _with_markers_of(template: ChatTemplate, core: Tokenizer) -> Tokenizer:
    """Gives the tokenizer the markers that `template` writes, beside those of the model's own."""
    spec = setup_of(core).spec
    finder = MarkerFinder(spec)
    written: set[int] = set()
    for text in template.texts():
        finder.check(text)
        written.update(
            spec.ids[part.content] for part in finder.split(text) if not isinstance(part, str)
        )
    if written <= set(spec.marker_ids.values()):
        return core
    declared = tuple(sorted(written.union(spec.preferences.marker_ids)))
    spec = replace(spec, preferences=replace(spec.preferences, marker_ids=declared))
    return Tokenizer(spec, **vars(setup_of(core).settings))
