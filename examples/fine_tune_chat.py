"""Trains a tiny model on packed conversations, with loss on the assistant's tokens only.

python examples/fine_tune_chat.py
"""

import keras

import keras_bpe

LENGTH = 128


def conversation(first: int, second: int) -> dict:
    return {
        "messages": [
            {"role": "user", "content": f"What is {first} plus {second}?"},
            {"role": "assistant", "content": f"It is {first + second}."},
        ]
    }


def main() -> list[float]:
    tokenizer = keras_bpe.Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    conversations = [conversation(first, second) for first in range(4) for second in range(4)]
    rows = keras_bpe.pack(conversations, tokenizer, LENGTH, chat=True)

    # A real model would also take `segment_ids`, to keep attention within each conversation.
    specs = rows.element_spec[0]
    x = {name: keras.Input([LENGTH], dtype=spec.dtype, name=name) for name, spec in specs.items()}
    hidden = keras.layers.Embedding(tokenizer.vocabulary_size(), 8)(x["token_ids"])
    hidden += keras.layers.Embedding(LENGTH, 8)(x["positions"])
    model = keras.Model(x, keras.layers.Dense(tokenizer.vocabulary_size())(hidden))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.1), loss)
    return model.fit(rows.batch(2).cache(), epochs=4, shuffle=False, verbose=2).history["loss"]


if __name__ == "__main__":
    main()
