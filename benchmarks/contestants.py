"""Who is timed. A new contestant is an adapter and a line here."""

from dataclasses import dataclass

from benchmarks import adapters, trainers


@dataclass(frozen=True)
class Contestant:
    """
    Attributes:
        clashes: Requirements that cannot be installed beside the project's own.
        share: The part of each batch that it is given, if it is too slow for all of it.
        cannot_load: The names of the real tokenizers that it refuses.
    """

    name: str
    adapter: type[adapters.Adapter | trainers.Trainer]
    clashes: tuple[str, ...] = ()
    share: float = 1
    cannot_load: tuple[str, ...] = ()

    @property
    def is_ours(self):
        return issubclass(self.adapter, adapters.KerasBpe | adapters.KerasBpeCore)


OURS = Contestant("keras_bpe", adapters.KerasBpe)
OURS_EAGER = Contestant("keras_bpe, eager", adapters.KerasBpeEager)
CORE = Contestant("keras_bpe, Tokenizer", adapters.KerasBpeCore)
NATIVE = Contestant("keras_bpe, native", adapters.KerasBpeNative)
GIGATOKEN = Contestant("gigatoken 0.10", adapters.Gigatoken, ("gigatoken==0.10.0",))
FASTOKENS = Contestant("fastokens 0.3", adapters.Fastokens, ("fastokens==0.3.5",))
SNAPTOKENS = Contestant(
    "snaptokens 0.2", adapters.Snaptokens, ("snaptokens==0.2.6",), cannot_load=("llama2",)
)
SPLINTR = Contestant("splintr 0.22", adapters.Splintr, ("splintr-rs==0.22.*",))
TIKTOKEN = Contestant("tiktoken", adapters.Tiktoken)
REFERENCE = Contestant("tokenizers 0.23", adapters.Tokenizers)
SENTENCEPIECE = Contestant("sentencepiece", adapters.SentencePiece)
TOKENIZERS_1 = Contestant("tokenizers 1.0", adapters.CompiledTokenizers, ("tokenizers==1.0.1",))
KERAS_HUB = Contestant(
    "keras-hub 0.32", adapters.KerasHub, ("keras-hub==0.32.0", "keras==3.15.1"), share=1 / 8
)
