"""A program that renders a template in Jinja's sandbox. `sandbox.py` runs it.

It reads a line of JSON that sets it up, and then answers each line of conversations with a line of
results. The settings and the names that a template can use are those of Hugging Face transformers.
"""

import faulthandler
import json
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from types import BuiltinMethodType
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.sandbox
import orjson

from .instrumentation import Aliases, Trace, instrument

_DICT_ATTRIBUTES = frozenset(dir(dict))
# The sandbox allows these too, after many checks.
_HARMLESS = {
    str: {"startswith", "endswith", "split", "strip", "lstrip", "rstrip", "replace"},
    jinja2.runtime.LoopContext: {"first", "last", "index", "index0"},
}
_JINJAS_OWN = {"_loop_vars", "_block_vars"}


class _Refusal(Exception):
    """Ends the whole request, not just one conversation."""


class _GenerationBlocks(jinja2.ext.Extension):
    """`{% generation %}` marks the assistant's text, and writes nothing itself."""

    tags = {"generation"}

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), True)
        return jinja2.nodes.CallBlock(self.call_method("_record"), [], [], body)

    def _record(self, caller: Callable[[], str]) -> str:
        return self.environment.trace.generated(caller())  # type: ignore[attr-defined]


class _Environment(jinja2.sandbox.ImmutableSandboxedEnvironment):
    trace = Trace()

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Short cuts for `message.role`, `loop.last` and the like: most of what a template does."""
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if attribute in _HARMLESS.get(kind, ()):
            return getattr(obj, attribute)
        if kind is jinja2.utils.Namespace and not attribute.startswith("_"):
            with suppress(AttributeError):
                return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Any, function: Any, /, *arguments: Any, **named: Any) -> Any:
        is_harmless = type(function) is BuiltinMethodType and type(function.__self__) is str
        if is_harmless and function.__name__ in _HARMLESS[str] and named.keys() <= _JINJAS_OWN:
            return function(*arguments)
        return super().call(context, function, *arguments, **named)


class _Renderer:
    def __init__(self, setup: dict[str, Any]) -> None:
        environment = _Environment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[_GenerationBlocks, jinja2.ext.loopcontrols],
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _raise_exception
        tree = environment.parse(setup["source"])
        instrument(tree, environment, environment.trace, Aliases(setup["aliases"], setup["roles"]))
        self._template, self._trace = environment.from_string(tree), environment.trace
        self._characters = setup["characters"]

    def answer(self, request: dict[str, Any]) -> list[Any]:
        def strftime_now(format: str) -> str:
            date = request["date"]
            return datetime.fromisoformat(date).strftime(format) if date else f"{{date:{format}}}"

        variables = {"tools": None, "documents": None, "strftime_now": strftime_now}
        self._room = self._characters
        return [self._result(variables | request["variables"] | one) for one in request["inputs"]]

    def _result(self, variables: dict[str, Any]) -> tuple[Any, ...]:
        """The fields of a `Rendered`."""
        trace, parts = self._trace, []
        trace.start(variables["messages"])
        try:
            for part in self._template.generate(variables):
                parts.append(part)
                trace.offset += len(part)
                if trace.offset > self._room:
                    raise _Refusal(f"it writes over {self._characters:,} characters")
            text = "".join(parts)
            generated = trace.generations(text)
        except (_Refusal, MemoryError):
            raise
        except Exception as error:
            return None, f"{error!s:.300}"
        self._room -= trace.offset
        return text, "", trace.turns(), generated


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends this.
    setup = json.loads(sys.stdin.buffer.readline())
    _limit_memory(setup["memory"])
    renderer = None
    for line in sys.stdin.buffer:
        _limit_time(setup["cpu_seconds"], setup["wall_seconds"])
        answer: dict[str, Any]
        try:
            renderer = renderer or _Renderer(setup)
            answer = {"results": renderer.answer(json.loads(line))}
        except MemoryError:
            answer = {"refusal": f"it needs over {setup['memory'] >> 20} MiB of memory"}
        except _Refusal as refusal:
            answer = {"refusal": str(refusal)}
        except Exception as error:
            answer = {"refusal": f"Jinja cannot compile it ({error!s:.200})"}
        _limit_time(0, 0)
        sys.stdout.buffer.write(_as_line(answer))
        sys.stdout.buffer.flush()


def _as_line(answer: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(answer) + b"\n"
    except orjson.JSONEncodeError:
        return _as_line({"refusal": "it writes a lone surrogate, which UTF-8 cannot hold"})


def _limit_memory(size: int) -> None:
    with suppress(ImportError, ValueError, OSError):  # Windows and macOS have no such limit.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (size, size))


def _limit_time(cpu_seconds: int, wall_seconds: int) -> None:
    """Either ends the process, even in one long call. 0 lifts it. Windows has only the second."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        signal.setitimer(signal.ITIMER_REAL, wall_seconds)
    elif wall_seconds:
        faulthandler.dump_traceback_later(wall_seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    options = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
