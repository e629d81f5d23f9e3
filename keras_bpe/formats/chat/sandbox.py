"""Renders an untrusted template in a process of its own.

Jinja's sandbox keeps a template from reaching Python. Only a process can bound its time and memory.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keras_bpe.spec.chat import Message

CPU_SECONDS = 10
WALL_SECONDS = 60
MEMORY_BYTES = 512 * 2**20
OUTPUT_CHARACTERS = 2**25


class Probe(NamedTuple):
    messages: tuple[Message, ...]
    prompted: bool = False


class Rendered(NamedTuple):
    """A conversation's text, or else what the template raised."""

    text: str | None = None
    error: str = ""


def render(
    source: str, variables: Mapping[str, Any], probes: Sequence[Probe]
) -> dict[Probe, Rendered]:
    """Raises a ValueError with the reason if the template is malformed or exceeds a limit."""
    conversations = [
        {"messages": [message._asdict() for message in messages], "add_generation_prompt": prompted}
        for messages, prompted in probes
    ]
    limits = {"seconds": CPU_SECONDS, "memory": MEMORY_BYTES, "characters": OUTPUT_CHARACTERS}
    job = {"source": source, "variables": variables, "conversations": conversations, **limits}
    try:
        done = subprocess.run(
            [sys.executable, "-P", str(Path(__file__).with_name("renderer.py"))],
            input=json.dumps(job).encode(),
            capture_output=True,
            timeout=WALL_SECONDS,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
    except subprocess.TimeoutExpired:
        raise ValueError(f"it did not finish in {WALL_SECONDS} seconds") from None
    if done.returncode < 0:
        raise ValueError(f"it was stopped, at the limit of {CPU_SECONDS} seconds of CPU time")
    if done.returncode:
        raise ValueError(f"its sandbox failed ({done.stderr.decode(errors='replace')[-200:]})")
    answer = json.loads(done.stdout)
    if "refusal" in answer:
        raise ValueError(answer["refusal"])
    return dict(zip(probes, (Rendered(**result) for result in answer["results"]), strict=True))
