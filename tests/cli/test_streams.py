import json

import pytest

from keras_bpe import DocumentCodec
from keras_bpe.cli.main import main
from tests.support import pairs
from tests.support.packing import DOCUMENTS, END, small


@pytest.fixture
def run(tmp_path, capsysbinary):
    small()[0].save_pretrained(tmp_path / "model")

    def run(command, content):
        (tmp_path / "in").write_bytes(content)
        files = str(tmp_path / "model"), "-f", str(tmp_path / "in")
        return main([command, *files, "--document-codec", "eof"]), *capsysbinary.readouterr()

    return run


def test_boundaries_become_the_end_id_and_come_back(run):
    stream = DocumentCodec().encode(DOCUMENTS)
    expected = [[*ids, END] for ids in pairs.reference_ids(small()[1], DOCUMENTS, "none")]
    _, output, _ = run("encode", stream)
    assert [json.loads(line)["ids"] for line in output.splitlines()] == expected
    assert run("decode", json.dumps(sum(expected, [])).encode()) == (0, stream, b"")


@pytest.mark.parametrize("command", ["encode", "decode"])
def test_a_cut_off_input_is_an_error(run, command):
    status, _, errors = run(command, b"1 2 3")
    assert status == 1 and b"cut off" in errors


def test_a_chat_marker_in_a_document_stays_text(run, tmp_path):
    layer, _ = pairs.made_up(added_tokens=[pairs.added("<end>", "special"), pairs.added("<user>")])
    layer.with_special_tokens(end_token="<end>").save_pretrained(tmp_path / "model")
    (tmp_path / "model" / "chat_template.jinja").write_text("<user>")
    _, output, _ = run("encode", DocumentCodec().encode(["<user>"]))
    assert json.loads(output)["ids"] == [*b"<user>", 256]
