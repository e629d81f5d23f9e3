"""A program that renders a template in Jinja's sandbox: JSON in, JSON out. `sandbox.py` runs it.

It imports nothing of this package, so that it starts at once. The settings and the names that a
template can use are those of Hugging Face transformers.
"""

import json
import sys
from contextlib import suppress
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.meta
import jinja2.sandbox

_ROLE_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token")


class _Refusal(Exception):
    """Ends the whole job, not just one conversation."""


class _GenerationBlocks(jinja2.ext.Extension):
    """`{% generation %}` marks the assistant's text, and writes nothing itself."""

    tags = {"generation"}

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), True))


def main() -> None:
    job = json.load(sys.stdin)
    _limit(job["seconds"], job["memory"])
    answer: dict[str, Any]
    try:
        answer = {"results": _render_all(job)}
    except MemoryError:
        answer = {"refusal": f"it needs over {job['memory'] >> 20} MiB of memory"}
    except _Refusal as refusal:
        answer = {"refusal": str(refusal)}
    except Exception as error:
        answer = {"refusal": f"Jinja cannot compile it ({error!s:.200})"}
    json.dump(answer, sys.stdout)


def _limit(seconds: int, memory: int) -> None:
    # Windows has no such limits, and macOS none for memory. The caller's timeout holds anyway.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))


def _render_all(job: dict[str, Any]) -> list[dict[str, str]]:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=[_GenerationBlocks, jinja2.ext.loopcontrols],
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_raise_exception, strftime_now=_refuse_date)
    tree = environment.parse(job["source"])
    # A token that we do not know must not pass for an empty string.
    unknown = {
        name: jinja2.StrictUndefined(f"{name} is not known: pass it in template_variables")
        for name in jinja2.meta.find_undeclared_variables(tree)
        if name.endswith(("_token", "_tokens")) and name not in _ROLE_TOKENS
    }
    template = environment.from_string(tree)
    variables = {"tools": None, "documents": None, **unknown, **job["variables"]}
    results, room = [], job["characters"]
    for conversation in job["conversations"]:
        try:
            text = template.render(variables | conversation)
        except (_Refusal, MemoryError):
            raise
        except Exception as error:
            results.append({"error": f"{error!s:.200}"})
            continue
        if (room := room - len(text)) < 0:
            raise _Refusal(f"it writes over {job['characters']:,} characters")
        results.append({"text": text})
    return results


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _refuse_date(format: str) -> NoReturn:
    raise _Refusal("it writes today's date (strftime_now), which a graph would freeze")


if __name__ == "__main__":
    main()
