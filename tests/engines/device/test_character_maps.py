"""Normalizers that rewrite by a table stay on the host, and the ids stay the reference's."""

import pytest

from tests.support import character_maps, device
from tests.support.character_maps import hard_texts, in_many_scripts
from tests.support.pairs import assert_rows_equal
from tests.support.variants import mostly_slow

pytestmark = device.quick_on_numpy


@pytest.mark.parametrize("rule", mostly_slow(character_maps.RULES, quick=["nmt_nfkc", "identity"]))
def test_rules_of_sentencepiece(rule):
    layer, reference = character_maps.by_sentencepiece(normalization_rule_name=rule)
    texts = [*hard_texts(200, "<s>"), *in_many_scripts()[::10], b"\xfe<s>\xff \xff"]
    on_device = device.compiled(layer, 256)
    assert_rows_equal(texts, device.encode(on_device, texts), list(map(reference.encode, texts)))
    # Each text between special tokens is normalized by itself.
    parts = [b" a\xff ", "ﬁ  ".encode()]
    expected = [*reference.encode(parts[0]), reference.bos_id(), *reference.encode(parts[1])]
    assert device.encode(on_device, [b"<s>".join(parts)], "all") == [expected]


@pytest.mark.parametrize("name", mostly_slow(character_maps.CLASSES, quick=["CharBPETokenizer"]))
def test_classes_of_tokenizers(name):
    layer, reference = character_maps.by_tokenizers(name)
    texts = [*hard_texts(200, "<unk>"), *in_many_scripts()[::10], "<u\x01nk>\x02<unk>"]
    device.assert_same_ids(device.compiled(layer, 320), reference, texts)
