"""Trains a tiny model to point at answers in contexts that are longer than its rows.

python examples/answer_questions.py
"""

import keras
import numpy as np

import keras_bpe

LENGTH = 32
FILLER = "The café was quiet, and nothing happened for a long time. "
CITIES = {"Ada": "Paris", "Bo": "Zürich", "Cy": "Lima", "Di": "Oslo"}


def main() -> list[float]:
    questions = [f"Where does {name} live?" for name in CITIES]
    contexts = [f"{FILLER * 2}{name} lives in {city}. {FILLER}" for name, city in CITIES.items()]
    starts = np.array(
        [text.index(city) for text, city in zip(contexts, CITIES.values(), strict=True)]
    )
    ends = starts + [len(city) for city in CITIES.values()]

    tokenizer = keras_bpe.Tokenizer.from_pretrained(
        "FacebookAI/roberta-base",
        sequence_length=LENGTH,
        add_special_tokens=True,
        truncation="only_second",
    )
    windows = tokenizer.encode_batch(questions, contexts, spans="characters", stride=8)
    rows = windows.padded()

    def token_at(characters: np.ndarray) -> np.ndarray:
        """In each window, the context's token that holds the character, or else 0, at `<s>`."""
        at = characters[windows.text_index, None]
        holds = (rows["sequence_ids"] == 1) & (rows["starts"] <= at) & (at < rows["ends"])
        return holds.argmax(axis=1)

    firsts, lasts = token_at(starts), token_at(ends - 1)
    is_whole = (firsts > 0) & (lasts > 0)

    ids = keras.Input([LENGTH], dtype="int32")
    hidden = keras.layers.Embedding(tokenizer.vocabulary_size(), 8)(ids)
    model = keras.Model(ids, [keras.layers.Dense(1)(hidden)[..., 0] for _ in ("first", "last")])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.1), [loss, loss])
    labels = [firsts * is_whole, lasts * is_whole]
    return model.fit(rows["token_ids"], labels, epochs=10, verbose=2).history["loss"]


if __name__ == "__main__":
    main()
