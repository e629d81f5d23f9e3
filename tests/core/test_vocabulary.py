"""What a tokenizer tells about its tokens, and the words that it takes."""

import json
import random
import shutil
import string

import llguidance
import pytest
import tokenizers
import transformers

import keras_bpe
from keras_bpe import Tokenizer
from keras_bpe.formats.word_patterns import pattern_of, words_in
from tests.formats import samples
from tests.support import chat_templates, real_tokenizers
from tests.support.random_text import hard_texts
from tests.support.variants import mostly_in_integration, mostly_slow


class ForGuidance:
    def __init__(self, tokenizer):
        self.tokens, self.special_token_ids = tokenizer.token_bytes(), tokenizer.special_token_ids
        self.eos_token_id, self.bos_token_id = tokenizer.end_token_id, tokenizer.start_token_id
        self._tokenizer = tokenizer

    def __call__(self, text):
        return self._tokenizer.encode(text)


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, ["gpt2", "mistral"]))
def test_llguidance_follows_a_grammar_by_token_bytes(name):
    ours, reference = real_tokenizers.core(name), real_tokenizers.shared_reference(name)
    guidance = llguidance.LLTokenizer(llguidance.TokenizerWrapper(ForGuidance(ours)))
    grammar = llguidance.LLMatcher.grammar_from_regex(" ?New York\n(é|東京|🦩)+ [0-9]+")

    def accepts(text):
        matcher = llguidance.LLMatcher(guidance, grammar, log_level=0)
        ids = reference.encode(text, add_special_tokens=False).ids
        return matcher.consume_tokens(ids) and matcher.is_accepting()

    assert accepts("New York\n東京🦩é 2024") and not accepts("NewYork\n東京🦩é 2024")


def test_token_bytes_of_added_tokens_and_of_unused_ids(tmp_path):
    samples.write(tmp_path / "tokenizer.json", samples.byte_level_json())
    added = {"added_tokens_decoder": {"302": {"content": "<é>"}}}
    samples.write(tmp_path / "tokenizer_config.json", added)
    layer = keras_bpe.BytePairTokenizer.from_pretrained(tmp_path)
    assert layer.token_bytes()[300:] == [b"<|endoftext|>", b"", "<é>".encode()]


def many_words(count):
    rng, han = random.Random(0), list(map(chr, range(0x4E00, 0x5600)))
    alphabets = han, string.ascii_letters + "_0", "ab(|).\\?:"
    words = ["<span>", "<details>", "0xFF", "<0", " spin_lock", " spin_lock_irq"]
    words += ("".join(rng.choices(alphabets[at % 3], k=rng.randint(3, 9))) for at in range(count))
    return list(dict.fromkeys(words))


@pytest.mark.parametrize("count", mostly_in_integration([300, 11_000], [300]))
def test_llama_2_with_many_added_words_saves_and_loads(count, tmp_path):
    words = many_words(count)
    new = real_tokenizers.core("llama2").with_tokens(words)
    assert new.vocabulary_size() > 32_000 + count / 1.1
    texts = [f"{a}{b} {a}" for a, b in zip(words, reversed(words), strict=True)]
    texts += [*hard_texts(["<s>"], 40), "<span><0x41>", "<details><s><span>", "<span><unk>"]
    new.save_pretrained(tmp_path)
    reference = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    again = Tokenizer.from_pretrained(tmp_path)
    for allowed in "all", "none":
        reference.encode_special_tokens = allowed == "none"
        expected = [row.ids for row in reference.encode_batch(texts)]
        for ours in new, again:
            assert ours.encode_batch(texts, allowed_special=allowed).to_list() == expected

    again.with_tokens(["kmalloc_array"]).save_pretrained(tmp_path / "more")
    more = tokenizers.Tokenizer.from_file(str(tmp_path / "more" / "tokenizer.json"))
    assert more.encode("<span>kmalloc_array").tokens == ["▁", "<span>", "kmalloc_array"]


def test_a_list_of_words_is_read_back_from_its_pattern_and_from_no_other():
    words = many_words(300)
    assert sorted(words_in(pattern_of(words))) == sorted(words)
    for other in "a|b", "(?:a|ab)", "(?:a+)", "(?:b|a)c", r"(?:\d)", "(?:a|)", "(?:", ")", "":
        assert words_in(other) == []


@pytest.mark.parametrize("change", [{}, {"ignore_merges": False}])
def test_a_split_by_words_in_another_file_keeps_its_meaning(change, tmp_path):
    reference = tokenizers.Tokenizer.from_str(json.dumps(samples.character_json()))
    words = [token for token in reference.get_vocab() if len(token) > 1 and token.isalpha()]
    split = tokenizers.pre_tokenizers.Split
    by_words = split(tokenizers.Regex(pattern_of(words)), "isolated")
    reference.pre_tokenizer = tokenizers.pre_tokenizers.Sequence([split(" ", "removed"), by_words])
    content = json.loads(reference.to_str())
    content["model"] |= {"ignore_merges": True, "merges": []} | change
    file = samples.write(tmp_path / "tokenizer.json", content)
    expected = tokenizers.Tokenizer.from_file(str(file)).encode_batch(samples.SENTENCES)
    ours = Tokenizer.from_pretrained(file).encode_batch(samples.SENTENCES)
    assert ours.to_list() == [row.ids for row in expected]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("smollm2", [" SmolLM", "Hugging Face", "SmolLM, trained"]),
        pytest.param("qwen3", [" XML tags", "user query."], marks=pytest.mark.slow),
    ],
)
def test_words_of_the_chat_template_are_ordinary(name, words, tmp_path):
    new = Tokenizer(real_tokenizers.loaded(name).spec).with_tokens(words)
    new.save_pretrained(tmp_path)
    reference = transformers.AutoTokenizer.from_pretrained(tmp_path)
    chat = [{"role": "user", "content": "(".join(words)}]
    for ours in new, Tokenizer.from_pretrained(tmp_path):
        assert [ours.encode(word) for word in words] == [[ours.token_to_id(w)] for w in words]
        ids = ours.encode_chat([chat]).token_ids.tolist()
        assert ids == reference.apply_chat_template(chat)["input_ids"]


@pytest.mark.parametrize("name", mostly_slow(["llama3", "gemma3", "gptoss", "qwen3"], ["llama3"]))
def test_generating_stops_where_the_mask_ends(name):
    tokenizer = real_tokenizers.core(name)
    if name == "llama3":
        tokenizer = tokenizer.replace(end_token="<|end_of_text|>")
    if name == "gptoss":
        tokenizer = tokenizer.replace(chat_template=chat_templates.templates()["gptoss"])
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    row = tokenizer.encode_chat([chat])
    *reply, stop = row.token_ids[row.assistant_mask.astype(bool)].tolist()
    assert stop in tokenizer.end_token_ids and not set(reply) & set(tokenizer.end_token_ids)


@pytest.mark.parametrize(
    ("flag", "model", "is_fixed"),
    [
        pytest.param(True, {"model_type": "mistral"}, True, marks=pytest.mark.integration),
        pytest.param(True, {"model_type": "llama"}, False, marks=pytest.mark.integration),
        pytest.param(False, {"model_type": "mistral"}, False, marks=pytest.mark.slow),
        pytest.param(
            True,
            {"model_type": "mistral", "transformers_version": "5.1.0"},
            False,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_fix_mistral_regex_as_in_transformers(flag, model, is_fixed, tmp_path):
    shutil.copy(real_tokenizers.folder("llama3") / "tokenizer.json", tmp_path)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "fix_mistral_regex": flag}
    samples.write(tmp_path / "tokenizer_config.json", config)
    samples.write(tmp_path / "config.json", model)
    text = "'The' HTTPServer's 12345 camelCase"
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path)(text)["input_ids"]
    assert Tokenizer.from_pretrained(tmp_path).encode(text) == expected
    assert (expected != real_tokenizers.shared_reference("llama3").encode(text).ids) == is_fixed
