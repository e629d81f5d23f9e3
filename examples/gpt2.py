"""Loads GPT-2 into plain Keras, fine-tunes it, and exports a model from prompt to text.

    python examples/gpt2.py FOLDER [FILE ...] [--model NAME] [--steps N]

It needs `safetensors`. Each file is a document; without files it uses a few of its own.
"""

import argparse
import json
from pathlib import Path

import keras
import tensorflow as tf
from huggingface_hub import hf_hub_download
from keras import ops
from safetensors.numpy import load_file

import keras_bpe

MODEL = "distilbert/distilgpt2"
PROMPT = "A tokenizer is"
DOCUMENTS = [
    "A tokenizer is the part of a model that turns text into ids.",
    "A merge joins two tokens that often stand side by side.",
    "The vocabulary lists every token, and gives each one an id.",
    "A packed row holds several documents, with no padding between them.",
]


class Block(keras.layers.Layer):
    """Attention, then a feed-forward step. The sublayers have their names in the checkpoint."""

    def __init__(self, width, heads, epsilon):
        super().__init__()
        self.width, self.heads = width, heads
        self.parts = {
            "ln_1": keras.layers.LayerNormalization(epsilon=epsilon),
            "attn.c_attn": keras.layers.Dense(3 * width, kernel_initializer="zeros"),
            "attn.c_proj": keras.layers.Dense(width, kernel_initializer="zeros"),
            "ln_2": keras.layers.LayerNormalization(epsilon=epsilon),
            "mlp.c_fc": keras.layers.Dense(4 * width, kernel_initializer="zeros"),
            "mlp.c_proj": keras.layers.Dense(width, kernel_initializer="zeros"),
        }
        for name, part in self.parts.items():
            part.build((None, None, 4 * width if name == "mlp.c_proj" else width))
        self.built = True

    def call(self, x, visible, past=None):
        """Returns the new `x`, and the keys and values of all tokens so far."""
        parts, (batch, length, _) = self.parts, ops.shape(x)
        projected = parts["attn.c_attn"](parts["ln_1"](x))
        projected = ops.reshape(projected, (batch, length, 3, self.heads, self.width // self.heads))
        queries, memory = projected[:, :, 0], projected[:, :, 1:]
        if past is not None:
            memory = ops.concatenate([past, memory], axis=1)
        keys, values = memory[:, :, 0], memory[:, :, 1]
        attended = ops.dot_product_attention(queries, keys, values, mask=visible[:, None])
        x += parts["attn.c_proj"](ops.reshape(attended, (batch, length, self.width)))
        hidden = ops.gelu(parts["mlp.c_fc"](parts["ln_2"](x)), approximate=True)
        return x + parts["mlp.c_proj"](hidden), memory


class GPT2(keras.Model):
    """Takes the rows of `keras_bpe.pack`, and gives the logits of each next token."""

    def __init__(self, config):
        super().__init__()
        self.config = config
        width, epsilon = config["n_embd"], config["layer_norm_epsilon"]
        self.tokens = keras.layers.Embedding(config["vocab_size"], width, "zeros")
        self.positions = keras.layers.Embedding(config["n_positions"], width, "zeros")
        self.blocks = [Block(width, config["n_head"], epsilon) for _ in range(config["n_layer"])]
        self.norm = keras.layers.LayerNormalization(epsilon=epsilon)
        for layer in (self.tokens, self.positions, self.norm):
            layer.build((None, None, width))
        self.built = True

    def call(self, row):
        # A token sees the earlier tokens of its own document only.
        segments = row["segment_ids"]
        order = ops.arange(ops.shape(segments)[1])
        visible = ops.equal(segments[:, :, None], segments[:, None]) & (order[:, None] >= order)
        x, _ = self.read(row["token_ids"], row["positions"], visible, [None] * len(self.blocks))
        return self.logits(x)

    def read(self, ids, positions, visible, pasts):
        x, memories = self.tokens(ids) + self.positions(positions), []
        for block, past in zip(self.blocks, pasts, strict=True):
            x, memory = block(x, visible, past)
            memories.append(memory)
        return x, memories

    def logits(self, x):
        return tf.matmul(self.norm(x), self.tokens.embeddings, transpose_b=True)


class Generator(keras.Model):
    """Takes a batch of prompts, and gives the greedy continuation of each."""

    input_dtype = "string"

    def __init__(self, model, tokenizer, max_new_tokens=32):
        super().__init__()
        self.model, self.tokenizer, self.max_new_tokens = model, tokenizer, max_new_tokens
        self.prompt_room = model.positions.input_dim - max_new_tokens
        if max_new_tokens < 1 or self.prompt_room < 1:
            raise ValueError(f"max_new_tokens is from 1 to {model.positions.input_dim - 1}.")

    def call(self, prompts):
        return tf.map_fn(self.continuation, prompts)

    def continuation(self, prompt):
        end_id = self.tokenizer.end_token_id
        # A prompt is a user's text, so it cannot spell the end-of-text token.
        ids = self.tokenizer(prompt, allowed_special="none")[-self.prompt_room :]
        ids = tf.cond(tf.size(ids) > 0, lambda: ids, lambda: tf.constant([end_id]))

        def unfinished(new, _, __):
            return (tf.size(new) < self.max_new_tokens) & tf.reduce_all(new != end_id)

        def add_token(new, unread, pasts):
            known = tf.range(tf.size(ids) + tf.size(new))
            positions = known[-tf.size(unread) :]
            visible = positions[:, None] >= known
            x, pasts = self.model.read(unread[None], positions[None], visible[None], pasts)
            best = tf.argmax(self.model.logits(x[:, -1:])[0], axis=-1, output_type=tf.int32)
            return tf.concat([new, best], 0), best, pasts

        blocks = self.model.blocks
        sizes = (2, blocks[0].heads, blocks[0].width // blocks[0].heads)
        start = (ids[:0], ids, [tf.zeros((1, 0, *sizes))] * len(blocks))
        vector, memory = tf.TensorShape([None]), tf.TensorShape([1, None, *sizes])
        shapes = (vector, vector, [memory] * len(blocks))
        new, _, _ = tf.while_loop(unfinished, add_token, start, shapes)
        return self.tokenizer.detokenize(new, skip_special_tokens=True, errors="replace")


def load(name=MODEL):
    """Returns a GPT-2 from the Hugging Face hub, and its tokenizer."""
    model = GPT2(json.loads(Path(hf_hub_download(name, "config.json")).read_bytes()))
    stored = load_file(hf_hub_download(name, "model.safetensors"))
    stored = {key.removeprefix("transformer."): value for key, value in stored.items()}
    layers = {"wte": model.tokens, "wpe": model.positions, "ln_f": model.norm}
    for index, block in enumerate(model.blocks):
        layers |= {f"h.{index}.{key}": part for key, part in block.parts.items()}
    for key, layer in layers.items():
        names = (f"{key}.weight", f"{key}.bias")
        layer.set_weights([stored[name] for name in names if name in stored])
    return model, keras_bpe.BytePairTokenizer.from_pretrained(name)


def fine_tune(model, rows, steps):
    """Trains on a dataset of packed rows, and returns the loss of each step."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-4), loss)
    losses = []
    for batch in rows.repeat().batch(2).take(steps):
        model.reset_metrics()
        losses.append(float(model.train_on_batch(*batch)))
    return losses


def export(model, tokenizer, folder, max_new_tokens=32):
    """Writes one SavedModel. Its `serve` takes a batch of prompts and gives their continuations."""
    generator = Generator(model, tokenizer, max_new_tokens)
    generator(tf.constant([], tf.string))  # Keras takes the signature from a call.
    keras_bpe.export(generator, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="where the SavedModel goes")
    parser.add_argument("files", nargs="*", type=Path, help="documents to fine-tune on")
    parser.add_argument("--model", default=MODEL, help="a GPT-2 on huggingface.co")
    parser.add_argument("--steps", type=int, default=8, help="0 keeps the weights as they are")
    arguments = parser.parse_intermixed_args()
    if arguments.steps < 0:  # To `take`, that means for ever.
        parser.error("--steps is 0 or more")

    model, tokenizer = load(arguments.model)
    rows = keras_bpe.pack(arguments.files or DOCUMENTS, tokenizer, sequence_length=32)
    for step, loss in enumerate(fine_tune(model, rows, arguments.steps), 1):
        print(f"Step {step}: loss {loss:.2f}")
    export(model, tokenizer, arguments.folder)
    saved = tf.saved_model.load(arguments.folder)
    print(PROMPT + saved.serve(tf.constant([PROMPT])).numpy()[0].decode())


if __name__ == "__main__":
    main()
