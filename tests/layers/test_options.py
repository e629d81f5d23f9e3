import doctest
import json

import pytest
import tensorflow as tf

from keras_bpe import BytePairTokenizer
from keras_bpe.layers import byte_pair_tokenizer
from tests.support import pairs, real_tokenizers
from tests.support.random_text import mixtures

AS_TEXT = [27, 91, 437, 1659, 5239, 91, 29]
VOCABULARY = {"!": 0, "a": 1, "b": 2, "ab": 3, "Ġ": 4, "<s>": 5, "</s>": 6, "<pad>": 7}


def small(**options):
    options.setdefault("unsplittable_tokens", ["<s>", "</s>", "<pad>"])
    return BytePairTokenizer(VOCABULARY, ["a b"], **options)


def test_the_docstring_example():
    results = doctest.testmod(byte_pair_tokenizer)
    assert results.attempted and not results.failed


def test_end_of_text_is_special_unless_it_is_not_allowed(engine):
    gpt2 = pairs.real("gpt2", engine)
    for allowed_special, ids in (
        ("all", [50256]),
        (None, [50256]),
        ("none", AS_TEXT),
        ([], AS_TEXT),
    ):
        assert gpt2("<|endoftext|>", allowed_special).numpy().tolist() == ids
        assert gpt2.detokenize(ids) == "<|endoftext|>"


def test_allowed_special_per_layer_and_per_call(engine):
    layer = pairs.real("roberta", engine).with_special_tokens(allowed_special={"</s>"})
    reference = real_tokenizers.reference("roberta")
    start, end = pairs.reference_ids(reference, ["<s>", "</s>"], "none")
    assert layer(["<s></s>"]).to_list() == [[*start, 2]]
    assert layer(["<s></s>"], allowed_special=["<s>"]).to_list() == [[0, *end]]
    assert layer(["<s></s>"], "all").to_list() == [[0, 2]]


def test_the_constructor_takes_paths_or_values():
    folder = real_tokenizers.folder("gpt2")
    vocabulary = json.loads((folder / "vocab.json").read_bytes())
    merges = (folder / "merges.txt").read_text("utf-8").splitlines()[1:]
    reference = real_tokenizers.reference("gpt2")
    text = "Unheard-of ## text<|endoftext|> ६"
    for arguments in ((folder / "vocab.json", str(folder / "merges.txt")), (vocabulary, merges)):
        layer = BytePairTokenizer(*arguments, unsplittable_tokens=["<|endoftext|>"])
        assert layer.core.encode(text) == reference.encode(text).ids


def test_from_the_hub():
    real_tokenizers.folder("gpt2")  # Skips where the hub is out of reach.
    layer = BytePairTokenizer.from_pretrained("openai-community/gpt2", add_prefix_space=True)
    expected = pairs.reference_ids(real_tokenizers.reference("gpt2"), [" Hello", " Hello", ""])
    assert layer(["Hello", " Hello", ""]).to_list() == expected
    assert (layer.start_token_id, layer.end_token_id, layer.pad_token_id) == (50256, 50256, 50256)


def test_the_mask_comes_from_lengths(engine):
    layer = small(engine=engine, sequence_length=3, return_padding_mask=True)
    ids, mask = layer(["a!", "", "aaab"])
    assert ids.numpy().tolist() == [[1, 0, 0], [0, 0, 0], [1, 1, 3]]
    assert mask.numpy().tolist() == [[True, True, False], [False] * 3, [True] * 3]
    assert list(layer.detokenize(ids, padding_mask=mask).numpy()) == [b"a!", b"", b"aaab"]


def test_tokens_as_strings_and_skipping_specials():
    named = {"start_token": "<s>", "end_token": "</s>", "pad_token": "<pad>"}
    layer = small(
        sequence_length=5, dtype="string", add_start_token=True, add_end_token=True, **named
    )
    assert layer("ab ").numpy().tolist() == [b"<s>", b"ab", "Ġ".encode(), b"</s>", b"<pad>"]
    assert layer.detokenize([5, 3, 6, 7], skip_special_tokens=True) == "ab"
    assert small(dtype="int64")(["a"]).dtype == tf.int64


@pytest.mark.parametrize("name", ["roberta", "whisper", "llama2"])
def test_templates_truncation_and_padding_are_the_references(name, engine):
    layer = pairs.real(name, engine).with_special_tokens(
        [], add_special_tokens=True, return_padding_mask=True
    )
    reference = real_tokenizers.reference(name)
    first, second = (mixtures([" a", " b", " c"], 200, 9, seed) for seed in (0, 1))
    for length, cut, padding in [(8, "right", "left"), (9, "left", "right")]:
        layer.sequence_length, layer.truncation_side, layer.padding_side = length, cut, padding
        reference.enable_truncation(length, direction=cut)
        reference.enable_padding(direction=padding, pad_id=layer.pad_token_id, length=length)
        for text_pair, inputs in ((None, first), (second, list(zip(first, second, strict=True)))):
            ids, mask = layer(first, text_pair=text_pair)
            expected = reference.encode_batch(inputs)
            assert ids.numpy().tolist() == [row.ids for row in expected]
            assert mask.numpy().tolist() == [row.attention_mask for row in expected]


def test_the_template_does_not_double_start_and_end(engine):
    options = {"add_special_tokens": True, "add_start_token": True, "add_end_token": True}
    layer = pairs.real("roberta", engine).with_special_tokens(**options)
    assert layer(["Hi"]).to_list() == [real_tokenizers.reference("roberta").encode("Hi").ids]
    _, starts, ends = layer.tokenize_with_offsets("Hi")
    assert (starts.numpy().tolist(), ends.numpy().tolist()) == ([0, 0, 0], [0, 2, 0])


def test_llama2_specials(engine):
    layer, text = pairs.real("llama2", engine), "<s><s>Hello</s><unk> <s>World</s></s>"
    assert layer(text).numpy().tolist() == [1, 1, 15043, 2, 0, 259, 1, 2787, 2, 2]
    assert layer(text, "none").numpy().tolist() == [
        *(529, 29879, 5299, 29879, 29958, 10994, 829, 29879, 5299, 2960),
        *(29958, 529, 29879, 29958, 14058, 829, 29879, 2565, 29879, 29958),
    ]


def test_llama3_keeps_newlines_together():
    layer = pairs.real("llama3").with_special_tokens(add_start_token=True)
    tokens = layer.detokenize(layer("#include <set>" + "\n" * 5)[:, None]).numpy().tolist()
    assert tokens == [b"<|begin_of_text|>", b"#include", b" <", b"set", b">\n\n\n\n\n"]


def test_more_special_tokens_move_no_id():
    gpt2, reference = pairs.real("gpt2"), real_tokenizers.reference("gpt2")
    derived = gpt2.with_special_tokens(["<pad>", "<|endoftext|>", "<|user|>"], pad_token="<pad>")
    reference.add_special_tokens(["<pad>", "<|user|>"])
    text = "a<|user|> b<pad><|endoftext|>"
    assert derived.core.encode(text) == reference.encode(text).ids
    assert derived.get_vocabulary() == [*gpt2.get_vocabulary(), "<pad>", "<|user|>"]
    assert (derived.pad_token_id, gpt2.special_tokens) == (50257, ["<|endoftext|>"])


def test_vocabulary_look_ups():
    layer = small()
    assert (layer.vocabulary_size(), layer.token_to_id("ab"), layer.id_to_token(3)) == (8, 3, "ab")
    assert layer.special_token_ids == [5, 6, 7]
    with pytest.raises(KeyError, match="'c' is not in the vocabulary"):
        layer.token_to_id("c")
    with pytest.raises(ValueError, match="No token has the id -1"):
        layer.id_to_token(-1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unsplittable_tokens": ["<s>", "<mask>"]}, "'<mask>', which is not in the vocabulary"),
        ({"unsplittable_tokens": "<s>"}, r"such as \['<s>'\]"),
        ({"pad_token": "[PAD]"}, r"pad_token names '\[PAD\]'"),
        ({"allowed_special": "<s>"}, '"all", "none" or a collection'),
        ({"allowed_special": ["ab"]}, "only special tokens and chat markers can be"),
        ({"add_end_token": True}, "no end token. Pass end_token"),
        ({"sequence_length": 0}, "integer from 1 to"),
        ({"sequence_length": 10**12}, "integer from 1 to 16,777,216"),
        ({"padding_side": "both"}, 'padding_side is "left" or "right"'),
        ({"dtype": "float32"}, 'integer type or "string"'),
        ({"engine": "fast"}, "engine is"),
        ({"unsplittable_tokens": ["Ġ"]}, "spells the bytes b' ' of ordinary text"),
        ({"unsplittable_tokens": {"pad_token": "<pad>"}}, "not a dict"),
        ({"add_end_token": "false"}, "True or False"),
        ({"pad_token": 5}, "a token's text"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small(**options)


def test_a_dtype_too_small_for_the_ids():
    with pytest.raises(ValueError, match="cannot hold ids up to 50256"):
        pairs.real("gpt2").with_special_tokens(dtype="int16")
