"""An S3 server on loopback."""

import json
import uuid
from contextlib import contextmanager

import fsspec
import pytest


@contextmanager
def s3_server():
    """Sends all `s3://` addresses there, in this process and in those that it starts."""
    moto = pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    options = {"endpoint_url": endpoint, "key": "test", "secret": "test"}
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(fsspec.config.conf, "s3", options)
            patch.setenv("FSSPEC_S3", json.dumps(options))
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            yield
    finally:
        server.stop()


@contextmanager
def failing(numbers):
    """The server refuses these listings and reads, counted from 0. It yields all that it got."""
    from moto.moto_server.werkzeug_app import DomainDispatcherApplication as App

    requests, answer = [], App.__call__

    def answer_or_refuse(app, environ, start_response):
        if environ["REQUEST_METHOD"] in ("GET", "HEAD"):
            requests.append(environ["PATH_INFO"])
            if len(requests) - 1 in numbers:
                start_response("403 Forbidden", [("Content-Type", "application/xml")])
                return [b"<Error><Code>AccessDenied</Code><Message>No</Message></Error>"]
        return answer(app, environ, start_response)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(App, "__call__", answer_or_refuse)
        yield requests


def new_bucket():
    address = f"s3://{uuid.uuid4().hex}"
    fsspec.filesystem("s3").mkdir(address)
    return address
