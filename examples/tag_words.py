"""Trains a tiny model to tag the names among words, with the tokenizer in `tf.data`.

python examples/tag_words.py
"""

import keras
import tensorflow as tf

import keras_bpe

SENTENCES = ["Ada Lovelace wrote programs", "They met Grace Hopper in Arlington", "It rained"]
TAGS = [[1, 1, 0, 0], [0, 0, 1, 1, 0, 1], [0, 0]]


def main() -> list[float]:
    tokenizer = keras_bpe.BytePairTokenizer.from_pretrained(
        "FacebookAI/roberta-base",
        sequence_length=16,
        add_special_tokens=True,
        add_prefix_space=True,
        is_split_into_words=True,
        outputs=["token_ids", "word_ids"],
    )

    def with_labels(words, tags):
        """Each token gets its word's tag. The template's tokens and padding get no weight."""
        rows = tokenizer(words)
        labels = tf.gather(tags.to_tensor(), tf.maximum(rows["word_ids"], 0), batch_dims=1)
        return rows["token_ids"], labels, tf.cast(rows["word_ids"] >= 0, tf.float32)

    words = tf.ragged.constant([sentence.split() for sentence in SENTENCES])
    data = tf.data.Dataset.from_tensor_slices((words, tf.ragged.constant(TAGS)))

    embedding = keras.layers.Embedding(tokenizer.vocabulary_size(), 8)
    model = keras.Sequential([embedding, keras.layers.Dense(2)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.1), loss)
    batches = data.ragged_batch(3).map(with_labels).cache()
    return model.fit(batches, epochs=10, shuffle=False, verbose=2).history["loss"]


if __name__ == "__main__":
    main()
