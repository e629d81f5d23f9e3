"""Reads the ids in a model's configs as tokens, by transformers' tokenizer for the folder."""

import json


def named_tokens(folder, tokenizer):
    """By file and key."""

    def spelled(value):
        if isinstance(value, dict):
            return {name: spelled(member) for name, member in value.items()}
        if isinstance(value, list):
            return list(map(spelled, value))
        return None if value is None else tokenizer.convert_ids_to_tokens(value)

    named = {}
    for file in "config.json", "generation_config.json":
        config = json.loads((folder / file).read_bytes()) if (folder / file).exists() else {}
        for key, value in (config | config.get("text_config", {})).items():
            if key == "forced_decoder_ids" and value:
                named[file, key] = [(position, spelled(id)) for position, id in value]
            elif key.endswith(("_token_id", "_to_id", "suppress_tokens")):
                named[file, key] = spelled(value)
    return named


def named_tokens_within(named, tokenizer):
    """What is left of `named` for `tokenizer`: a token that it lacks needs no suppressing."""
    known = tokenizer.get_vocab()
    return {
        (file, key): [token for token in value if token in known] or None
        if key.endswith("suppress_tokens") and value
        else value
        for (file, key), value in named.items()
    }
