"""What a new vocabulary gets beside its merges: from `like`, or else by the usual names."""

import base64
import json

import pytest
import sentencepiece
import tokenizers
import transformers

import keras_bpe
from keras_bpe import Tokenizer
from keras_bpe.cli.main import main
from keras_bpe.formats.sentencepiece_model import read_sentencepiece
from tests.formats import samples
from tests.support import corpora, real_tokenizers
from tests.support.random_text import hard_texts
from tests.support.variants import mostly_slow

CHAT = [{"role": "user", "content": "Is the ferry late?"}, {"role": "assistant", "content": "No."}]
TEXTS = [*samples.SENTENCES, "if x:\n        return 🦩"]


def in_transformers(tokenizer, folder):
    tokenizer.save_pretrained(folder)
    return transformers.AutoTokenizer.from_pretrained(folder)


def tokens_beside_the_text(reference):
    row = reference.encode("a", "b")
    return [
        token for token, added in zip(row.tokens, row.special_tokens_mask, strict=True) if added
    ]


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, ["roberta", "mistral"]))
def test_all_but_the_vocabulary_is_the_models(name, tmp_path):
    old = Tokenizer(real_tokenizers.loaded(name).spec)
    corpus = [*corpora.documents("prose")[:6], *TEXTS * 20]
    size = 700 + len(old.special_tokens) + 1600 * (name in ("whisper", "gemma3"))
    new = keras_bpe.train(corpus, size, like=old, allowed_special="all").core
    assert new.vocabulary_size() == size and new.chat_template == old.chat_template
    assert sorted(new.special_tokens) == sorted(old.special_tokens)
    for role in "start_token_id", "end_token_id", "mask_token_id", "unknown_token_id":
        ours, theirs = (getattr(it, role) for it in (new, old))
        assert ours is theirs is None or new.id_to_token(ours) == old.id_to_token(theirs)
    assert new.count("a weather") == new.count("a") + 1

    saved, original = in_transformers(new, tmp_path), real_tokenizers.shared_reference(name)
    backend, texts = saved.backend_tokenizer, [*TEXTS, *hard_texts(old.special_tokens[:3], 40)]
    assert new.encode_batch(texts).to_list() == saved(texts)["input_ids"]
    assert tokens_beside_the_text(backend) == tokens_beside_the_text(original)
    for text in TEXTS:
        assert new.decode(new.encode(text)) == original.decode(original.encode(text).ids, False)
        if original.pre_tokenizer:
            split = original.pre_tokenizer.pre_tokenize_str
            assert backend.pre_tokenizer.pre_tokenize_str(text) == split(text)
    if old.chat_template:
        expected = saved.apply_chat_template(CHAT)["input_ids"]
        assert new.encode_chat([CHAT]).token_ids.tolist()[: len(expected)] == expected


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_like_a_sentencepiece_model_with_a_character_map(byte_fallback, tmp_path):
    data = samples.sentencepiece_model(
        normalization_rule_name="nmt_nfkc_cf",
        byte_fallback=byte_fallback,
        user_defined_symbols=["<X>"],
        vocab_size=80 + 256 * byte_fallback,
    )
    text = "ZEBRA  ﬁles ① <X> தமிழ் quiz"
    file = samples.write(tmp_path / "tokenizer.model", data)
    new = keras_bpe.train([text] * 3, 37 + 340 * byte_fallback, like=file).core
    normalized = sentencepiece.SentencePieceProcessor(model_proto=data).normalize(text)
    assert new.decode(ids := new.encode(text)) == normalized.replace("▁", " ").strip()
    assert new.token_to_id("<X>") in ids and len(ids) < len(normalized) - 5
    if not byte_fallback:
        with pytest.raises(ValueError, match="no byte fallback.*vocabulary_size over"):
            keras_bpe.train([text], 12, like=file)


def test_the_command_takes_like_with_a_precompiled_map(tmp_path):
    reference = tokenizers.Tokenizer.from_str(json.dumps(samples.character_json()))
    data = samples.sentencepiece_model(normalization_rule_name="nmt_nfkc_cf")
    (rules,) = [step for step in read_sentencepiece(data).normalizers if hasattr(step, "compiled")]
    reference.normalizer = tokenizers.normalizers.Precompiled(base64.b64decode(rules.compiled))
    reference.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    reference.decoder = tokenizers.decoders.Metaspace()
    reference.save(model := str(tmp_path / "like.json"))
    corpus, out = samples.write(tmp_path / "corpus.txt", "Zebre ZEBRE zebres"), tmp_path / "out"
    main(["train", str(corpus), "-o", str(out), "--vocabulary-size", "13", "--like", model])
    saved = tokenizers.Tokenizer.from_file(str(out / "tokenizer.json"))
    assert saved.encode("\uff3aEBRE").tokens == ["▁zebre"]


def test_like_takes_a_layer_and_further_special_tokens():
    layer = keras_bpe.train(TEXTS, 270, special_tokens=["<s>", "</s>"])
    new = keras_bpe.train(["zebra"], 261, like=layer, special_tokens=["<pad>"])
    assert (new.special_tokens, new.pad_token) == (["<s>", "</s>", "<pad>"], "<pad>")
    with pytest.raises(ValueError, match="Leave out pattern"):
        keras_bpe.train(TEXTS, 300, like=layer, pattern="qwen")
    with pytest.raises(ValueError, match="Give one of them"):
        keras_bpe.train(TEXTS, 300, like=layer, continue_from=layer)


@pytest.mark.parametrize(
    "roles",
    [
        {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>", "mask": "<mask>"},
        {"cls": "[CLS]", "sep": "[SEP]", "pad": "[PAD]", "unk": "[UNK]", "mask": "[MASK]"},
        {"eos": "<|endoftext|>"},
    ],
)
def test_without_like_a_pair_is_separated_and_each_role_is_saved(roles, tmp_path):
    new = keras_bpe.train(TEXTS, 300, special_tokens=roles.values()).core
    saved = in_transformers(new, tmp_path)
    assert {role: getattr(saved, f"{role}_token") for role in roles} == roles
    ids = saved("the cat", " is here")["input_ids"]
    assert new.encode("the cat", text_pair=" is here") == ids
    assert saved.decode(ids) == f"the cat{roles.get('sep') or roles['eos']} is here"
    assert saved.decode(new.encode("the cat")) == "the cat"
    ended = new.replace(add_end_token=True).encode("the cat", text_pair=" is here")
    assert ended == [*ids, new.end_token_id]
