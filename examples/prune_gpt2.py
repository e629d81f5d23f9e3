"""Prunes GPT-2's vocabulary to what a corpus uses, and carries its embeddings over.

    python -m examples.prune_gpt2 [FILE ...]

It needs `safetensors`. Each file is a document; without files it uses a few of its own.
"""

import sys
from pathlib import Path

import keras
import numpy as np

import keras_bpe
from examples import gpt2


def logits_of(model, tokenizer, text):
    ids = np.array([tokenizer.core.encode(text)[: model.positions.input_dim]])
    row = {"token_ids": ids, "positions": np.arange(ids.size)[None], "segment_ids": ids * 0}
    return keras.ops.convert_to_numpy(model(row))[0]


def main(documents):
    model, tokenizer = gpt2.load()
    pruned = keras_bpe.prune(tokenizer, documents, report=True)
    kept = [tokenizer.token_to_id(token) for token in pruned.get_vocabulary()]
    expected = [logits_of(model, tokenizer, text)[:, kept] for text in documents]

    # GPT-2 reads its logits off the embeddings, so no other matrix has a row for each id.
    matrix = keras_bpe.transfer_embeddings(model.tokens.embeddings, tokenizer, pruned)
    small = gpt2.GPT2(model.config | {"vocab_size": len(matrix)})
    small.set_weights([matrix, *model.get_weights()[1:]])
    print(f"Weights: {model.count_params():,} before, {small.count_params():,} after")

    actual = [logits_of(small, pruned, text) for text in documents]
    difference = max(np.abs(a - b).max() for a, b in zip(actual, expected, strict=True))
    print(f"Largest difference between the logits of kept tokens: {difference:.6f}")


if __name__ == "__main__":
    main([Path(name).read_text("utf-8") for name in sys.argv[1:]] or gpt2.DOCUMENTS)
