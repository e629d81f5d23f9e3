"""The code blocks of "Building models", as the programs that a reader would make of them."""

import ast
import re

from tests.support.processes import ROOT

PAGE = ROOT / "docs" / "building-models.md"
_OPENING, *_BLOCKS = re.findall(r"(?ms)^```python\n(.*?)^```$", PAGE.read_text("utf-8"))


def definitions():
    """The imports and the functions that build models, without any training."""
    wanted = ast.Import | ast.ImportFrom | ast.FunctionDef
    statements = ast.parse(program("")).body
    return "\n".join(ast.unparse(node) for node in statements if isinstance(node, wanted))


def program(heading):
    """The opening, and the blocks whose first line is this comment, or that have none."""
    own = [block for block in _BLOCKS if _heading(block) == heading]
    assert own, heading
    if not heading:
        return "\n".join([_OPENING, *own])
    return "\n".join([_OPENING, definitions().replace("import tensorflow as tf", ""), *own])


def headings():
    return set(map(_heading, _BLOCKS))


def _heading(block):
    return block.partition("\n")[0].removeprefix("# ") if block.startswith("#") else ""
