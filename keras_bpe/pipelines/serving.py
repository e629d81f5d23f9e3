"""Writes SavedModels, which by default run without this package."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import keras
import tensorflow as tf

from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.engines.choice import Engines, traced_on
from keras_bpe.engines.graph.arrays import on_cpu
from keras_bpe.formats import whole_folder
from keras_bpe.formats.addresses import local_output
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.layers.chat_encoder import ChatEncoder
from keras_bpe.pipelines import warmup
from keras_bpe.spec import checks
from keras_bpe.spec.layout import FILLERS

_SAVED_MODEL_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets", warmup.FOLDER}


def export(
    tokenizer_or_model: Tokenizer | BytePairTokenizer | ChatEncoder | keras.Model,
    folder: str | os.PathLike[str],
    *,
    engine: Literal["graph", "native"] = "graph",
) -> None:
    """Writes a SavedModel, whole or not at all. It replaces an earlier one in `folder`.

    A model gets Keras's `serve` endpoint. A tokenizer gets these signatures, with dense tensors:

    - `tokenize` (also `serve` and `serving_default`): `text` to `token_ids` and `padding_mask`.
    - `tokenize_plain`: the same, with no special token recognised in the text.
    - `tokenize_with_offsets`: as `tokenize`, and also `starts` and `ends`.
    - `tokenize_pair`: `text` and `text_pair` to the same, and `segment_ids`.
    - `detokenize`: `token_ids` and `padding_mask` to `text`, as valid UTF-8.
    - `chat`, if it has a chat template: `role`, `content` and `add_generation_prompt` to
      `token_ids`, `padding_mask` and `assistant_mask`.

    Those that tokenize also give what the layer's `outputs` name. A `ChatEncoder` gets those of
    its tokenizer, and `chat` with its own template and length.

    The folder also holds warm-up requests for TensorFlow Serving.

    The export has only stock ops, and runs without this package. With `engine="native"` it has
    the kernel's ops instead, which are faster, and loads only after `import keras_bpe`.
    """
    checks.one_of("engine", engine, ("graph", "native"))
    Engines.check(engine)
    if isinstance(tokenizer_or_model, Tokenizer):
        tokenizer_or_model = BytePairTokenizer(tokenizer_or_model)
    if not isinstance(tokenizer_or_model, BytePairTokenizer | ChatEncoder | keras.Model):
        raise TypeError(
            "Expected a Tokenizer, a BytePairTokenizer, a ChatEncoder or a keras.Model. "
            f"Received: {tokenizer_or_model!r:.80}"
        )
    target = local_output(folder)
    if others := _other_files(target):
        raise FileExistsError(
            f"{folder} holds {others[0]}, which an export would delete. Name a new folder."
        )
    with whole_folder(target) as draft, traced_on(engine), _failed_writes_naming(target):
        if isinstance(tokenizer_or_model, keras.Model):
            _save_model(tokenizer_or_model, draft)
        elif isinstance(tokenizer_or_model, ChatEncoder):
            _save_tokenizer(tokenizer_or_model.tokenizer, tokenizer_or_model, draft)
        else:
            _save_tokenizer(tokenizer_or_model, _default_chat(tokenizer_or_model), draft)


def _other_files(folder: Path) -> list[str]:
    """What a folder holds besides an earlier export."""
    names = {path.name for path in folder.glob("*")}
    if "saved_model.pb" not in names:
        return sorted(names)
    names |= {path.relative_to(folder).as_posix() for path in folder.glob(f"{warmup.FOLDER}/*")}
    return sorted(names - _SAVED_MODEL_FILES - warmup.own_files(folder))


@contextmanager
def _failed_writes_naming(target: Path) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        cause = " ".join(error.message.split())
        raise OSError(f"{target} cannot be written: {cause}") from None


def _save_model(model: keras.Model, folder: Path) -> None:
    model.export(str(folder), verbose=False)
    saved = tf.saved_model.load(str(folder))  # Only the export knows what its inputs are called.
    endpoints = {
        name: warmup.Endpoint(function, list(function.structured_input_signature[1].values()))
        for name, function in saved.signatures.items()
    }
    warmup.write_requests(folder, endpoints, _special_tokens_in(model))


def _special_tokens_in(layer: keras.layers.Layer) -> list[str]:
    if isinstance(layer, BytePairTokenizer):
        return list(layer.special_tokens)
    inner = layer.layers if isinstance(layer, keras.Model) else []
    return [token for each in inner for token in _special_tokens_in(each)]


def _default_chat(tokenizer: BytePairTokenizer) -> ChatEncoder | None:
    if tokenizer.core.spec.chat_template is None:
        return None
    try:
        return ChatEncoder(tokenizer)
    except ValueError as error:
        warnings.warn(f"The export has no chat signature. {error}", stacklevel=3)
        return None


def _takes_pairs(layer: BytePairTokenizer) -> bool:
    """A subclass's own methods may not, and rows may be too short for a pair's template."""
    try:
        layer.core.layout(pair=True)
    except ValueError:
        return False
    methods = "__call__", "call", "tokenize"
    return all(getattr(type(layer), name) is getattr(BytePairTokenizer, name) for name in methods)


def _save_tokenizer(original: BytePairTokenizer, chat: ChatEncoder | None, folder: Path) -> None:
    request = original.output_request
    # A caller must be able to tell which input a window belongs to.
    usual = ("token_ids", "padding_mask", *(() if request.stride is None else ["text_index"]))
    module = tf.Module()
    module.layers = []  # A SavedModel holds the tables of the layers that it tracks.

    def variant(**options: Any) -> BytePairTokenizer:
        module.layers.append(layer := original.with_special_tokens(dtype="int32", **options))
        layer.build()
        return layer

    def giving(*more: str) -> BytePairTokenizer:
        return variant(outputs=list(dict.fromkeys([*usual, *request.names, *more])))

    # Without named outputs the layer gives tuples, which a subclass's methods may count on.
    is_named = bool(request.outputs) or request.stride is not None
    tokenizer = giving() if is_named else variant(return_padding_mask=True)

    def tokenize(text: Any, *allowed_special: str) -> dict[str, Any]:
        outputs = tokenizer(text, *allowed_special)
        return dense(outputs if is_named else dict(zip(usual, outputs, strict=True)))

    with_spans = giving("starts", "ends") if is_named else None

    def tokenize_with_offsets(text: Any) -> dict[str, Any]:
        if with_spans:
            return dense(with_spans(text))
        names = "token_ids", "starts", "ends", "padding_mask"
        return dense(dict(zip(names, tokenizer.tokenize_with_offsets(text), strict=True)))

    paddings = FILLERS | {"token_ids": tokenizer.pad_token_id, "padding_mask": False}

    @on_cpu
    def dense(outputs: dict[str, Any]) -> dict[str, Any]:
        return {
            name: rows.to_tensor(paddings[name]) if isinstance(rows, tf.RaggedTensor) else rows
            for name, rows in outputs.items()
        }

    def detokenize(token_ids: Any, padding_mask: Any) -> dict[str, Any]:
        return {
            "text": tokenizer.detokenize(token_ids, padding_mask=padding_mask, errors="replace")
        }

    shape = [None, None] if request.is_split_into_words else [None]
    text, text_pair = ([tf.TensorSpec(shape, tf.string, name)] for name in ("text", "text_pair"))
    rows = [
        tf.TensorSpec([None, None], tf.int32, "token_ids"),
        tf.TensorSpec([None, None], tf.bool, "padding_mask"),
    ]
    endpoints: dict[str, tuple[Any, list[Any]]] = {
        "tokenize": (lambda text: tokenize(text), text),
        "tokenize_plain": (lambda text: tokenize(text, "none"), text),
        "tokenize_with_offsets": (tokenize_with_offsets, text),
        "detokenize": (detokenize, rows),
    }
    if _takes_pairs(original):
        with_segments = giving("segment_ids")
        endpoints["tokenize_pair"] = (
            lambda text, text_pair: dense(with_segments(text, text_pair=text_pair)),
            text + text_pair,
        )
    if chat is not None:
        chat.build()
        module.chat_encoder = chat

        def encode_chat(role: Any, content: Any, add_generation_prompt: Any) -> dict[str, Any]:
            rows = chat({"role": role, "content": content}, add_generation_prompt)
            mask = rows.get("padding_mask", tf.ones_like(rows["token_ids"], tf.bool))
            return dense(rows | {"padding_mask": mask})

        messages = [tf.TensorSpec([None, None], tf.string, name) for name in ("role", "content")]
        prompted = tf.TensorSpec([None], tf.bool, "add_generation_prompt")
        endpoints["chat"] = (encode_chat, [*messages, prompted])
    signatures = {
        name: tf.function(function, input_signature=signature, autograph=False)
        for name, (function, signature) in endpoints.items()
    }
    for alias in "serve", "serving_default":
        signatures[alias], endpoints[alias] = signatures["tokenize"], endpoints["tokenize"]
    for name, function in signatures.items():
        setattr(module, name, function)
    tf.saved_model.save(module, str(folder), signatures)
    served = {name: warmup.Endpoint(*endpoint) for name, endpoint in endpoints.items()}
    warmup.write_requests(folder, served, original.special_tokens)
