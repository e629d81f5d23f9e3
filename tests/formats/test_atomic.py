from functools import partial
from pathlib import Path

import pytest
import tensorflow as tf

from keras_bpe import Tokenizer, export
from keras_bpe.cli.main import main
from keras_bpe.plumbing.atomic import whole_file, whole_folder
from tests.support.processes import run_python


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_file_appears_at_the_end_with_normal_permissions(tmp_path):
    target = tmp_path / "new" / "out"
    with whole_file(target) as path:
        path.write_text("whole")
        assert not target.exists()
    (tmp_path / "plain").touch()
    assert (target.read_text(), names(target.parent)) == ("whole", ["out"])
    assert target.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_link_stays_and_its_file_keeps_its_permissions(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    with whole_file(tmp_path / "link") as path:
        path.write_text("new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "file").read_text() == "new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


def test_a_folder_is_replaced_as_a_whole(tmp_path):
    target = tmp_path / "out"
    (target / "old").mkdir(parents=True)
    mode = target.stat().st_mode
    with whole_folder(target) as folder:
        (folder / "new").touch()
    assert (names(tmp_path), names(target), target.stat().st_mode) == (["out"], ["new"], mode)


def test_a_failure_leaves_what_was_there(tmp_path):
    (tmp_path / "folder" / "old").mkdir(parents=True)
    (tmp_path / "file").write_text("old")
    with (
        pytest.raises(KeyboardInterrupt),
        whole_file(tmp_path / "file") as file,
        whole_folder(tmp_path / "folder") as folder,
    ):
        file.write_text("half")
        (folder / "half").touch()
        raise KeyboardInterrupt
    assert (names(tmp_path), names(tmp_path / "folder")) == (["file", "folder"], ["old"])
    assert (tmp_path / "file").read_text() == "old"


def test_a_file_and_a_folder_do_not_replace_each_other(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(IsADirectoryError, match="is a folder"), whole_file(tmp_path):
        pass
    with pytest.raises(NotADirectoryError, match="is a file"), whole_folder(tmp_path / "file"):
        pass


def test_a_rerun_removes_what_a_killed_run_left_but_not_a_running_ones_draft(tmp_path):
    code = """
        import os, sys
        from keras_bpe.plumbing.atomic import whole_folder
        with whole_folder(sys.argv[1]):
            print(0, flush=True)
            os._exit(0)
    """
    run_python(code, tmp_path / "out")
    assert len(names(tmp_path)) == 1
    with whole_folder(tmp_path / "out") as running:
        with whole_folder(tmp_path / "out"):
            pass
        assert names(tmp_path) == [running.parent.name, "out"]
    assert names(tmp_path) == ["out"]


@pytest.mark.parametrize("address", ["ram://models/1", Path("s3://bucket/out")])
def test_an_address_is_not_taken_for_a_local_folder(address, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tokenizer = Tokenizer({"a": 0}, [])
    for write in tokenizer.save_pretrained, partial(export, tokenizer):
        with pytest.raises(ValueError, match="is an address"):
            write(address)
    assert main(["train", "-", "--vocabulary-size=300", "-o", "gs://bucket/out"]) == 1
    assert "is an address" in capsys.readouterr().err
    assert names(tmp_path) == []


def test_a_failed_write_of_an_export_is_one_line(tmp_path, monkeypatch):
    def save(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "variables;\nNo space left on device")

    monkeypatch.setattr(tf.saved_model, "save", save)
    with pytest.raises(OSError, match="out cannot be written: variables; No space left"):
        export(Tokenizer({"a": 0}, []), tmp_path / "out")
    assert names(tmp_path) == []
