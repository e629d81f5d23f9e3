"""The options of a tokenizer: those that change its Spec, and the settings that it keeps."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict, get_args

from keras_bpe.documents import DocumentCodec
from keras_bpe.engines.choice import EngineName
from keras_bpe.formats.loading import LoadOptions
from keras_bpe.spec import checks, steps
from keras_bpe.spec.description import Side, Spec
from keras_bpe.spec.layout import MAX_SEQUENCE_LENGTH, Padding, Truncation

AllowedSpecial = str | Iterable[str]

_TEMPLATE_NAMES = {"start_id": "bos_token", "end_id": "eos_token", "pad_id": "pad_token"}


class KeywordOptions(TypedDict, total=False):
    """The options that the layer takes by keyword only. `Tokenizer` says what each does."""

    allowed_special: AllowedSpecial
    start_token: str | None
    end_token: str | None
    pad_token: str | None
    pad_with_end_token: bool
    add_start_token: bool
    add_end_token: bool
    add_special_tokens: bool
    return_padding_mask: bool
    truncation: Truncation
    truncation_side: Side
    padding: Padding | None
    pad_to_multiple_of: int | None
    padding_side: Side
    document_codec: DocumentCodec | str | None
    engine: EngineName
    chat_template: str | None


class Options(KeywordOptions, total=False):
    sequence_length: int | None
    add_prefix_space: bool | None
    unsplittable_tokens: Iterable[str] | None


class PretrainedOptions(Options, LoadOptions, total=False):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """The options that a tokenizer keeps beside its Spec, with their defaults. See `preferred`."""

    sequence_length: int | None = None
    allowed_special: str | tuple[str, ...] = "auto"
    unsplittable_tokens: tuple[str, ...] = ()
    add_start_token: bool = False
    add_end_token: bool = False
    add_special_tokens: bool = True
    return_padding_mask: bool = False
    truncation: Truncation = "longest_first"
    truncation_side: Side = "right"
    padding: Padding | None = None
    pad_to_multiple_of: int | None = None
    padding_side: Side = "right"
    pad_with_end_token: bool = True
    document_codec: DocumentCodec | None = None
    engine: EngineName = "auto"


SETTINGS = tuple(field.name for field in fields(Settings))
OPTIONS = tuple(Options.__annotations__)


# The defaults of keras-hub's class, for the layers that stand in for it.
KERAS_HUB_DEFAULTS: dict[str, Any] = {
    "add_special_tokens": False,
    "truncation_side": "right",
    "padding_side": "right",
    "pad_with_end_token": False,
}


def preferred(spec: Spec) -> Settings:
    """The defaults for one model."""
    preferences = spec.preferences
    usual = "none" if preferences.split_special_tokens else "auto"
    return Settings(
        allowed_special=preferences.allowed_special or usual,
        truncation_side=preferences.truncation_side,
        padding_side=preferences.padding_side,
    )


def checked_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that are settings. `unsplittable_tokens=None` changes nothing."""
    return {
        name: _checked_setting(name, value)
        for name, value in options.items()
        if name in SETTINGS and not (name == "unsplittable_tokens" and value is None)
    }


def _checked_setting(name: str, value: Any) -> Any:
    match name:
        case "unsplittable_tokens":
            return tuple(checks.token_list(name, value))
        case "sequence_length" | "pad_to_multiple_of":
            return None if value is None else checks.integer(name, value, 1, MAX_SEQUENCE_LENGTH)
        case "allowed_special":
            return value if isinstance(value, str) else tuple(checks.token_list(name, value))
        case "truncation_side" | "padding_side":
            return checks.one_of(name, value, get_args(Side))
        case "truncation":
            return checks.one_of(name, value, get_args(Truncation))
        case "padding":
            if value not in (None, "longest"):
                raise ValueError(
                    'padding is "longest", or None for rows of sequence_length or ragged ones. '
                    f"Received: {value!r:.60}"
                )
            return value
        case "engine":
            return checks.one_of(name, value, get_args(EngineName))
        case "document_codec":
            return DocumentCodec.of(value)
    return checks.flag(name, value)


def checked_stride(stride: Any, sequence_length: int | None) -> int | None:
    if stride is None:
        return None
    if sequence_length is None:
        raise ValueError("stride cuts a text into rows of sequence_length. Give that too.")
    return checks.integer("stride", stride, 0, sequence_length - 1)


def changed_spec(spec: Spec, options: Mapping[str, Any]) -> Spec:
    """Applies the options that concern a Spec. Gives `spec` itself if they change nothing."""
    if unsplittable := options.get("unsplittable_tokens"):
        for token in unsplittable:
            _known_id(spec, "unsplittable_tokens", token)
        spec = spec.with_specials(unsplittable)
    if (prefix_space := options.get("add_prefix_space")) is not None:
        spec = _with_prefix_space(spec, checks.flag("add_prefix_space", prefix_space))
    if (template := options.get("chat_template")) not in (None, spec.chat_template):
        if not isinstance(template, str) or not ("{{" in template or "{%" in template):
            raise ValueError(
                "chat_template is the text of a Jinja template, not its file name. "
                f"Received: {template!r:.80}"
            )
        preferences = replace(spec.preferences, named_templates={})  # Or else tool_use would win.
        spec = replace(spec, chat_template=template, preferences=preferences)
    ids: dict[str, Any] = {
        f"{role}_id": _known_id(spec, f"{role}_token", named)
        for role in ("start", "end", "pad")
        if (named := options.get(f"{role}_token")) is not None
    }
    named_roles = {_TEMPLATE_NAMES[role] for role in ids}
    if not named_roles.isdisjoint(guessed := spec.preferences.guessed_roles):
        guessed = tuple(role for role in guessed if role not in named_roles)
        spec = replace(spec, preferences=replace(spec.preferences, guessed_roles=guessed))
    is_new = any(id != getattr(spec, role) for role, id in ids.items())
    return (replace(spec, **ids) if is_new else spec).without_merges_into_markers()


def has_prefix_space(spec: Spec) -> bool:
    return steps.PrefixSpace() in spec.pre_tokenizers


def allowed_tokens(spec: Spec, allowed_special: AllowedSpecial) -> frozenset[str] | None:
    """The control tokens that may match, or `None` for all."""
    if isinstance(allowed_special, str):
        if allowed_special not in ("auto", "all", "none"):
            raise ValueError(
                'allowed_special is "auto", "all", "none" or a collection of tokens, such as '
                f"['<s>']. For a second text, use text_pair. Received: {allowed_special!r:.60}"
            )
        return frozenset() if allowed_special == "none" else None
    allowed = frozenset(checks.token_list("allowed_special", allowed_special))
    if unknown := sorted(allowed.difference(spec.control_ids)):
        raise ValueError(
            f"allowed_special names {unknown}, but only special tokens and chat markers can be "
            "allowed. See tokenizer.special_tokens, or declare more with unsplittable_tokens. For "
            "second texts, use text_pair."
        )
    return allowed


def required_id(role: str, wanted: bool, id: int | None) -> int | None:
    if wanted and id is None:
        raise ValueError(
            f"add_{role}_token is set, but this tokenizer has no {role} token. Pass {role}_token."
        )
    return id if wanted else None


def _known_id(spec: Spec, name: str, token: object) -> int:
    if not isinstance(token, str):
        raise TypeError(f"{name} is a token's text, such as '</s>'. Received: {token!r}")
    if token not in spec.ids:
        raise ValueError(
            f"{name} names {token!r}, which is not in the vocabulary. Check its spelling, or give "
            f"it a new id with tokenizer.with_special_tokens([{token!r}])."
        )
    return spec.ids[token]


def _with_prefix_space(spec: Spec, wanted: bool) -> Spec:
    if wanted == has_prefix_space(spec):
        return spec
    if not spec.model.byte_level:
        raise ValueError(
            "add_prefix_space is for byte-level tokenizers. This one's files say whether it adds "
            "a space, so leave the option out."
        )
    others = tuple(step for step in spec.pre_tokenizers if step != steps.PrefixSpace())
    return replace(spec, pre_tokenizers=(steps.PrefixSpace(), *others) if wanted else others)
