"""A Dask cluster on loopback."""

from contextlib import contextmanager

import pytest

from tests.support.bucket import s3_server


@contextmanager
def dask_cluster():
    """A scheduler and two workers, each a process of its own, beside an S3 server."""
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with s3_server(), distributed.LocalCluster(n_workers=2, **local) as cluster:
        yield cluster
