"""Each library's trainer behind one interface. Like an adapter, one lives in a worker process."""

import io
import sys
from abc import ABC, abstractmethod

from benchmarks import adapters


class Trainer(ABC):
    def give(self, documents):
        """Takes the corpus in the library's favourite form. This is not timed."""
        self.corpus = documents

    @abstractmethod
    def train(self, size):
        """Learns a vocabulary of `size` tokens."""

    @abstractmethod
    def count_tokens(self, texts):
        """The number of tokens that the trained vocabulary gives."""


class KerasBpe(Trainer):
    def __init__(self):
        adapters.KerasBpe()  # It limits TensorFlow's threads, and starts it up.
        import keras_bpe

        self.library = keras_bpe

    def train(self, size):
        self.tokenizer = self.library.train(self.corpus, size, special_tokens=[], progress=False)

    def count_tokens(self, texts):
        return len(self.tokenizer(texts).flat_values)


class KerasBpeWithoutKernel(KerasBpe):
    def __init__(self):
        sys.modules["keras_bpe.engines.native._kernel"] = None
        super().__init__()


class Tokenizers(Trainer):
    def __init__(self):
        import tokenizers

        self.library = tokenizers

    def train(self, size):
        self.use(self.library.models.BPE())
        alphabet = self.library.pre_tokenizers.ByteLevel.alphabet()
        trainer = self.library.trainers.BpeTrainer(
            vocab_size=size, initial_alphabet=alphabet, show_progress=False
        )
        self.tokenizer.train_from_iterator(self.corpus, trainer)

    def use(self, model):
        self.tokenizer = self.library.Tokenizer(model)
        self.tokenizer.pre_tokenizer = self.library.pre_tokenizers.ByteLevel(add_prefix_space=False)

    def count_tokens(self, texts):
        return sum(map(len, self.tokenizer.encode_batch_fast(texts)))


class Gigatoken(Tokenizers):
    """Its trainer returns bare merges, so tokenizers encodes with them."""

    _SEPARATOR = b"<|end of a benchmark document|>"

    def __init__(self):
        super().__init__()
        import gigatoken

        self.train_bpe = gigatoken.train_bpe

    def give(self, documents):
        self.corpus = self._SEPARATOR.join(map(str.encode, documents))

    def train(self, size):
        self.tokens, self.merges = self.train_bpe(self.corpus, size, [], separator=self._SEPARATOR)

    def count_tokens(self, texts):
        from keras_bpe.spec.alphabet import spell

        ids = {spell(token): id for id, token in self.tokens.items()}
        self.use(self.library.models.BPE(ids, [tuple(map(spell, pair)) for pair in self.merges]))
        return super().count_tokens(texts)


class SentencePiece(Trainer):
    """With Llama's settings, which lose no text."""

    def __init__(self):
        import sentencepiece

        self.library = sentencepiece

    def train(self, size):
        self.model = io.BytesIO()
        self.library.SentencePieceTrainer.train(
            sentence_iterator=iter(self.corpus),
            model_writer=self.model,
            model_type="bpe",
            vocab_size=size,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            allow_whitespace_only_pieces=True,
            max_sentence_length=2**16,
            num_threads=1,
            minloglevel=2,
        )

    def count_tokens(self, texts):
        processor = self.library.SentencePieceProcessor(model_proto=self.model.getvalue())
        return sum(map(len, processor.encode(texts, num_threads=1)))
