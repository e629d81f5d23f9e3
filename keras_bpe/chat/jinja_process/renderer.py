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
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.meta
import jinja2.sandbox

from .instrumentation import Aliases, Trace, instrument

_ROLE_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token")
_DICT_ATTRIBUTES = frozenset(dir(dict))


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
        """A short cut for `message.role`, which is most of what a template does."""
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)


class _Renderer:
    def __init__(self, setup: dict[str, Any]) -> None:
        environment = _Environment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[_GenerationBlocks, jinja2.ext.loopcontrols],
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _raise_exception
        # A token that we do not know must not pass for an empty string.
        unknown = {
            name: jinja2.StrictUndefined(f"{name} is not known: pass it in template_variables")
            for name in jinja2.meta.find_undeclared_variables(environment.parse(setup["source"]))
            if name.endswith(("_token", "_tokens")) and name not in _ROLE_TOKENS
        }
        tree = environment.parse(setup["source"])  # Anew, since that search folds constants.
        instrument(tree, environment, environment.trace, Aliases(setup["aliases"]))
        self._template, self._trace = environment.from_string(tree), environment.trace
        self._defaults = {"tools": None, "documents": None, **unknown}
        self._characters = setup["characters"]

    def answer(self, request: dict[str, Any]) -> list[dict[str, Any]]:
        now = datetime.fromisoformat(request["date"])
        variables = self._defaults | {"strftime_now": lambda format: now.strftime(format)}
        self._room = self._characters
        return [self._result(variables | request["variables"] | one) for one in request["inputs"]]

    def _result(self, variables: dict[str, Any]) -> dict[str, Any]:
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
            return {"error": f"{error!s:.300}"}
        self._room -= trace.offset
        return {"text": text, "turns": trace.turns(), "generated": generated}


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
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answer), flush=True)


def _limit_memory(size: int) -> None:
    with suppress(ImportError, ValueError, OSError):  # Windows and macOS have no such limit.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (size, size))


def _limit_time(cpu_seconds: int, wall_seconds: int) -> None:
    """Either ends the process, even within one long call. Windows has only the second."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    faulthandler.dump_traceback_later(wall_seconds, exit=True)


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
