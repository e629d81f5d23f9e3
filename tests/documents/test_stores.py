"""Corpora on servers that run on loopback."""

import functools
import http.server
import threading
from contextlib import contextmanager

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from keras_bpe.cli.main import main
from keras_bpe.documents import read_documents
from tests.support.bucket import failing, new_bucket, s3_server
from tests.support.corpora import documents_in
from tests.support.packing import DOCUMENTS, save_as, shard_contents, small

TEXTS = [b"one", b"two"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data" / "sub").mkdir(parents=True)
    save_as("data/a.jsonl", ["one"]), save_as("data/sub/b.jsonl", ["two"])
    return tmp_path


@contextmanager
def serving(server, stop):
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield
    finally:
        stop()


@pytest.mark.parametrize("status", [403, 503])
def test_a_servers_refusal_is_named_and_never_skipped(status):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        do_HEAD = do_GET

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing)
    with serving(server, server.shutdown), pytest.raises(OSError, match=f"a.jsonl: .*{status}, "):
        documents_in(f"http://127.0.0.1:{server.server_port}/a.jsonl", on_error="skip")


def test_an_object_that_the_store_would_inflate_is_refused(monkeypatch, tmp_path):
    address, info = save_as(f"memory://{tmp_path.name}/a.jsonl", ["one"]), MemoryFileSystem.info
    encoded = {"contentEncoding": "gzip"}  # As gcsfs tells it.
    monkeypatch.setattr(MemoryFileSystem, "info", lambda *given, **_: info(*given) | encoded)
    with pytest.raises(ValueError, match="stored with a Content-Encoding"):
        read_documents(address)


def test_the_web(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    root = f"http://127.0.0.1:{server.server_port}/data"
    with serving(server, server.shutdown):
        assert list(read_documents(f"{root}/a.jsonl?download=true")) == [b"one"]
        for address in root, f"{root}/":
            with pytest.raises(ValueError, match="a web page or a folder"):
                read_documents(address)
        with pytest.raises(FileNotFoundError, match="No file or folder matches"):
            read_documents(f"{root}/*.jsonl")


def test_ftp(folder):
    from pyftpdlib import authorizers, handlers, servers

    handler = type("Handler", (handlers.FTPHandler,), {"authorizer": authorizers.DummyAuthorizer()})
    handler.authorizer.add_anonymous(str(folder))
    server = servers.FTPServer(("127.0.0.1", 0), handler)
    root = f"ftp://127.0.0.1:{server.address[1]}"
    with serving(server, server.close_all):
        for address in f"{root}/data", f"{root}/d*/**/*.jsonl":
            assert list(read_documents(address)) == TEXTS
        assert list(read_documents(f"{root}/data/a.jsonl")) == [b"one"]


def test_many_files_cost_one_listing_and_one_more_to_check_them(monkeypatch, tmp_path):
    cleared = []
    monkeypatch.setattr(MemoryFileSystem, "invalidate_cache", lambda *_: cleared.append(1))
    root = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{root}/{at}.txt": b"a" for at in range(20)})
    assert len(list(read_documents(root))) == 20 and len(cleared) == 2


@pytest.mark.integration
def test_odd_keys_in_a_bucket():
    with s3_server():
        bucket, s3 = new_bucket(), fsspec.filesystem("s3")
        files = {"data": b"", "data/": b"", "data/a[1]/b::c.txt": b"one", "data/z.txt": b"two"}
        for key, content in files.items():
            s3.call_s3("put_object", Bucket=bucket[5:], Key=key, Body=content)
        for address in "", "/data", "/data/", "/d*":
            assert list(read_documents(bucket + address)) == TEXTS
        for address in "/data/a[1]", "/data/a[1]/b::c.txt", "/data/a[1]/*.txt":
            assert list(read_documents(bucket + address)) == [b"one"]


@pytest.mark.integration
@pytest.mark.parametrize("beam", [[], ["--beam"]], ids=["one machine", "beam"])
def test_a_store_that_fails_gives_the_same_bytes_or_an_error(beam, folder, everything):
    small()[0].save_pretrained("model")
    with s3_server():
        bucket, statuses = new_bucket(), []
        for name in "a/1", "a/2", "b/c/1", "d/1":
            save_as(f"{bucket}/in/{name}.jsonl", [name, *DOCUMENTS])

        def pack(out):
            options = "--sequence-length=64", "--rows-per-shard=3", "-o", f"{bucket}/{out}"
            return main(["pack", "model", f"{bucket}/in/*/**/*.jsonl", *options, *beam])

        with failing(set()) as requests:
            assert pack("clean") == 0
        for number in range(0, len(requests), 1 if everything else 5 + 2 * len(beam)):
            with failing({number}):
                statuses.append(pack(number))
            assert not statuses[-1] or pack(number) == 0
            assert shard_contents(f"{bucket}/{number}") == shard_contents(f"{bucket}/clean")
        assert 1 in statuses
