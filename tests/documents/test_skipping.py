"""`on_error="skip"`: the result is that of the corpus without its faults, which are counted."""

import gzip
import json
import random
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import keras_bpe
from keras_bpe.cli.main import main
from tests.support.corpora import documents_in
from tests.support.packing import as_lists, contents, expected_rows, shard_contents, small

BAD_LINES = {
    "no text": b'{"text": null}',
    "a lone surrogate": rb'{"text": "cut emoji \ud83d"}',
    "not JSON": b'{"text": "cut sh',
    "not UTF-8 text": '{"text": "caf\xe9"}'.encode("latin-1"),
    "no text_key": b'{"title": "a"}',
    "not a string": b'{"text": 7}',
    "not an object": b"[1]",
}
ADVICE = r'on_error="skip" \(--on-error skip\)'


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small()[0].save_pretrained("model")


def lines_with_faults(count):
    """Writes bad.jsonl, and good.jsonl without its bad lines. Returns the report to expect."""
    chance, lines, good, report = random.Random(0), [], [], {}
    for number in range(1, count + 1):
        if chance.random() < 0.01:
            lines.append(BAD_LINES[reason := chance.choice(list(BAD_LINES))])
            entry = report.setdefault(reason, {"count": 0, "first": []})
            entry["count"] += 1
            entry["first"] = [*entry["first"], f"{Path.cwd()}/bad.jsonl, line {number}"][:3]
        else:
            good.append(json.dumps({"text": f"the hat {number}"}).encode())
            lines.append(good[-1])
    Path("bad.jsonl").write_bytes(b"\n".join(lines))
    Path("good.jsonl").write_bytes(b"\n".join(good))
    return report


def pack(corpus, output, *options):
    return main(["pack", "model", corpus, "--sequence-length=64", "-o", output, *options])


def manifest_of(folder):
    return json.loads(Path(folder, "manifest.json").read_bytes())


def test_bad_lines_are_left_out_and_counted(capsys):
    report = lines_with_faults(4000)
    assert report.keys() == BAD_LINES.keys()
    assert pack("bad.jsonl", "out", "--on-error=skip") == pack("good.jsonl", "clean") == 0
    assert shard_contents("out") == shard_contents("clean")
    assert (manifest_of("out")["skipped"], manifest_of("clean")["skipped"]) == (report, {})
    entry = report["not JSON"]
    assert f"not JSON: {entry['count']}, first at {entry['first'][0]}" in capsys.readouterr().err


def test_a_killed_job_resumes_to_the_same_bytes(monkeypatch):
    lines_with_faults(2000)
    monkeypatch.setattr("keras_bpe.documents.batches.BATCH_SIZE", 200)
    options, folder = (
        ("--on-error=skip", "--rows-per-shard=20"),
        "keras_bpe.pipelines.shards.folder",
    )
    with monkeypatch.context() as patch:
        patch.setattr(
            f"{folder}.ShardFolder.finish", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt)
        )
        assert pack("bad.jsonl", "out", *options) == 130
    for receipt in sorted(Path("out").glob("receipt-*"))[5:]:
        receipt.unlink()
    assert pack("bad.jsonl", "out", *options) == pack("bad.jsonl", "whole", *options) == 0
    assert contents("out") == contents("whole")


@pytest.mark.integration
def test_beam_gives_the_same(capsys):
    pytest.importorskip("apache_beam")
    lines_with_faults(1000)
    skip = "--on-error=skip"
    assert pack("bad.jsonl", "one", skip) == pack("bad.jsonl", "many", skip, "--beam") == 0
    assert contents("one") == contents("many")
    train, reports = ["train", "bad.jsonl", "--vocabulary-size=260", "--quiet", skip], []
    for more in ["-o", "a"], ["-o", "b", "--beam"]:
        capsys.readouterr()
        assert main([*train, *more]) == 0
        reports.append([it for it in capsys.readouterr().err.splitlines() if "first at" in it])
    assert reports[0] and reports[0] == reports[1] and contents("a") == contents("b")


def test_a_source_tree_with_images_and_odd_encodings():
    files = {
        "a.py": b"the hat",
        "b/logo.png": b"\x89PNG\r\n\x1a\n\0\0",
        "b/latin.c": "caf\xe9".encode("latin-1"),
        "b/wide.txt": "hat".encode("utf-16"),
        "c.zip": b"PK",
        "d.md": "é".encode(),
    }
    Path("tree/b").mkdir(parents=True)
    for name, content in files.items():
        Path("tree", name).write_bytes(content)
    with pytest.raises(ValueError, match=f"latin.c: This is not UTF-8.*{ADVICE}"):
        list(documents_in("tree"))
    with pytest.warns(UserWarning, match="skipped: 4\n  not UTF-8 text: 3.*\n  an archive: 1"):
        keras_bpe.write_shards("tree", small()[0], 4, "out", on_error="skip")
    assert as_lists(keras_bpe.Shards("out")) == expected_rows(["the hat", "é"], 4)


def with_one_bad_record():
    texts = ["one", None, "two"]
    Path("a.json").write_text(json.dumps([{"text": text} for text in texts]))
    Path("a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    Path("a.csv").write_text("id,text\n1,one\n2\n3,two\n")
    Path("b.csv").write_bytes(b"id,text\n1,one\n2,caf\xe9\n3,two\n")
    pq.write_table(table := pa.table({"text": texts}), "a.parquet")
    files = {"a.json": "record 2", "a.jsonl": "line 2", "a.csv": "line 3", "b.csv": "line 3"}
    yield from (files | {"a.parquet": "row 1"}).items()
    for source in texts, [{"text": text} for text in texts], table, pd.DataFrame({"text": texts}):
        yield source, "row 1"
    yield ["one", "\ud83d", "two"], "row 1"


def test_every_source_names_the_place_and_the_option_or_skips():
    for source, place in with_one_bad_record():
        name = source if isinstance(source, str) else ""
        with pytest.raises((ValueError, TypeError), match=f"(?i){name}.*{place}.*{ADVICE}"):
            list(documents_in(source))
        with pytest.warns(UserWarning, match=f"skipped: 1\n.* at .*{name}.*{place}"):
            assert list(documents_in(source, on_error="skip")) == [b"one", b"two"]


def test_every_job_takes_the_option(capsys):
    texts, tokenizer, skipping = ["the hat", None], small()[0], {"on_error": "skip"}
    jobs = [
        lambda: keras_bpe.train(texts, 258, **skipping),
        lambda: keras_bpe.prune(tokenizer, texts, **skipping),
        lambda: list(keras_bpe.pack(texts, tokenizer, 4, **skipping)),
    ]
    for job in jobs:
        with pytest.warns(UserWarning, match="skipped: 1"):
            job()
    lines_with_faults(500)
    for command in "count model", "prune model -o pruned", "train --vocabulary-size=260 -o trained":
        assert main([*command.split(), "bad.jsonl", "--on-error=skip"]) == 0
        assert "files skipped" in capsys.readouterr().err


def test_damage_that_costs_other_records_is_never_skipped():
    whole = gzip.compress(b'{"text": "a"}\n' * 99)
    damaged = {
        "a.jsonl.gz": whole[:-9],
        "a.txt.gz": whole[:-9],
        "a.json": b'[{"text": "a"}, {"te',
        "a.parquet": b"version https://git-lfs.github.com/spec/v1\noid sha256:00",
        "a.csv": b'id,text\n1,"open\n2,b\n3,c\n',
    }
    for name, content in damaged.items():
        Path(name).write_bytes(content)
        with pytest.raises(ValueError, match=name) as error:
            list(documents_in(name, on_error="skip"))
        assert "Skipped" not in str(error.value) and "on_error" not in str(error.value)


def test_a_corpus_of_nothing_but_faults_is_an_error_that_gives_them(capsys):
    Path("a.jsonl").write_bytes(BAD_LINES["no text"])
    assert pack("a.jsonl", "out", "--on-error=skip") == 1
    assert (
        "Nothing of the corpus can be read. Records or files skipped: 1\n  no text: 1"
        in capsys.readouterr().err
    )
    with pytest.raises(ValueError, match="Nothing of the corpus"):
        keras_bpe.pack("a.jsonl", small()[0], 4, on_error="skip")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", json.dumps({"data": [{"text": "a", "tags": ["b"]}]}, indent=1), "several lines"),
        ("a.jsonl", '{"data": [\n{"text": "a"},\n{"text": "b"}\n]}', "several lines"),
        ("part-0", '{"text": "cut\n{"text": "a"}\n{"text": "b"}\n', "holds JSON lines"),
    ],
)
def test_a_file_of_good_records_is_never_skipped(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message) as error:
        list(documents_in(tmp_path / name, on_error="skip"))
    assert "on_error" not in str(error.value)


def test_every_format_takes_the_same_of_several_keys(tmp_path):
    import pandas as pd

    records = [{"text": text, "content": "d"} for text in ("", None, "a")]
    table = pd.DataFrame(records)
    table.to_csv(tmp_path / "a.csv", index=False)
    table.to_parquet(tmp_path / "a.parquet")
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for source in records, table, table.to_dict("records"), *tmp_path.glob("a.*"):
        assert list(documents_in(source, text_key=["text", "content"])) == [b"d", b"d", b"a"]
