"""Makes up model folders: main files, classes, model types, side files, roles and added tokens.

A folder stays clear of what "Where the references disagree" in docs/formats.md lists. So its
tokenizer.json has the steps of its class, and the ids in its side files leave no gap. Its files
agree on whether a token is special. Cohere's class and `split_special_tokens` get no added tokens
whose flags a name could contradict.
"""

import json
from functools import cache

import sentencepiece
import tokenizers

from tests.formats import samples
from tests.formats.samples import write

END = "<|endoftext|>"
NEW_TOKENS = ("<a>", "<b>", "<c>", "<s>", "</s>", "<pad>", "<mask>", "[PAD]", "<image>", END)
ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask", "image", "boi")
TEXTS = [
    "The ferry leaves at 1234, it's cafe\u0301!",
    "x".join(NEW_TOKENS) + "<|padding|>x<unk>x<bos>x[MASK]",
    "the <a> ferry <b> x<c>y <mask> the <pad> <s> the",
    "",
]
# No text follows an added token, since Llama's class puts no space there. And none spells a
# control piece, which transformers matches only if it is named.
TEXTS_FOR_PIECES = [
    "The ferry leaves at 1234, it's caf\xe9!",
    *(f"the{token}" for token in NEW_TOKENS if token not in ("<s>", "</s>")),
    "",
]

_QWEN_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_GENERIC = ("PreTrainedTokenizerFast", "TokenizersBackend", "OwnTokenizer")
# The classes and the model types that go with each kind of steps.
_FAMILIES = {
    "gpt2": (
        ("GPT2Tokenizer", "GPT2TokenizerFast", "CodeGenTokenizer", "RobertaTokenizer"),
        ("gpt2", "opt", "phi", "roberta", "bart", "deberta"),
    ),
    "encoder": (("BartTokenizerFast", "LongformerTokenizer", "DebertaTokenizer"), ("roberta",)),
    "neox": (("GPTNeoXTokenizer", "GPTNeoXTokenizerFast"), ("gpt_neox", "olmo", "mpt")),
    "qwen": (("Qwen2Tokenizer", "Qwen2TokenizerFast"), ("qwen2", "qwen3", "qwen2_vl")),
    "cohere": (("CohereTokenizer",), ("cohere", "cohere2")),
    "llama": (("LlamaTokenizer", "LlamaTokenizerFast"), ("idefics",)),
    "gemma": (("GemmaTokenizer",), ("gemma", "gemma3_text")),
}
_OTHER_TYPES = ("llama", "mistral", "phi3", "olmo2", "falcon")


def make_up(folder, random):
    """Fills the folder, and returns the texts to try on it."""

    def sometimes(chance):
        return random.random() < chance

    family = random.choice(list(_FAMILIES))
    classes, types = _FAMILIES[family]
    config, model_config, token_map = {}, {}, {}
    if sometimes(0.8):
        config["tokenizer_class"] = random.choice(_GENERIC if sometimes(0.3) else classes)
    if sometimes(0.6) or not config:
        model_config["model_type"] = random.choice(_OTHER_TYPES if sometimes(0.4) else types)

    has_pieces = family in ("llama", "gemma")
    has_json = not has_pieces and sometimes(0.6)
    size = _pieces(family == "llama")[1] if has_pieces else 300
    contents = [text for text in NEW_TOKENS if not (has_pieces and text in ("<s>", "</s>"))]
    count = 0 if family == "cohere" else random.randrange(5)
    added = [
        samples.added(content, id, **_flags(random, strips=not has_pieces))
        for id, content in enumerate(random.sample(contents, count), size)
    ]
    in_main = added[: random.randint(0, len(added))] if has_json else []
    if has_pieces:
        write(folder / "tokenizer.model", _pieces(family == "llama")[0])
    elif has_json:
        write(folder / "tokenizer.json", _tokenizer_json(family, in_main, random))
    else:
        write(folder / "vocab.json", samples.byte_level_json()["model"]["vocab"])
        write(folder / "merges.txt", samples.merges_txt())

    if is_newer := sometimes(0.5):
        others = ({**_flags(random, False), "special": t["special"]} for t in added)
        entries = (
            t | (flags if sometimes(0.2) else {}) for t, flags in zip(added, others, strict=True)
        )
        config["added_tokens_decoder"] = {str(entry.pop("id")): entry for entry in entries}
    if sometimes(0.5):
        leftovers = [samples.added("<left>", size + len(added))] * is_newer
        write(folder / "added_tokens.json", {t["content"]: t["id"] for t in added + leftovers})
    # Of a token that is named twice, Cohere's class keeps other flags than the rest do.
    strips = not has_pieces and family != "cohere"
    for file, is_config in (config, True), (token_map, False):
        for role in random.sample(ROLES, random.randrange(4)):
            file[f"{role}_token"] = _named(random, is_config, strips)
        if sometimes(0.15):
            file[random.choice(("unk_token", "pad_token"))] = None
        if sometimes(0.3):
            file["additional_special_tokens"] = random.sample(NEW_TOKENS, random.randrange(3))
        if sometimes(0.2):
            listed = random.sample(NEW_TOKENS, random.randrange(3))
            by_role = dict(zip(("image_token", "audio_token"), listed, strict=False))
            file["extra_special_tokens"] = by_role if sometimes(0.5) else listed
    switches = ["add_bos_token", "add_eos_token", *["add_prefix_space"] * (not has_pieces)]
    if not has_pieces and all(token["special"] for token in added):
        switches.append("split_special_tokens")
    config |= {key: sometimes(0.6) for key in switches if sometimes(0.2)}
    for key in "padding_side", "truncation_side":
        if sometimes(0.2):
            config[key] = random.choice(("left", "right"))

    files = {"tokenizer_config": config, "config": model_config, "special_tokens_map": token_map}
    for name, content in files.items():
        if content:
            write(folder / f"{name}.json", content)
    return TEXTS_FOR_PIECES if has_pieces else TEXTS


def add_ids(folder, tokenizer, random):
    """Gives the model's configs ids of `tokenizer`, which is transformers' for the folder."""
    added = [id for id, token in tokenizer.added_tokens_decoder.items() if token.special] or [None]
    ids = {
        "text_config": {"image_token_id": random.choice(added)},
        "decoder_start_token_id": random.choice(added),
        "forced_decoder_ids": [[1, None], [2, random.choice(added)]],
        "task_to_id": {"translate": random.choice(added)},
        "suppress_tokens": random.sample(range(len(tokenizer)), 20),
    }
    # transformers checks the config of a known type, so that gets only a key of no meaning to it.
    if (path := folder / "config.json").exists():
        write(path, json.loads(path.read_bytes()) | {"own_token_id": random.choice(added)})
    write(folder / "generation_config.json", ids)


def _flags(random, strips):
    flags = {"special": random.random() < 0.7, "normalized": random.random() < 0.3}
    return flags | {flag: strips and random.random() < 0.2 for flag in ("lstrip", "rstrip")}


def _named(random, is_config, strips):
    content = random.choice(NEW_TOKENS)
    if random.random() < 0.7:
        return content
    entry = {"content": content, "lstrip": strips and random.random() < 0.5, "normalized": False}
    return entry | ({"__type": "AddedToken"} if is_config else {})


def _tokenizer_json(family, added_tokens, random):
    tokenizer = tokenizers.Tokenizer.from_str(
        json.dumps(samples.byte_level_json() | {"added_tokens": added_tokens})
    )
    splits = tokenizers.pre_tokenizers
    if family in ("neox", "qwen", "cohere"):
        tokenizer.normalizer = tokenizers.normalizers.NFC()
    first = {
        "qwen": [splits.Split(tokenizers.Regex(_QWEN_SPLIT), "isolated")],
        "cohere": [splits.Digits(individual_digits=True)],
    }
    last = splits.ByteLevel(add_prefix_space=random.random() < 0.2, use_regex=family != "qwen")
    tokenizer.pre_tokenizer = splits.Sequence([*first.get(family, []), last])
    if added_tokens and family != "neox" and random.random() < 0.4:
        text, id = added_tokens[0]["content"], added_tokens[0]["id"]
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            single=[text, "$A"], pair=[text, "$A", "$B:1"], special_tokens=[(text, id)]
        )
    if random.random() < 0.3:
        token, side = random.choice(NEW_TOKENS), random.choice(("left", "right"))
        tokenizer.enable_padding(pad_token=token, direction=side)
    if random.random() < 0.2:
        tokenizer.enable_truncation(512, direction=random.choice(("left", "right")))
    return tokenizer.to_str()


@cache
def _pieces(add_dummy_prefix):
    """A SentencePiece model, and its size."""
    model = samples.sentencepiece_model(
        byte_fallback=True, remove_extra_whitespaces=False, add_dummy_prefix=add_dummy_prefix
    )
    return model, sentencepiece.SentencePieceProcessor(model_proto=model).get_piece_size()
