import json
import pickle
import runpy
import sys
import sysconfig
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
import tokenizers

import keras_bpe
from keras_bpe.cli.main import main
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.spec.description import AddedToken
from keras_bpe.spec.plain import PlainEncoder
from keras_bpe.training import start
from keras_bpe.training.counting import PieceCounter
from tests.support import engines, real_tokenizers
from tests.support.processes import ROOT

SPECIALS = ["<pad>", "<|beginoftext|>", "<|endoftext|>"]
SOURCES = sorted(Path(sysconfig.get_path("stdlib"), "email").glob("*.py"))
TEXTS = ["the cat sat on the mat\n\n", "the dog, the 1234 logs", "naïve 日本語 HTTPServer's\r\n"]


def reloaded(tokenizer, folder):
    tokenizer.save_pretrained(folder)
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


def test_source_code_gives_tokens_of_newlines(tmp_path):
    settings = {"special_tokens": SPECIALS, "pattern": "digits"}
    learned = keras_bpe.train(SOURCES, 2000, **settings).get_vocabulary()
    assert {"ĊĊ", "ĊĊĠĠĠ", "ĊĠĠĠĠĠĠĠ"} <= set(learned) and "Ċ" * 5 not in learned
    assert not [token for token in learned if len(token) > 1 and set(token) & set("0123456789")]

    tokenizer = keras_bpe.train(SOURCES, 2000, forced_tokens=["\n" * 5], **settings)
    assert tokenizer.vocabulary_size() == 2000
    assert tokenizer.get_vocabulary()[:1990] == learned[:1990]
    assert (tokenizer.special_token_ids, tokenizer.end_token_id) == ([0, 1, 2], 2)
    texts = ["#include <set>" + "\n" * 5, "a<|endoftext|>b", *TEXTS, SOURCES[0].read_text("utf-8")]
    ids = tokenizer(texts).to_list()
    assert tokenizer.id_to_token(ids[0][-1]) == "Ċ" * 5
    assert ids == [encoding.ids for encoding in reloaded(tokenizer, tmp_path).encode_batch(texts)]


@pytest.mark.parametrize("pattern", [*start.FAMILIES, r"\p{L}+"])
def test_hugging_face_reads_each_pattern_alike(pattern, tmp_path):
    spec = start.from_bytes(pattern, [])
    pieces = Counter(piece.encode() for text in TEXTS for piece in PlainEncoder(spec).pieces(text))
    tokenizer = keras_bpe.train(pieces, 280, pattern=pattern)
    encoder, reference = PlainEncoder(setup_of(tokenizer).spec), reloaded(tokenizer, tmp_path)
    for text in TEXTS:
        assert encoder.encode(text) == reference.encode(text).ids
        assert encoder.decode(encoder.encode(text)) == text.encode()


def test_no_merge_gives_a_special_token_or_crosses_documents():
    with pytest.warns(UserWarning, match="too small for 300 tokens, so the vocabulary has 259"):
        tokenizer = keras_bpe.train(["<s>", "<s>", "ab"], 300, special_tokens=["<s>"], pattern=".+")
    assert tokenizer.get_vocabulary()[257:] == ["<s", "ab"]


@pytest.mark.parametrize("installation", [nullcontext, engines.without_kernel])
def test_a_counter_reads_only_control_tokens_as_text_and_can_be_pickled(installation):
    added = [AddedToken(content, special=False) for content in ("[x]", "[y]")]
    spec = replace(start.from_bytes("gpt2", ["<s>"]).with_added_tokens(added), chat_template="[y]")
    documents = [b"a a[x]", b"", b" a<s>\xff", b"[y]"]
    expected = {b"a": 1, b" a": 2, b"<": 1, b"s": 1, b">\xff": 1, b"[": 1, b"y": 1, b"]": 1}
    with installation():
        count = PieceCounter(spec)
        assert count(documents) == pickle.loads(pickle.dumps(count))(documents) == expected


def test_a_codec_stream_trains_as_its_documents_do(tmp_path):
    stream = tmp_path / "corpus"
    stream.write_bytes(keras_bpe.DocumentCodec().encode(reversed(TEXTS)))
    tokenizer = keras_bpe.train(stream, 280, document_codec="eof")
    assert tokenizer.get_vocabulary() == keras_bpe.train(TEXTS, 280).get_vocabulary()
    assert tokenizer.get_config()["document_codec"] == "eof"


@pytest.mark.parametrize(
    "name",
    ["gpt2", *(pytest.param(name, marks=pytest.mark.slow) for name in ("pythia", "llama3"))],
)
def test_continuing_moves_no_id(name, tmp_path, capsys):
    base = keras_bpe.BytePairTokenizer(real_tokenizers.core(name))
    size, text = base.vocabulary_size(), "ქართული ენა და ქართული დამწერლობა, said the zyzzyva"
    tokenizer = keras_bpe.train(
        [text], size + 20, continue_from=base, special_tokens=["<new>"], report=True
    )
    assert tokenizer.get_vocabulary()[: size + 1] == [*base.get_vocabulary(), "<new>"]
    assert tokenizer.vocabulary_size() == size + 20
    encoder, reference = PlainEncoder(setup_of(tokenizer).spec), reloaded(tokenizer, tmp_path)
    ids = reference.encode(text + "<new>", add_special_tokens=False).ids
    assert encoder.encode(text + "<new>") == ids and max(ids) > size
    assert f"{len(text.encode())} bytes, {len(ids) - 1} tokens" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"vocabulary_size": 256, "special_tokens": ["<s>"]},
            "vocabulary_size is an integer from 257",
        ),
        ({"vocabulary_size": 300.0}, "vocabulary_size is an integer"),
        ({"min_frequency": 0}, "min_frequency is an integer from 1"),
        ({"pattern": "gpt-2"}, "a regex, or one of gpt2"),
        ({"pattern": "qwen", "continue_from": "anywhere"}, "keeps its own split"),
        ({"special_tokens": "<s>"}, "collection of strings"),
        ({"special_tokens": ["<s>", "<s>"]}, "twice"),
        ({"special_tokens": ["<s>\n"]}, "line break"),
        ({"special_tokens": ["\ufeff<s>"]}, "byte order mark"),
        ({"special_tokens": ["<a>,<b>"]}, "several tokens"),
        ({"forced_tokens": [" spin_lock"]}, "with_tokens"),
        ({"special_tokens": ["§"]}, "ordinary token already"),
        ({"special_tokens": ["<s>"], "forced_tokens": ["<s>"]}, "is a special token"),
        ({"special_tokens": ["aa"], "forced_tokens": ["aaa"]}, "No merges can reach"),
        ({"forced_tokens": ["two words"]}, r"turns it into \['two', ' words'\]"),
        ({"forced_tokens": ["long"], "max_token_length": 3}, "max_token_length=3"),
        ({"forced_tokens": ["abcd"], "vocabulary_size": 257}, "Use 260 or more"),
        ({"pad_token": "<pad>"}, "not in the vocabulary"),
    ],
)
def test_bad_settings_fail_before_the_corpus_is_read(settings, message):
    unread = iter(TEXTS)
    with pytest.raises((ValueError, TypeError), match=message):
        keras_bpe.train(unread, **{"vocabulary_size": 300, **settings})
    assert list(unread) == TEXTS


def test_an_empty_corpus_is_an_error():
    with pytest.raises(ValueError, match="holds no text"):
        keras_bpe.train([], 300)


def test_the_command(tmp_path, capsys):
    corpus, output = tmp_path / "corpus.jsonl", tmp_path / "trained"
    corpus.write_text("".join(json.dumps({"body": text}) + "\n" for text in TEXTS))
    command = ["train", str(corpus), "--text-key=body", "--vocabulary-size=280"]
    command += ["--special-token=<|endoftext|>", r"--forced-token=\t\t\t"]
    assert main([*command, "-o", str(corpus / "within")]) == 1
    assert "is a file" in capsys.readouterr().err

    assert main([*command, "-o", str(output)]) == 0
    reference = tokenizers.Tokenizer.from_file(str(output / "tokenizer.json"))
    assert reference.encode("\t\t\t").tokens == ["ĉĉĉ"]
    tokens = sum(len(reference.encode(text).ids) for text in TEXTS)
    report = capsys.readouterr().out
    assert f"Bytes per token: {len(''.join(TEXTS).encode()) / tokens:.3f}" in report
    assert r"'\t\t\t'" in report.partition("Whitespace tokens")[2]


def test_the_example(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["train_multi.py"])
    runpy.run_path(str(ROOT / "examples/train_multi.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert output.count("come back exactly") == 3 and "with <|endoftext|> as text" in output


def test_the_usual_special_tokens_get_their_roles():
    tokenizer = keras_bpe.train(["abab"], 260, special_tokens=SPECIALS[::-1])
    assert (tokenizer.end_token_id, tokenizer.start_token_id, tokenizer.pad_token_id) == (0, 1, 2)


@pytest.mark.parametrize("tokens", [["<s>", "</s>"], ["<bos>", "<eos>"]])
def test_other_usual_names_get_their_roles(tokens):
    tokenizer = keras_bpe.train(["abab"], 260, special_tokens=tokens)
    assert [tokenizer.start_token, tokenizer.end_token] == tokens


def test_what_train_gives_by_default_can_pack():
    tokenizer = keras_bpe.train(["abab"], 258)
    assert tokenizer.special_tokens == [tokenizer.end_token] == ["<|endoftext|>"]
    _, labels, _ = next(iter(keras_bpe.pack(["abab"], tokenizer, 2)))
    assert labels.numpy().tolist() == [257, 0]
    assert not keras_bpe.train(["abab"], 258, special_tokens=[]).special_tokens


def test_the_command_never_trains_on_its_own_output(tmp_path, capsys):
    (tmp_path / "text").write_text("abab")
    assert main(["train", str(tmp_path), "-o", str(tmp_path / "out"), "--vocabulary-size", "257"])
    assert "within the corpus" in capsys.readouterr().err
