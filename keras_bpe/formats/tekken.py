"""Reads Mistral's tekken JSON: tiktoken ranks that follow a block of special tokens."""

from typing import Any

from keras_bpe.formats.rank_file import add_token, ranked_spec
from keras_bpe.plumbing.json_values import field
from keras_bpe.spec.description import AddedToken, Spec

MAX_SPECIAL_TOKENS = 100_000

# Files before version 13 may list no special tokens, and mean these.
_UNLISTED = (
    "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] "
    "[/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] "
    "[SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]"
)


def read_tekken(content: dict[str, Any]) -> Spec:
    config = field(content, "config", dict)
    entries = field(content, "vocab", list)
    size = field(config, "default_vocab_size", int)
    specials = field(config, "default_num_special_tokens", int)
    if not 0 <= specials <= min(size, MAX_SPECIAL_TOKENS) or size - specials > len(entries):
        raise ValueError(
            f'"config" asks for {size} tokens, {specials} of them special, which the '
            f'{len(entries)} entries of "vocab" cannot give. Download the file again.'
        )
    ids: dict[str, int] = {}
    for entry in entries[: size - specials]:
        add_token(ids, field(entry, "token_bytes", str), specials + field(entry, "rank", int))
    return ranked_spec(ids, field(config, "pattern", str), _special_tokens(content, specials))


def _special_tokens(content: dict[str, Any], count: int) -> list[AddedToken]:
    names = dict(enumerate(_UNLISTED.split()[:count]))
    if listed := field(content, "special_tokens", list, default=None):
        names = {field(entry, "rank", int): field(entry, "token_str", str) for entry in listed}
    names = {id: f"<SPECIAL_{id}>" for id in range(count)} | names
    return [AddedToken(name, id) for id, name in names.items()]
