import io
import json
import subprocess
import sys

import pytest
import tokenizers

from keras_bpe.cli.main import main
from tests.support import real_tokenizers
from tests.support.other_references import sentencepiece_processor
from tests.support.processes import ROOT


@pytest.fixture
def run(capsysbinary, monkeypatch):
    def run(command, model, *arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        model = real_tokenizers.folder(model) if model in real_tokenizers.NAMES else model
        status = main([command, *map(str, (model, *arguments))])
        output, errors = capsysbinary.readouterr()
        return status, output, errors.decode()

    return run


def lines(output):
    return [json.loads(line) for line in output.splitlines()]


def test_encode_arguments_files_and_lines(run, tmp_path):
    (tmp_path / "text").write_bytes(b"\xef\xbb\xbfHello\r\n\r\n world\n")
    options = ("--allowed-special", "none", "<|endoftext|>", "--lines", "-f", tmp_path / "text")
    _, output, _ = run("encode", "gpt2", *options)
    expected = [[27, 91, 437, 1659, 5239, 91, 29], [15496], [], [995]]
    assert lines(output) == [{"ids": ids} for ids in expected]


def test_any_bytes_come_back_through_a_pipe(run):
    data = bytes(range(256)) + b"\r\n<|endoftext|>"
    _, ids, _ = run("encode", "gpt2", stdin=data)
    assert run("decode", "gpt2", "--raw", stdin=ids) == (0, data, "")


def test_decode_reads_ids_as_people_write_them(run):
    stdin = b'\xef\xbb\xbf{"ids": [15496]}\r\n\r\n[995, 50256]\n15496, 995\n[]'
    _, output, _ = run("decode", "gpt2", "--skip-special-tokens", 0, 0, "-f", "-", stdin=stdin)
    assert [line["text"] for line in lines(output)] == ["!!", "Hello", " world", "Hello world", ""]


def test_explain(run):
    _, output, _ = run("explain", "roberta", "Hi\n <mask>[b]😀")
    reference = real_tokenizers.reference("roberta").encode(
        "Hi\n <mask>[b]😀", add_special_tokens=False
    )
    header, *rows = (line.split() for line in output.decode().splitlines())
    assert header == ["piece", "placeholder", "token", "id"]
    assert rows[1] == ["'\\n", "<mask>'", "maskĴ4", "<mask>", "50264"]
    assert [int(row[-1]) for row in rows] == reference.ids


def test_check_names_sources_losses_and_the_first_difference(run, tmp_path):
    (tmp_path / "good").write_text("Hello")
    (tmp_path / "bad").write_text("ab\x04c")
    status, output, _ = run("check", "smollm2", tmp_path / "good", tmp_path / "bad")
    report = output.decode()
    assert status == 1
    assert "tokenizer.json" in report and "end: '<|im_end|>' (2)" in report
    assert "04" in report.partition("Losses")[2].partition("Round trips")[0]
    assert "good: exact" in report and "bad: differs at byte 2" in report


def test_convert(run, tmp_path):
    model = real_tokenizers.mistral_file("tokenizer.model.v1")
    assert run("convert", model, tmp_path / "out.json") == (0, b"", "")
    converted = tokenizers.Tokenizer.from_file(str(tmp_path / "out.json"))
    text = "Hello   wörld 😀"
    expected = sentencepiece_processor("tokenizer.model.v1").encode(text)
    assert converted.encode(text, add_special_tokens=False).ids == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("decode", "gpt2", "1", "x"), "the arguments: expected ids"),
        (("decode", "gpt2", "99999"), "no token has the id 99999"),
        (("encode", "gpt2", "-f", "missing.txt"), "missing.txt"),
        (("encode", "gpt2", "a", "--allowed-special", "<s>"), "only special tokens"),
        (("encode", "./no/such/folder", "a"), "no/such/folder"),
    ],
)
def test_an_error_is_one_line(run, arguments, message):
    status, output, errors = run(*arguments)
    assert (status, output, errors.count("\n")) == (1, b"", 1)
    assert message in errors


def test_standard_error_is_for_our_own_messages(tmp_path):
    (tmp_path / "tokenizer.json").write_text("<!DOCTYPE html><title>404</title>")
    command = [sys.executable, "-m", "keras_bpe.cli", "encode", tmp_path, "a"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "tokenizer.json" in line and "HTML" in line


def test_a_text_that_names_a_file_is_refused(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("Hello")
    status, output, errors = run("encode", "gpt2", "notes.txt")
    assert status == 1 and "use --file" in errors and not output


def test_decode_escapes_what_a_terminal_would_obey(run):
    text = "é\x1b[2J\x7f\x9b\x85\u2028"
    _, output, _ = run("decode", "gpt2", *real_tokenizers.reference("gpt2").encode(text).ids)
    assert output.decode().strip().isprintable() and lines(output) == [{"text": text}]


def test_count(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "long.txt").write_text("word " * 11)
    (tmp_path / "rows.jsonl").write_text('{"text": "Hello world"}\n{"text": "Hi"}\n')
    (tmp_path / "bad.jsonl").write_text("oops")
    long = len(real_tokenizers.reference("gpt2").encode("word " * 11))
    table = f"{long} long.txt\n 3 rows.jsonl\n{long + 3} total\n".encode()
    assert run("count", "gpt2", "long.txt", "rows.jsonl") == (0, table, "")
    assert run("count", "gpt2", "rows.jsonl", "--add-end-token") == (0, b"5 rows.jsonl\n", "")
    assert run("count", "gpt2", stdin=b"Hello world") == (0, b"2\n", "")
    status, output, errors = run("count", "gpt2", "missing", "*.jsonl", "--json")
    assert lines(output) == [{"files": [{"file": "rows.jsonl", "tokens": 3}], "total": 3}]
    assert status == 1 and "missing" in errors and "bad.jsonl: Line 1" in errors
