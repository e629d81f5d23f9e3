"""A program that follows the first release's manual, and passes on that release, d336da7, too.

Change it only by an upgrade step that CHANGELOG.md gives.
"""

import pickle
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import keras_bpe
from keras_bpe import BytePairTokenizer, ChatEncoder, DocumentCodec, StreamingDecoder

DATA = Path(__file__).with_name("data")


def main(folder):
    vocabulary = {"a": 0, "b": 1, "ab": 2, "Ġ": 3, "<end>": 4, "<user>": 5}
    layer = BytePairTokenizer(vocabulary, ["a b"], None, False, ["<end>", "<user>"], "int32")
    assert layer(["abba<end>", "b"]).to_list() == [[2, 1, 0, 4], [1]]
    assert layer("<end>a", "none").numpy().tolist() == [0]
    assert layer.tokenize_with_offsets("b ab")[2].numpy().tolist() == [1, 2, 4]
    assert layer.pretokenize("a<end>").numpy().tolist() == [b"a", "endĴ0".encode()]
    assert layer.detokenize([[2, 4]], True).numpy().tolist() == [b"ab"]
    assert layer.count_tokens(["abab"]).numpy().tolist() == [2]
    assert layer.truncate("abab", max_tokens=1).numpy() == b"ab"
    assert layer.explain("ab").pieces[0].ids == [2]
    assert (layer.sequence_length, layer.allowed_special, layer.built) == (None, "all", True)

    padded = layer.with_special_tokens(end_token="<end>", pad_token="<end>", sequence_length=2)
    padded.sequence_length, padded.padding_side = 3, "left"
    data = tf.data.Dataset.from_tensor_slices(["ab", "b a"]).batch(2).map(padded)
    assert next(iter(data)).numpy().tolist() == [[4, 4, 2], [1, 3, 0]]

    model = keras.Sequential([keras.Input((), dtype="string"), padded])
    model.save(folder / "model.keras")
    again = keras.saving.load_model(folder / "model.keras").layers[0]
    assert again.get_config() == padded.get_config()

    chat = ChatEncoder(layer, {"turns": {"user": "<user>{content}<end>"}})
    assert chat.control_token_ids == [4, 5]
    assert StreamingDecoder(layer).stream().push(np.array([2, 3])) == "ab "

    trained = keras_bpe.train(["low lower lowest"], 259, special_tokens=["<|endoftext|>"])
    trained.save_pretrained(folder / "trained")
    loaded = BytePairTokenizer.from_pretrained(folder / "trained", document_codec="eof")
    assert loaded.get_vocabulary()[257:] == ["lo", "low"]
    assert list(loaded.document_codec.decode(b"a\r\n..b\r\n.EOF\r\n")) == [b"a\r\n.b"]
    assert DocumentCodec("framed").encode(["a"]) == b"\r\n.BOT\r\na\r\n.EOT\r\n"

    class Padded(BytePairTokenizer):
        def __init__(self, vocabulary, merges=None, sequence_length=2, **options):
            super().__init__(vocabulary, merges, sequence_length, **options)
            self.spec = "my own"

    own = Padded(vocabulary, ["a b"], 3)
    own.padding_side, own.pad_token_id = "left", 4
    assert Padded.from_config(own.get_config())("ab").numpy().tolist() == [4, 4, 2]
    assert own.with_special_tokens(sequence_length=4)("ab").numpy().tolist() == [4, 4, 4, 2]

    stored = pickle.loads((DATA / "layer_v1.pickle").read_bytes())
    assert stored(["abba<end>b"]).numpy().tolist() == [[2, 1, 0, 3]]
    assert (stored.engine, stored.sequence_length, stored.pad_token_id) == ("graph", 4, 3)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
