import pytest
import tokenizers

from keras_bpe.formats.loading import load
from keras_bpe.spec.losses import losses
from tests.formats import samples
from tests.formats.pipelines import ADDED_TEXTS, pipelines
from tests.formats.samples import write


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gpt2", []),
        ("llama3", []),
        ("roberta", ["before '<mask>'"]),
        ("qwen3", ["NFC"]),
        ("smollm2", ["0x04, 0x06, 0x13, 0x14, 0x16, 0x1D, 0xF1, 0xF2", "never in valid UTF-8"]),
        ("llama2", ["' ' is added after added tokens", "'▁' in the text comes back as ' '"]),
        ("gemma3", ["'▁' in the text comes back as ' '"]),
    ],
)
def test_real_tokenizers(name, expected):
    for loss, words in zip(losses(samples.real(name).spec), expected, strict=True):
        assert words in loss


def test_a_loss_is_named_just_where_the_reference_loses_something(tmp_path):
    probes = [" a", "a", *samples.SENTENCES, "A-e  $ ²", *(f"a {text} b" for text in ADDED_TEXTS)]
    for name, content in pipelines().items():
        path = write(tmp_path / "tokenizer.json", content)
        reference = tokenizers.Tokenizer.from_file(str(path))
        ids = [reference.encode(text, add_special_tokens=False).ids for text in probes]
        lossless = reference.decode_batch(ids, skip_special_tokens=False) == probes
        assert (losses(load(path).spec) == []) == lossless, name
