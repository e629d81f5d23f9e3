"""Markdown: tables, targets, and the machine that gave the figures."""

import os
import platform
import re
import textwrap
from importlib.metadata import version
from pathlib import Path


def describe_machine():
    packages = ("tensorflow", "keras", "numpy", "tiktoken", "tokenizers")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return (
        f"{_processor()}, {os.cpu_count()} cores, {platform.system()}. "
        f"Python {platform.python_version()}, {versions}. "
        "Every contestant runs on one core, unless its table says otherwise."
    )


def table(method, rows):
    """How the figures were taken, then the rows: dicts from column heading to cell."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    cells = [[row.get(heading, "") for heading in headings] for row in rows]
    lines = [f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *cells)]
    return "\n".join([textwrap.fill(" ".join(method.split()), 100), "", *lines])


def figure(value):
    """Three significant digits, with no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def times(ratio, *, at_least=None, at_most=None):
    """A ratio, beside its target if it has one."""
    text = f"{figure(ratio)}×"
    if at_least is not None:
        return _judge(text, f"≥ {at_least}×", met=ratio >= at_least)
    if at_most is not None:
        return _judge(text, f"≤ {at_most}×", met=ratio <= at_most)
    return text


def percent(change, *, within=None):
    """A relative change, beside its target if it has one."""
    text = f"{change:+.2%}"
    return text if within is None else _judge(text, f"±{within:.1%}", met=abs(change) <= within)


def _judge(text, target, *, met):
    return f"{text} ({target})" if met else f"**{text} (MISSES {target})**"


def _processor():
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return model[1] if model else platform.machine()
