"""Each library behind one interface, called in its fastest way on the cores that it has.

An adapter lives in a worker process, and imports its library when it is made: the libraries
cannot all share an environment, and importing is not part of any timing.
"""

import json
import os
import unicodedata
from abc import ABC, abstractmethod
from functools import partial
from itertools import pairwise


def cores():
    return len(os.sched_getaffinity(0))


class Adapter(ABC):
    @abstractmethod
    def load(self, path):
        """Opens the tokenizer whose files are in the folder `path`."""

    @abstractmethod
    def encode(self, texts):
        """Returns the ids of a list of `str`, in the library's own container."""

    @abstractmethod
    def to_lists(self, encoded):
        """Turns the result of `encode` into lists of ids. This is not timed."""


class TensorFlowLayer(Adapter):
    """Calls a layer inside a `tf.function`."""

    def __init__(self):
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(cores())
        tf.config.threading.set_inter_op_parallelism_threads(cores())
        # The first graph of a process pays for TensorFlow's own start-up.
        tf.function(lambda texts: tf.strings.length(texts))(tf.constant([""]))
        self.tf = tf

    def use(self, layer):
        self.layer = layer
        signature = [self.tf.TensorSpec([None], self.tf.string)]
        self.graph = self.tf.function(lambda texts: layer(texts), input_signature=signature)

    def encode(self, texts):
        return self.graph(self.tf.constant(texts))

    def to_lists(self, encoded):
        return encoded.to_list()


class KerasBpe(TensorFlowLayer):
    engine = "graph"

    def __init__(self):
        super().__init__()
        import keras

        import keras_bpe

        self.keras = keras
        # The peers are asked for a text's own ids too.
        self.from_pretrained = partial(
            keras_bpe.BytePairTokenizer.from_pretrained,
            add_special_tokens=False,
            allowed_special="all",
        )

    def load(self, path):
        if path.suffix == ".keras":
            self.use(self.keras.saving.load_model(path).layers[-1])
        else:
            self.use(self.from_pretrained(path, engine=self.engine))

    def save(self, path):
        self.keras.Sequential([self.keras.Input((), dtype="string"), self.layer]).save(path)

    def add_special_tokens(self, tokens):
        self.use(self.layer.with_special_tokens(tokens))


class KerasBpeEager(KerasBpe):
    engine = "auto"

    def encode(self, texts):
        return self.layer(texts)


class KerasBpeNative(KerasBpe):
    def load(self, path):
        self.use(self.from_pretrained(path, engine="native"))
        self.layer.core.encode_batch([])  # The first call compiles the tables, as loading does.

    def encode(self, texts):
        return self.layer.core.encode_batch(texts)

    def to_lists(self, encoded):
        return encoded.to_list()


class KerasBpeCore(Adapter):
    """`Tokenizer`, in a process without TensorFlow."""

    def __init__(self):
        from keras_bpe import Tokenizer

        self.tokenizer_class = Tokenizer

    def load(self, path):
        options = {"add_special_tokens": False, "allowed_special": "all"}
        self.tokenizer = self.tokenizer_class.from_pretrained(path, **options)

    def encode(self, texts):
        return self.tokenizer.encode_batch(texts)

    def to_lists(self, encoded):
        return encoded.to_list()


class KerasHub(TensorFlowLayer):
    """For GPT-2 only."""

    def __init__(self):
        super().__init__()
        import keras_hub

        self.layer_class = keras_hub.tokenizers.BytePairTokenizer

    def load(self, path):
        files = str(path / "vocab.json"), str(path / "merges.txt")
        self.use(self.layer_class(*files, unsplittable_tokens=["<|endoftext|>"]))


class Tiktoken(Adapter):
    """For byte-level vocabularies with one split pattern, whose ids are their ranks."""

    def __init__(self):
        import tiktoken
        from tiktoken_ext.openai_public import r50k_pat_str

        self.encoding_class = tiktoken.Encoding
        self.gpt2_pattern = r50k_pat_str

    def load(self, path):
        from keras_bpe.spec.alphabet import unspell

        file = json.loads((path / "tokenizer.json").read_bytes())
        added = {token["content"]: token["id"] for token in file["added_tokens"]}
        vocabulary = file["model"]["vocab"]
        ranks = {unspell(token): id for token, id in vocabulary.items() if token not in added}
        steps = file["pre_tokenizer"].get("pretokenizers")
        pattern = steps[0]["pattern"]["Regex"] if steps else self.gpt2_pattern
        self.composes = file["normalizer"] == {"type": "NFC"}
        self.encoding = self.encoding_class(
            path.name, pat_str=pattern, mergeable_ranks=ranks, special_tokens=added
        )

    def encode(self, texts):
        if self.composes:
            texts = [unicodedata.normalize("NFC", text) for text in texts]
        # Its batch calls add a thread pool to this loop, and its other calls build Python lists.
        return [self.encoding.encode_to_numpy(text, disallowed_special=()) for text in texts]

    def to_lists(self, encoded):
        return [ids.tolist() for ids in encoded]


class Tokenizers(Adapter):
    def __init__(self):
        import tokenizers

        self.library = tokenizers

    def load(self, path):
        self.tokenizer = self.library.Tokenizer.from_file(str(path / "tokenizer.json"))

    def add_special_tokens(self, tokens):
        self.tokenizer.add_special_tokens(tokens)

    def encode(self, texts):
        return self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)

    def to_lists(self, encoded):
        return [encoding.ids for encoding in encoded]


class CompiledTokenizers(Tokenizers):
    def load(self, path):
        super().load(path)
        self.library.set_max_threads(cores())
        self.tokenizer = self.tokenizer.compile()

    def encode(self, texts):
        return self.tokenizer.encode_batch(texts, add_special_tokens=False)


class SentencePiece(Adapter):
    def __init__(self):
        import sentencepiece

        self.processor_class = sentencepiece.SentencePieceProcessor

    def load(self, path):
        self.processor = self.processor_class(str(path / "tokenizer.model"))

    def encode(self, texts):
        return self.processor.encode(texts, num_threads=cores(), return_type="numpy")

    def to_lists(self, encoded):
        return [ids.tolist() for ids in encoded]


class Gigatoken(Adapter):
    def __init__(self):
        import gigatoken

        self.tokenizer_class = gigatoken.Tokenizer

    def load(self, path):
        self.tokenizer = self.tokenizer_class(path / "tokenizer.json")

    def encode(self, texts):
        return self.tokenizer.encode_batch(texts, parallel=cores() > 1)

    def to_lists(self, encoded):
        return encoded.to_list()


class Fastokens(Adapter):
    def __init__(self):
        import fastokens

        self.tokenizer_class = fastokens.Tokenizer

    def load(self, path):
        self.tokenizer = self.tokenizer_class.from_file(str(path / "tokenizer.json"))

    def encode(self, texts):
        return self.tokenizer.encode_batch_flat(texts)

    def to_lists(self, encoded):
        ids, offsets = (
            memoryview(data).cast(code) for data, code in zip(encoded, "IQ", strict=True)
        )
        return [ids[start:end].tolist() for start, end in pairwise(offsets)]


class Snaptokens(Fastokens):
    def __init__(self):
        import snaptokens

        self.tokenizer_class = snaptokens.Tokenizer


class Splintr(Fastokens):
    def __init__(self):
        import splintr

        self.from_json = splintr.from_json

    def load(self, path):
        self.tokenizer = self.from_json(str(path / "tokenizer.json"))
