"""Tiny tokenizers in each format, made by the references, and texts to try on them."""

import base64
import io
import json
import struct
from functools import cache

import sentencepiece
import tokenizers
from hypothesis import strategies as st

from keras_bpe.formats.loading import load
from keras_bpe.spec.plain import PlainEncoder
from tests.support import other_references, real_tokenizers

SENTENCES = (
    "The ferry leaves at noon, weather permitting.",
    "It's 12 degrees at the harbour; the other boats stay in.",
    "  Then the  weather turns: 1234 passengers wait!",
    "Café naïve, über 東京 and the rest.",
)
_FRAGMENTS = (
    *("the", " the", "The", " weather", "ferry", "'s", "'LL", "12", "34567", "²", "é", "e\u0301"),
    *(" ", "  ", " " * 17, "\n", "\r\n", "\t", "\xa0", "\u200d", "▁", "東京", "🙂", "\0"),
    *("-", "--", ",", "!", "_", "$", "<", ">", "<0x41>", "Ġ", "İ"),
)


def texts(*fragments):
    """Random Unicode, mixed with what tokenizers trip over and with `fragments`."""
    parts = [st.sampled_from(_FRAGMENTS), st.characters(codec="utf-8")]
    parts += [st.sampled_from(fragments)] if fragments else []
    return st.lists(st.one_of(parts), max_size=12).map("".join)


def hard_texts():
    """The texts of all hard cases that the plain encoder is quick on."""
    cases = real_tokenizers.all_hard_cases()
    return sorted({case["text"] for case in cases if len(case["text"]) < 300})


def real(name):
    return real_tokenizers.loaded(name)


@cache
def real_ranks(name):
    source, options = other_references.load_arguments(name)
    return load(source, **options)


@cache
def real_sentencepiece(name):
    return load(real_tokenizers.mistral_file(name))


def write(path, content):
    """Writes bytes, text or JSON, and returns the path."""
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def byte_level_json():
    """A tokenizer.json like GPT-2's, with 300 tokens and then `<|endoftext|>`."""
    return json.loads(_byte_level())


def character_json():
    """A tokenizer.json over characters, with `<unk>` and no pipeline."""
    return json.loads(_characters())


def affixed_json(prefix="", suffix="", byte_level=False):
    """A tokenizer.json whose tokens mark their place in a word, with the decoder for that."""
    return json.loads(_affixed(prefix, suffix, byte_level))


def gguf(**values):
    """A GGUF file with these values under `tokenizer.ggml`, for GPT-2's split and 301 tokens."""
    model = byte_level_json()["model"]
    usual = {
        "model": "gpt2",
        "pre": "gpt-2",
        "tokens": [*model["vocab"], "<|endoftext|>"],
        "token_type": [1] * 300 + [3],
        "merges": list(map(" ".join, model["merges"])),
        "eos_token_id": 300,
    }
    header = {f"tokenizer.ggml.{key}": v for key, v in (usual | values).items() if v is not None}
    header |= {"tokenizer.chat_template": "{{ messages }}", "general.other": [[1.5], [2.5]]}

    def typed(value):
        if isinstance(value, str):
            return 8, struct.pack("<Q", len(value.encode())) + value.encode()
        if isinstance(value, list):
            kinds, items = zip(*map(typed, value), strict=True)
            return 9, struct.pack("<IQ", kinds[0], len(items)) + b"".join(items)
        kind, code = {bool: (7, "?"), int: (5, "i"), float: (6, "f")}[type(value)]
        return kind, struct.pack(f"<{code}", value)

    entries = ((typed(key)[1], *typed(value)) for key, value in header.items())
    body = b"".join(key + struct.pack("<I", kind) + data for key, kind, data in entries)
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(header)) + body


def added(content, id, **flags):
    names = ("single_word", "lstrip", "rstrip", "normalized")
    return {"id": id, "content": content, "special": True} | dict.fromkeys(names, False) | flags


def merges_txt():
    merges = byte_level_json()["model"]["merges"]
    return "#version: 0.2\n" + "".join(f"{left} {right}\n" for left, right in merges)


def ranks():
    merged = (b"th", b"he", b" t", b"the", b" the", b"  ", b"12", b"er", b"'s", b"\n ", b"whole")
    return {token: rank for rank, token in enumerate([*(bytes([b]) for b in range(256)), *merged])}


def rank_lines():
    return "".join(f"{base64.b64encode(token).decode()} {id}\n" for token, id in ranks().items())


def tekken_json():
    entries = (line.split() for line in rank_lines().splitlines())
    return {
        "config": {
            "pattern": r"\S+|\s+",
            "default_vocab_size": 265,
            "default_num_special_tokens": 4,
        },
        "vocab": [{"rank": int(rank), "token_bytes": token} for token, rank in entries],
        "special_tokens": [{"rank": 0, "token_str": "<unk>"}, {"rank": 2, "token_str": "</s>"}],
    }


def sentencepiece_model(**options):
    model = io.BytesIO()
    size = 340 if options.get("byte_fallback") else 80
    usual = {"model_type": "bpe", "normalization_rule_name": "identity", "vocab_size": size}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=model,
        hard_vocab_limit=False,
        minloglevel=2,
        **usual | options,
    )
    return model.getvalue()


def assert_same_ids(encoder: PlainEncoder, reference: tokenizers.Tokenizer, text):
    assert encoder.encode(text) == reference.encode(text, add_special_tokens=False).ids


@cache
def _byte_level():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    _train(tokenizer, vocab_size=300, initial_alphabet=alphabet)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer.to_str()


@cache
def _characters():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    _train(tokenizer, vocab_size=90, special_tokens=["<unk>"], initial_alphabet=list("▁-_$"))
    return tokenizer.to_str()


@cache
def _affixed(prefix, suffix, byte_level):
    affixes = {"continuing_subword_prefix": prefix, "end_of_word_suffix": suffix}
    affixes = {name: affix for name, affix in affixes.items() if affix}
    unknown = {} if byte_level else {"unk_token": "<unk>"}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(**unknown, **affixes))
    splits, decoders = tokenizers.pre_tokenizers, tokenizers.decoders
    tokenizer.pre_tokenizer = (
        splits.ByteLevel(add_prefix_space=False) if byte_level else splits.Whitespace()
    )
    tokenizer.decoder = decoders.WordPiece(prefix) if prefix else decoders.BPEDecoder(suffix)
    _train(tokenizer, vocab_size=140, special_tokens=["<unk>"], **affixes)
    return tokenizer.to_str()


def _train(tokenizer, **options):
    trainer = tokenizers.trainers.BpeTrainer(show_progress=False, **options)
    tokenizer.train_from_iterator(SENTENCES, trainer)
