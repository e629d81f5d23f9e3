"""Variations on a tokenizer.json, which between them use every supported setting."""

from tests.formats.samples import added, affixed_json, byte_level_json, character_json

BEHAVIORS = ("Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous")
ADDED_TEXTS = ("<x>", "<x>>", "er", "<|endoftext|>", "<unk>")


def byte_level(add_prefix_space=False, use_regex=True, trim_offsets=True):
    return {"type": "ByteLevel", **locals()}


def split(pattern, behavior="Isolated", invert=False, kind="Regex"):
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def _before_bytes(*steps, **options):
    members = [*steps, byte_level(**{"use_regex": False} | options)]
    return byte_level_json() | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": members}}


def _after_bytes(*steps):
    members = [byte_level(), *steps]
    return byte_level_json() | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": members}}


def _normalized(*steps):
    return byte_level_json() | {"normalizer": {"type": "Sequence", "normalizers": list(steps)}}


def _metaspace(**options):
    step = {"type": "Metaspace", "replacement": "▁", **options}
    return character_json() | {"pre_tokenizer": step, "decoder": step}


def _with_model(content, **settings):
    return content | {"model": content["model"] | settings}


def _with_flag(flag):
    content = _normalized({"type": "Lowercase"})
    content["added_tokens"] += [
        added(text, id, **{flag: flag != "special"}) for id, text in enumerate(ADDED_TEXTS[:2], 301)
    ]
    return content


def _old_layout():
    content = byte_level_json()
    model = content["model"]
    content["model"] = {"vocab": model["vocab"], "merges": list(map(" ".join, model["merges"]))}
    del content["pre_tokenizer"]["use_regex"]
    return content


def _post_processed(kind, **settings):
    ends = {"cls": ["!", 0], "sep": ["<|endoftext|>", 300]}
    return byte_level_json() | {"post_processor": {"type": kind, **ends, **settings}}


def pipelines():
    return {
        "old layout": _old_layout(),
        "prefix space": _before_bytes(add_prefix_space=True, use_regex=True),
        "prefix space on pieces": _before_bytes(split(r"\d"), add_prefix_space=True),
        "literal split": _before_bytes(split("$", kind="String")),
        **{f"split {name}": _before_bytes(split("[-e ]", name)) for name in BEHAVIORS},
        "inverted split": _before_bytes(split(r"\p{L}+", "Removed", invert=True)),
        "single digits": _before_bytes({"type": "Digits", "individual_digits": True}),
        "runs of digits": _before_bytes({"type": "Digits", "individual_digits": False}),
        "punctuation": _before_bytes({"type": "Punctuation", "behavior": "Contiguous"}),
        "whitespace": _before_bytes({"type": "Whitespace"}),
        "whitespace split": _before_bytes({"type": "WhitespaceSplit"}),
        "delimiter": _before_bytes({"type": "CharDelimiterSplit", "delimiter": "$"}),
        "digits after bytes": _after_bytes({"type": "Digits", "individual_digits": False}),
        "removal after bytes": _after_bytes(split("[Ã¯]", "Removed"), split(r"\p{L}\p{L}")),
        "suffix": affixed_json(suffix="</w>"),
        "prefix": affixed_json(prefix="##"),
        "prefix and suffix": affixed_json("@@", "</w>"),
        "suffix on bytes": affixed_json(suffix="</w>", byte_level=True) | {"decoder": None},
        "lower case": _normalized({"type": "NFKC"}, {"type": "Lowercase"}),
        "strip": _normalized({"type": "Strip", "strip_left": True, "strip_right": False}),
        "prepend": _normalized({"type": "Prepend", "prepend": "_"}),
        "replace": _normalized({"type": "Replace", "pattern": {"Regex": " +"}, "content": "$0"}),
        "old metaspace": _metaspace(add_prefix_space=True),
        "metaspace first": _metaspace(prepend_scheme="first", split=False),
        "metaspace never": _metaspace(prepend_scheme="never", split=True),
        "space as metaspace": _metaspace(replacement=" ", prepend_scheme="always", split=False),
        "unknown": character_json(),
        "fused unknown": _with_model(character_json(), fuse_unk=True),
        "no unknown": _with_model(character_json(), unk_token=None),
        "fallback without bytes": _with_model(character_json(), byte_fallback=True),
        "ignore merges": _with_model(byte_level_json(), ignore_merges=True, merges=[]),
        "roberta": _post_processed("RobertaProcessing", trim_offsets=True, add_prefix_space=True),
        "bert": _post_processed("BertProcessing"),
        **{
            flag: _with_flag(flag)
            for flag in ("lstrip", "rstrip", "single_word", "normalized", "special")
        },
    }
