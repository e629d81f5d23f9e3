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


def new_bucket():
    address = f"s3://{uuid.uuid4().hex}"
    fsspec.filesystem("s3").mkdir(address)
    return address
