"""tiktoken and sentencepiece on real files, and the arguments that make us load the same."""

import base64
import json
import sys
from functools import cache

import sentencepiece
import tiktoken

from tests.support import real_tokenizers

TIKTOKEN_NAMES = ("llama3", "llama4", "tekken")

_LLAMA_PATTERNS = {"llama3": "llama3", "llama4": "gptoss"}  # Whose tokenizer.json has the same.


def load_arguments(name):
    """The source and the options with which to load one of `TIKTOKEN_NAMES`."""
    if name == "tekken":
        return real_tokenizers.mistral_file("tekken_240911.json"), {}
    return real_tokenizers.rank_file(name), {"encoding": name}


@cache
def tiktoken_encoding(name):
    """One of `TIKTOKEN_NAMES`. Of the special tokens, it knows only the start and the end."""
    path, _ = load_arguments(name)
    if name == "tekken":
        content = json.loads(path.read_bytes())
        config = content["config"]
        first = config["default_num_special_tokens"]
        entries = content["vocab"][: config["default_vocab_size"] - first]
        ranks = {base64.b64decode(entry["token_bytes"]): first + entry["rank"] for entry in entries}
        pattern, specials = config["pattern"], {"<s>": 1, "</s>": 2}
    else:
        lines = map(bytes.split, path.read_bytes().splitlines())
        ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
        pattern = _pattern_of(_LLAMA_PATTERNS[name])
        specials = {"<|begin_of_text|>": len(ranks), "<|end_of_text|>": len(ranks) + 1}
    return tiktoken.Encoding(name, pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials)


@cache
def sentencepiece_processor(name):
    """One of `real_tokenizers.SENTENCEPIECE_FILES`. It never matches a special token."""
    return sentencepiece.SentencePieceProcessor(str(real_tokenizers.mistral_file(name)))


def auto_tokenizer(folder):
    """What transformers makes of a folder."""
    import transformers
    from transformers.utils import sentencepiece_model_pb2_new as schema

    # sentencepiece's own copy of the schema needs a newer protobuf than Beam allows.
    sys.modules["sentencepiece.sentencepiece_model_pb2"] = schema
    sentencepiece.sentencepiece_model_pb2 = schema
    return transformers.AutoTokenizer.from_pretrained(folder)


def _pattern_of(name):
    content = json.loads((real_tokenizers.folder(name) / "tokenizer.json").read_bytes())
    return content["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"]
