"""Small made-up models whose tokens join wide characters, or parts of them."""

import random

from keras_bpe.spec.alphabet import BYTE_LETTERS, FALLBACK_TOKENS
from tests.support import pairs
from tests.support.random_text import mixtures

# Several share their first or last bytes, and the space has the same low bits as A0.
CHARACTERS = [*" aéдж中丸丠の㸭\uffff😀😁"]
FUSING = {"unk_token": "<unk>", "fuse_unk": True}
# The symbols, whether they are bytes, and the model's options. Most lack some of the characters.
KINDS = {
    "bytes": (pairs.BYTES, True, {}),
    "whole pieces first": (pairs.BYTES, True, {"ignore_merges": True}),
    "a byte is dropped": (pairs.BYTES.keys() - {BYTE_LETTERS[0xB8]}, True, {}),
    "fallback": ([*FALLBACK_TOKENS, *CHARACTERS[::2]], False, {"byte_fallback": True}),
    "unknown ones fuse": (["<unk>", *CHARACTERS[:7]], False, FUSING),
    "unknown ones are dropped": (CHARACTERS[:7], False, {}),
    "whole characters first": (CHARACTERS, False, {"ignore_merges": True}),
}


def letters(text):
    return [BYTE_LETTERS[byte] for byte in text.encode()]


def learned_merges(chance, tokens, count):
    """Of neighbours in a text, so that among bytes many reach across its characters' edges."""
    merges = []
    for _ in range(count):
        at = chance.randrange(len(tokens) - 1)
        merges.append(pair := tuple(tokens[at : at + 2]))
        tokens = "\0".join(["", *tokens, ""]).replace(
            "\0{}\0{}\0".format(*pair), "\0{}{}\0".format(*pair)
        )
        tokens = tokens.strip("\0").split("\0")
    return list(dict.fromkeys(merges))


def made_up(kind, seed):
    """Our layer, the reference, and texts in which each token stands alone and among others."""
    (symbols, are_bytes, model), chance = KINDS[kind], random.Random(seed)
    sample = "".join(chance.choices(CHARACTERS, k=400))
    tokens = [one for one in (letters(sample) if are_bytes else sample) if one in symbols]
    merges = learned_merges(chance, tokens, chance.choice([8, 25, 70]))
    if seed % 2:  # Then merging no longer reaches every token.
        chance.shuffle(merges)
    split = pairs.NO_SPLIT if are_bytes else None
    layer, reference = pairs.made_up(
        merges, sorted(symbols), model=model, pre_tokenizer=split, decoder=split
    )
    spelled = [reference.decode([id]) for id in range(reference.get_vocab_size())]
    texts = mixtures(CHARACTERS, 300, seed=seed) + mixtures(CHARACTERS, 5, 200, seed)
    return layer, reference, [*texts, *spelled, *mixtures([*CHARACTERS, *spelled], 50)]
