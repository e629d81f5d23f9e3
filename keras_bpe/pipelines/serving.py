"""Writes SavedModels, which by default run without this package."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import keras
import tensorflow as tf

from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.engines.choice import Engines, traced_on
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.layers.chat_encoder import ChatEncoder
from keras_bpe.layers.exported_tables import ExportedTables
from keras_bpe.pipelines import warmup
from keras_bpe.pipelines.model_export import save_model
from keras_bpe.pipelines.warmup import Endpoint
from keras_bpe.plumbing.addresses import local_output
from keras_bpe.plumbing.atomic import whole_folder
from keras_bpe.plumbing.collector import collector_paused
from keras_bpe.spec import checks

_SAVED_MODEL_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets", warmup.FOLDER}


@collector_paused()
def export(
    tokenizer_or_model: Tokenizer | BytePairTokenizer | ChatEncoder | keras.Model,
    folder: str | os.PathLike[str],
    *,
    tokenizer: Tokenizer | BytePairTokenizer | None = None,
    engine: Literal["graph", "native"] = "graph",
) -> None:
    """Writes a SavedModel, whole or not at all. It replaces an earlier one in `folder`.

    A model gets Keras's `serve` endpoint. For a model that takes ids, on any backend, pass the
    `tokenizer` that it was trained with. `serve` then takes a vector of strings, named `text`.

    A tokenizer gets these signatures, with dense tensors:

    - `tokenize` (also `serve` and `serving_default`): `text` to `token_ids` and `padding_mask`.
    - `tokenize_plain`: the same, with no special token or chat marker recognised in the text.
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
    if tokenizer is not None and not isinstance(tokenizer_or_model, keras.Model):
        raise TypeError("tokenizer is for a model that takes ids. Export a tokenizer by itself.")
    if tokenizer is not None and not isinstance(tokenizer, BytePairTokenizer):
        tokenizer = BytePairTokenizer(core_of(tokenizer))
    target = local_output(folder)
    if others := _other_files(target):
        raise FileExistsError(
            f"{folder} holds {others[0]}, which an export would delete. Name a new folder."
        )
    with whole_folder(target) as draft, traced_on(engine), _failed_writes_naming(target):
        if isinstance(tokenizer_or_model, keras.Model):
            save_model(tokenizer_or_model, tokenizer, draft, engine)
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


def _default_chat(tokenizer: BytePairTokenizer) -> ChatEncoder | None:
    if tokenizer.chat_template is None:
        return None
    try:
        return ChatEncoder(tokenizer)
    except ValueError as error:
        warnings.warn(f"The export has no chat signature. {error}", stacklevel=3)
        return None


def _save_tokenizer(layer: BytePairTokenizer, chat: ChatEncoder | None, folder: Path) -> None:
    module = tf.Module()
    module.tables = ExportedTables(setup_of(layer))
    text, text_pair = (warmup.text_spec(layer, name) for name in ("text", "text_pair"))
    usual, with_spans = _dense_variant(layer), _dense_variant(layer, "starts", "ends")
    endpoints = {
        "tokenize": Endpoint(lambda text: usual(text), [text]),
        "tokenize_plain": Endpoint(lambda text: usual(text, "none"), [text]),
        "tokenize_with_offsets": Endpoint(lambda text: with_spans(text), [text]),
        "detokenize": _detokenize_endpoint(usual),
    }
    if _has_room_for_pairs(layer):
        paired = _dense_variant(layer, "segment_ids")
        endpoints["tokenize_pair"] = Endpoint(
            lambda text, text_pair: paired(text, text_pair=text_pair), [text, text_pair]
        )
    if chat is not None:
        endpoints["chat"] = _chat_endpoint(chat := _dense_chat(chat))
        module.chat_tables = ExportedTables(setup_of(chat.core))
    signatures = {
        name: tf.function(function, input_signature=inputs, autograph=False)
        for name, (function, inputs) in endpoints.items()
    }
    for alias in "serve", "serving_default":
        signatures[alias], endpoints[alias] = signatures["tokenize"], endpoints["tokenize"]
    for name, function in signatures.items():
        setattr(module, name, function)
    tf.saved_model.save(module, str(folder), signatures)
    warmup.write_requests(folder, endpoints, layer)


def _dense_variant(layer: BytePairTokenizer, *more_outputs: str) -> BytePairTokenizer:
    # With windows, a caller must be able to tell which input a row belongs to.
    usual = ["token_ids", "padding_mask", *(() if layer.stride is None else ["text_index"])]
    outputs = list(dict.fromkeys([*usual, *(layer.outputs or ()), *more_outputs]))
    padding = layer.padding if layer.sequence_length else "longest"
    return layer.replace(dtype="int32", outputs=outputs, padding=padding)


def _has_room_for_pairs(layer: BytePairTokenizer) -> bool:
    try:
        _ = setup_of(layer).pair_layout
    except ValueError:
        return False
    return True


def _detokenize_endpoint(layer: BytePairTokenizer) -> Endpoint:
    def detokenize(token_ids: Any, padding_mask: Any) -> dict[str, Any]:
        return {"text": layer.detokenize(token_ids, padding_mask=padding_mask, errors="replace")}

    ids = tf.TensorSpec([None, None], tf.int32, "token_ids")
    return Endpoint(detokenize, [ids, tf.TensorSpec([None, None], tf.bool, "padding_mask")])


def _dense_chat(chat: ChatEncoder) -> ChatEncoder:
    if chat.sequence_length:
        return chat
    core = chat.core.replace(padding="longest")
    return ChatEncoder(core, chat.template, trusted_roles=chat.trusted_roles)


def _chat_endpoint(chat: ChatEncoder) -> Endpoint:
    def encode_chat(role: Any, content: Any, add_generation_prompt: Any) -> dict[str, Any]:
        return chat({"role": role, "content": content}, add_generation_prompt)

    chat.build()
    messages = [tf.TensorSpec([None, None], tf.string, name) for name in ("role", "content")]
    prompted = tf.TensorSpec([None], tf.bool, "add_generation_prompt")
    return Endpoint(encode_chat, [*messages, prompted])
