import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_bpe import DocumentCodec

PARTS = [b"\r", b"\n", b"\r\n", b".", b".EOF", b".BOT", b".EOT", b"\r\n.EOF\r\n", b"a", b"\xff\0"]
DOCUMENTS = st.lists(st.lists(st.sampled_from(PARTS), max_size=8).map(b"".join), max_size=5)
CODECS = st.sampled_from([DocumentCodec(), DocumentCodec("framed")])


def test_the_bytes_of_both_modes():
    documents = [".a\r\n.b\n.\r", b""]
    assert DocumentCodec().encode(documents) == b".a\r\n..b\n.\r\r\n.EOF\r\n\r\n.EOF\r\n"
    assert DocumentCodec("framed").encode(documents) == (
        b"\r\n.BOT\r\n.a\r\n..b\n.\r\r\n.EOT\r\n\r\n.BOT\r\n\r\n.EOT\r\n"
    )


@given(CODECS, DOCUMENTS, st.integers(1, 12))
def test_any_documents_come_back_in_chunks_of_any_size(codec, documents, size):
    stream = codec.encode(documents)
    chunks = [stream[at : at + size] for at in range(0, len(stream), size)]
    for form in (stream, chunks, io.BytesIO(stream)):
        assert list(codec.decode(form)) == documents


@given(CODECS, DOCUMENTS)
def test_a_cut_inside_a_document_is_an_error_with_the_offset(codec, documents):
    stream = codec.encode(documents)
    ends = [len(codec.encode(documents[:count])) for count in range(len(documents) + 1)]
    # The CRLF before .BOT could just as well be text between frames.
    between = {end + extra for end in ends for extra in range(3 if codec.mode == "framed" else 1)}
    for length in set(range(len(stream))) - between:
        with pytest.raises(ValueError, match=f"cut off at offset {length}:"):
            list(codec.decode(stream[:length]))


def test_what_lies_between_frames_is_ignored():
    stream = b".BOT\r\na\r\n.EOT\r\n.BOT\r\nb\r\n.EOT\r\nnote\r\n.x\r\n.BOT\r\nc\r\n.EOT\r\nbye"
    assert list(DocumentCodec("framed").decode(stream)) == [b"a", b"b", b"c"]


@pytest.mark.parametrize(
    ("mode", "stream", "message"),
    [
        ("eof", b"\r\n.EOF\r\na\r\n.b\r\n.EOF\r\n", "period at offset 11"),
        ("framed", b".BOT\r\na\r\n.BOT\r\nb\r\n.EOT\r\n", "period at offset 9"),
        ("framed", b"a\r\n.EOT\r\n.BOT\r\nb\r\n.EOT\r\n", "EOT at offset 3 has no .BOT"),
        ("EOF", b"", 'mode is "eof" or "framed"'),
    ],
)
def test_damage_is_named(mode, stream, message):
    with pytest.raises(ValueError, match=message):
        list(DocumentCodec(mode).decode(stream))


def test_a_bundle_without_frames_or_with_other_line_endings_is_refused():
    codec = DocumentCodec("framed")
    whole = codec.encode(["a"])
    changed = whole.replace(b"\r\n", b"\n")
    for stream in DocumentCodec().encode(["a"]), changed, whole + changed, changed + whole:
        with pytest.raises(ValueError, match="with its line endings unchanged"):
            list(codec.decode(stream))


def test_a_document_comes_before_the_next_chunk_is_read():
    chunks = iter([b"a\r\n.EOF\r\n", b"later"])
    assert next(DocumentCodec().decode(chunks)) == b"a"
    assert next(chunks) == b"later"
