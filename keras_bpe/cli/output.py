"""Writes text that a terminal shows and does not obey."""

import json
import re
import sys
from typing import Any

# JSON escapes the ASCII controls by itself. These others move the cursor, or end a line.
_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029]")


def json_line(value: Any) -> str:
    line = json.dumps(value, ensure_ascii=False)
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", line)


def report(kind: str, message: object) -> None:
    print(f"keras-bpe: {kind}: {message}", file=sys.stderr)
