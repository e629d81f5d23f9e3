"""Renders an untrusted template in a process of its own.

Jinja's sandbox keeps a template from reaching Python. Only a process can bound its time and memory.
"""

import datetime
import json
import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from keras_bpe.spec.markers import ROLE

MAX_SOURCE_CHARACTERS = 2**20
# Each for one request.
CPU_SECONDS = 10
WALL_SECONDS = 60
MEMORY_BYTES = 512 * 2**20
OUTPUT_CHARACTERS = 2**25


class Rendered(NamedTuple):
    """A conversation's text, or else what the template raised.

    Attributes:
        turns: The start, end, message index and role of what was written for each message.
        generated: The start and end of each `{% generation %}` block.
    """

    text: str | None = None
    error: str = ""
    turns: Sequence[Sequence[Any]] = ()
    generated: Sequence[Sequence[int]] = ()


class Sandbox:
    """Keeps a process for the template. Threads take turns, and a fork starts its own.

    `aliases` replace tokens in the template's own text: see `jinja_process/instrumentation.py`.
    """

    def __init__(self, source: str, aliases: Mapping[str, str] | None = None) -> None:
        if len(source) > MAX_SOURCE_CHARACTERS:
            raise ValueError(f"it has over {MAX_SOURCE_CHARACTERS:,} characters")
        self._setup = {
            "source": source,
            "aliases": aliases or {},
            "roles": ROLE.pattern,  # The process imports nothing of this package.
            "cpu_seconds": CPU_SECONDS,
            "wall_seconds": WALL_SECONDS,
            "memory": MEMORY_BYTES,
            "characters": OUTPUT_CHARACTERS,
        }
        self._locks: dict[int, threading.Lock] = {}
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        weakref.finalize(self, _stop, self._processes)

    def render(
        self, inputs: Sequence[bytes], variables: Mapping[str, Any], date: datetime.datetime | None
    ) -> list[Rendered]:
        """Each input is a JSON object of the variables of one conversation.

        Without a `date`, a template that asks for it gets a field such as `{date:%d %b %Y}`.
        Raises a ValueError with the reason if the template is malformed or exceeds a limit.
        """
        (results,) = self.render_batches([inputs], variables, date)
        return results

    def render_batches(
        self,
        batches: Iterable[Sequence[bytes]],
        variables: Mapping[str, Any],
        date: datetime.datetime | None,
    ) -> Iterator[list[Rendered]]:
        """The process renders the next batch while the caller works on this one.

        The sandbox is busy until the last has been taken. The limits are for each batch.
        """
        shared = json.dumps({"variables": variables, "date": date and date.isoformat()}).encode()
        requests = (b'%s, "inputs": [%s]}\n' % (shared[:-1], b",".join(one)) for one in batches)
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            try:
                process = self._send(next(requests, None))
                while process and "refusal" not in (answer := self._receive(process)):
                    process = self._send(next(requests, None))
                    yield [Rendered(*result) for result in answer["results"]]
            except BaseException:  # Or else the next request could get this one's answer.
                _stop(self._processes)
                raise
        if process:
            raise ValueError(answer["refusal"])

    def _send(self, request: bytes | None) -> Any:
        """Returns the process that will answer, if there is a request."""
        if request is None:
            return None
        process: Any = self._processes.get(os.getpid())
        if process is None or process.poll() is not None:
            _stop(self._processes)
            process = self._processes[os.getpid()] = _start()
            request = json.dumps(self._setup).encode() + b"\n" + request
        with suppress(BrokenPipeError):
            process.stdin.write(request)
            process.stdin.flush()
        return process

    def _receive(self, process: Any) -> dict[str, Any]:
        if (line := process.stdout.readline()).endswith(b"\n"):
            return orjson.loads(line)
        complaint = process.stderr.read().decode(errors="replace")
        if -process.wait() == getattr(signal, "SIGPROF", None):
            raise ValueError(f"it was stopped, at the limit of {CPU_SECONDS} seconds of CPU time")
        if complaint.startswith("Timeout") or -process.wait() == getattr(signal, "SIGALRM", None):
            raise ValueError(f"it did not finish in {WALL_SECONDS} seconds")
        raise ValueError(f"its sandbox failed ({complaint[-200:] or process.returncode})")


def _start() -> "subprocess.Popen[bytes]":
    folder = Path(__file__).parent
    # This folder comes last, so that none of its modules hides one of Python's own.
    run = f"import sys; sys.path.append({str(folder)!r}); from jinja_process import renderer; "
    return subprocess.Popen(
        [sys.executable, "-P", "-c", run + "renderer.main()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


def _stop(processes: "dict[int, subprocess.Popen[bytes]]") -> None:
    if process := processes.pop(os.getpid(), None):
        with suppress(BrokenPipeError), process:
            process.kill()
