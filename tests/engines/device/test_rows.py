"""Templates, truncation and padding, and what `truncated` tells."""

import keras
import numpy as np
import pytest

from keras_bpe import BytePairTokenizer
from tests.support import device, pairs, real_tokenizers
from tests.support.random_text import mixtures

pytestmark = device.quick_on_numpy


@pytest.mark.parametrize(
    ("cut", "pad"), device.variants(("left", "left"), ("right", "right"), ("right", "left"))
)
def test_rows_are_the_references(cut, pad):
    texts = mixtures([" the", "x", " é", "<mask>", " "], 100)
    reference = real_tokenizers.reference("roberta")
    too_long = [len(row.ids) > 7 for row in reference.encode_batch(texts)]
    reference.enable_truncation(7, direction=cut)
    reference.enable_padding(direction=pad, pad_id=1, length=7)
    expected = reference.encode_batch(texts)

    sides = {"truncation_side": cut, "padding_side": pad}
    layer = device.compiled(pairs.real("roberta"), 80, 7, add_special_tokens=True, **sides)
    result = device.outputs(layer, texts)
    assert result["token_ids"].tolist() == [row.ids for row in expected]
    assert result["padding_mask"].tolist() == [row.attention_mask for row in expected]
    assert result["truncated"].tolist() == too_long
    assert [rows.dtype for rows in result.values()] == ["int32", "bool", "bool"]


def test_the_tokenizers_settings_hold_unless_they_are_replaced():
    tokenizer = BytePairTokenizer(
        {"a": 0, "<": 1, ">": 2, "<a>": 3, "<aa>": 4},
        [],
        unsplittable_tokens=["<a>", "<aa>"],
        allowed_special=["<aa>"],
        end_token="<a>",
        add_end_token=True,
    )
    inheriting = device.compiled(tokenizer, 8)
    assert device.encode(inheriting, ["<a><aa>"]) == [[1, 0, 2, 4, 3]]
    assert device.encode(inheriting, ["<a><aa>"], "all") == [[3, 4, 3]]
    strict = device.compiled(tokenizer, 8, allowed_special="none", add_end_token=False)
    assert device.encode(strict, ["<aa>"]) == [[1, 0, 0, 2]]


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("max_bytes", device.variants(6, 1))
def test_a_cut_row_has_the_ids_of_the_whole_characters_that_fit(side, max_bytes):
    tokenizer, reference = pairs.made_up([("a", "a")])
    texts = mixtures("aaé中😀", 300, 6)
    result = device.outputs(device.compiled(tokenizer, max_bytes, truncation_side=side), texts)
    kept = slice(max_bytes) if side == "right" else slice(-max_bytes, None)
    fitting = [text.encode()[kept].decode(errors="ignore") for text in texts]
    pairs.assert_rows_equal(texts, device.unpadded(result), pairs.reference_ids(reference, fitting))
    assert result["truncated"].tolist() == [len(text.encode()) > max_bytes for text in texts]


def test_bytes_are_counted_after_the_steps_on_the_host():
    tokenizer, _ = pairs.made_up(normalizer={"type": "NFC"})
    result = device.outputs(device.compiled(tokenizer, 2), ["e\u0301", "\u0344"])
    assert result["truncated"].tolist() == [False, True]


def test_what_follows_a_rows_length_is_ignored():
    tokenizer, _ = pairs.made_up(added_tokens=[pairs.added("<s>")])
    data = np.frombuffer("<s>é".encode() * 4, np.uint8).reshape(4, 5).copy()
    result = device.compiled(tokenizer, 5)((data, np.array([-1, 2, 4, 5], np.int32)))
    result = {name: keras.ops.convert_to_numpy(rows) for name, rows in result.items()}
    assert device.unpadded(result) == [[], [*b"<s"], [256, 0xC3], [256, 0xC3, 0xA9]]
    assert not result["truncated"].any()


def test_an_empty_batch():
    result = device.outputs(device.compiled(pairs.made_up()[0], 4, 3), [])
    assert [rows.shape for rows in result.values()] == [(0, 3), (0, 3), (0,)]


@pytest.mark.parametrize(("side", "kept"), [("right", b"\0abc"), ("left", b"cde\0")])
def test_to_bytes_keeps_zero_bytes_and_counts_them(side, kept):
    layer = device.compiled(pairs.real("gpt2"), 4, truncation_side=side)
    data, lengths = layer.to_bytes(["a\0", b"\0abcde\0", ""])
    assert list(map(bytes, data)) == [b"a\0\0\0", kept, bytes(4)] and lengths.tolist() == [2, 7, 0]
