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
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from keras_bpe.spec.description import Spec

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
            "cpu_seconds": CPU_SECONDS,
            "wall_seconds": WALL_SECONDS,
            "memory": MEMORY_BYTES,
            "characters": OUTPUT_CHARACTERS,
        }
        self._locks: dict[int, threading.Lock] = {}
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        weakref.finalize(self, _stop, self._processes)

    def render(
        self, inputs: Sequence[bytes], variables: Mapping[str, Any], date: datetime.datetime
    ) -> list[Rendered]:
        """Each input is a JSON object of the variables of one conversation.

        Raises a ValueError with the reason if the template is malformed or exceeds a limit.
        """
        shared = json.dumps({"variables": variables, "date": date.isoformat()}).encode()
        request = b'%s, "inputs": [%s]}\n' % (shared[:-1], b",".join(inputs))
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            try:
                answer = self._ask(request)
            except BaseException:  # Or else the next request could get this one's answer.
                _stop(self._processes)
                raise
        if "refusal" in answer:
            raise ValueError(answer["refusal"])
        return [Rendered(**result) for result in answer["results"]]

    def _ask(self, request: bytes) -> dict[str, Any]:
        process: Any = self._processes.get(os.getpid())
        if process is None or process.poll() is not None:
            _stop(self._processes)
            process = self._processes[os.getpid()] = _start()
            request = json.dumps(self._setup).encode() + b"\n" + request
        with suppress(BrokenPipeError):
            process.stdin.write(request)
            process.stdin.flush()
        if (line := process.stdout.readline()).endswith(b"\n"):
            return json.loads(line)
        complaint = process.stderr.read().decode(errors="replace")
        if -process.wait() == getattr(signal, "SIGPROF", None):
            raise ValueError(f"it was stopped, at the limit of {CPU_SECONDS} seconds of CPU time")
        if complaint.startswith("Timeout"):
            raise ValueError(f"it did not finish in {WALL_SECONDS} seconds")
        raise ValueError(f"its sandbox failed ({complaint[-200:] or process.returncode})")


def named_tokens(spec: Spec) -> dict[str, str]:
    """The variables by which a template knows the tokenizer's tokens."""
    ids = {"bos": spec.start_id, "eos": spec.end_id, "pad": spec.pad_id, "unk": spec.unknown_id}
    return {f"{name}_token": spec.tokens[id] for name, id in ids.items() if id is not None}


def checked_variables(variables: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        plain = json.loads(json.dumps(dict(variables or {})))
    except (TypeError, ValueError) as error:
        raise TypeError(f"template_variables is a dict of JSON values. {error}") from None
    if taken := sorted(plain.keys() & {"messages", "add_generation_prompt"}):
        raise ValueError(f"template_variables cannot set {taken[0]}: pass it in the call.")
    return plain


def checked_date(date: datetime.date | str | None) -> datetime.datetime:
    """`None` is now."""
    try:
        return (
            datetime.datetime.now() if date is None else datetime.datetime.fromisoformat(str(date))
        )
    except ValueError:
        raise ValueError(
            f'date is a date, or text such as "2025-01-31". Received: {date!r:.60}'
        ) from None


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
