"""Two real processes train on shards: each row once in an epoch, or else the call is refused."""

import json
import os
import socket
import subprocess
import sys

import pytest

import keras_bpe
from tests.support.packing import small
from tests.support.processes import ROOT
from tests.support.shards import FORMATS

# Keras's distribution takes only whole batches.
ROWS = {"tensorflow": 61, "jax": 64}
REFUSED_ON_JAX = {"shard", "shard, tfrecord", "before the distribution", "plain, by hand"}


def free_ports(count):
    servers = [socket.create_server(("localhost", 0)) for _ in range(count)]
    ports = [str(server.getsockname()[1]) for server in servers]
    for server in servers:
        server.close()
    return ports


def on_two_hosts(backend, folder):
    documents = [
        bytes([number]) for number in range(ROWS[backend])
    ]  # With its end token, each is a row.
    for format in FORMATS:
        keras_bpe.write_shards(
            documents, small()[0], 2, folder / format, format=format, rows_per_shard=5
        )
    environment = os.environ | {"KERAS_BACKEND": backend, "PYTHONPATH": str(ROOT)}
    program, ports = ROOT / "tests" / "pipelines" / "distributed_host.py", free_ports(2)
    logs = [folder / f"{host}.log" for host in range(2)]
    hosts = [
        subprocess.Popen(
            [sys.executable, program, folder, str(host), *ports],
            env=environment,
            stdout=log.open("w"),
            stderr=log.with_suffix(".err").open("w"),
        )
        for host, log in enumerate(logs)
    ]
    try:
        for host, log in zip(hosts, logs, strict=True):
            assert host.wait(150) == 0, log.with_suffix(".err").read_text()[-3000:]
    finally:
        for host in hosts:
            host.kill()
    return [json.loads(log.read_text().splitlines()[-1]) for log in logs]


@pytest.mark.integration
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_each_row_is_trained_on_once_or_the_call_is_refused(backend, tmp_path):
    for found in on_two_hosts(backend, tmp_path):
        for call, counts in found.items():
            if backend == "jax" and call in REFUSED_ON_JAX:
                assert "auto_shard_dataset=False" in counts, call
            else:
                epochs = 2 if "twice" in call else 1
                assert counts == [epochs] * ROWS[backend], call
