"""The patterns and special tokens of well-known rank files, which hold neither."""

from collections.abc import Iterable
from typing import NamedTuple


class KnownRanks(NamedTuple):
    pattern: str
    rank_count: int
    special_tokens: dict[str, int]


def _from_id(first: int, names: Iterable[str]) -> dict[str, int]:
    return {f"<|{name}|>": id for id, name in enumerate(names, first)}


def _reserved(start: int, stop: int, purpose: str = "") -> list[str]:
    return [f"{purpose}reserved_special_token_{number}" for number in range(start, stop)]


def _harmony() -> dict[str, int]:
    names = {id: f"reserved_{id}" for id in range(199998, 201088)}
    names |= {199998: "startoftext", 199999: "endoftext", 200002: "return", 200003: "constrain"}
    names |= {200005: "channel", 200006: "start", 200007: "end", 200008: "message"}
    # tiktoken also calls 200018 <|reserved_200018|>, but an id has one name here.
    names |= {200012: "call", 200018: "endofprompt"}
    return _from_id(199998, names.values())


_FILL_IN = ("fim_prefix", "fim_middle", "fim_suffix")
_LLAMA3 = (
    *("begin_of_text", "end_of_text", *_reserved(0, 2), "finetune_right_pad_id", "step_id"),
    *("start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", "image"),
    *_reserved(2, 246),
)
_LLAMA4 = (
    *("begin_of_text", "end_of_text", *_FILL_IN, "header_start", "header_end", "eom", "eot"),
    *("step", *_reserved(0, 6, "text_post_train_"), "python_start", "python_end"),
    *("finetune_right_pad", *_reserved(8, 69, "text_post_train_")),
    *("image_start", "image_end", *_reserved(0, 2, "vision_")),
    *("tile_x_separator", "tile_y_separator", *_reserved(2, 6, "vision_")),
    *("image", *_reserved(6, 7, "vision_"), "patch", *_reserved(7, 1048, "vision_")),
    *(*_reserved(0, 8, "reasoning_"), "reasoning_thinking_start", "reasoning_thinking_end"),
    *_reserved(0, 904),
)
_GPT2 = KnownRanks("gpt2", 50256, {"<|endoftext|>": 50256})

KNOWN_RANKS = {
    "gpt2": _GPT2,
    "r50k_base": _GPT2,
    "p50k_base": KnownRanks("gpt2", 50280, _GPT2.special_tokens),
    "p50k_edit": KnownRanks("gpt2", 50280, _GPT2.special_tokens | _from_id(50281, _FILL_IN)),
    "cl100k_base": KnownRanks(
        "cl100k", 100256, _from_id(100257, ("endoftext", *_FILL_IN)) | {"<|endofprompt|>": 100276}
    ),
    "o200k_base": KnownRanks("o200k", 199998, {"<|endoftext|>": 199999, "<|endofprompt|>": 200018}),
    "o200k_harmony": KnownRanks("o200k", 199998, _harmony()),
    "llama3": KnownRanks("llama3", 128000, _from_id(128000, _LLAMA3)),
    "llama4": KnownRanks("o200k", 200000, _from_id(200000, _LLAMA4)),
}
