"""Changes a parsed template so that its output says who wrote what. It is part of `renderer.py`.

Each control token in the template's own text becomes its *alias*, a spelling that no caller knows.
So an alias in the output is the template's, and a control token that is spelled out is just text.
And each loop reports which message it is at, which gives every message's *turn* in the output.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

from jinja2 import nodes, pass_context


class Aliases:
    def __init__(self, by_token: dict[str, str], role_pattern: str) -> None:
        self.by_token, self.roles = by_token, re.compile(role_pattern)
        longest_first = sorted(by_token, key=len, reverse=True)
        self._tokens = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def put_in(self, text: str) -> str:
        return self._tokens.sub(lambda found: self.by_token[found[0]], text)

    def frame(self, opening: str, words: re.Pattern[str], closing: str) -> tuple[str, str] | None:
        """The end of `opening` and the start of `closing` that make a marker of one of `words`.

        For `"\\n<|"`, the roles and `"|>:"`, they are `<|` and `|>`, if `<|user|>` is a marker.
        """
        splits = (words.split(token, maxsplit=1) for token in self.by_token)
        pairs = ((split[0], split[1]) for split in splits if len(split) == 2 and all(split))
        fitting = (p for p in pairs if opening.endswith(p[0]) and closing.startswith(p[1]))
        return max(fitting, key=lambda pair: (len(pair[0] + pair[1]), pair), default=None)

    def framed(self, word: Any, words: str, before: str, after: str) -> str:
        text = f"{before}{word}{after}"
        return self.by_token.get(text, text) if re.fullmatch(words, str(word)) else text


class Trace:
    """What one rendering has done so far. `offset` is how much it has written."""

    def start(self, messages: list[Any]) -> None:
        self.offset = 0
        self._generations: list[tuple[int, str]] = []
        self._indexes = {id(message): index for index, message in enumerate(messages)}
        self._loops: dict[int, Any] = {}  # The message of each running loop, innermost last.
        self._changes: list[tuple[int, Any]] = []

    def generated(self, text: str) -> str:
        self._generations.append((self.offset, text))
        return text

    def generations(self, output: str) -> list[tuple[int, int]]:
        if not all(output.startswith(text, start) for start, text in self._generations):
            raise ValueError("its {% generation %} tags must stand outside macros, filters and set")
        return [(start, start + len(text)) for start, text in self._generations]

    def iterate(self, loop: int, *values: Any) -> None:
        self._loops[loop] = next(filter(_is_message, values), None)
        self._note()

    def assign(self, loop: int, value: Any) -> None:
        """For a loop over numbers, as in `{% set message = messages[i] %}`."""
        if _is_message(value) and self._loops.get(loop, ...) is None:
            self.iterate(loop, value)

    def leave(self, loop: int) -> None:
        if self._loops.pop(loop, None) is not None:
            self._note()

    def turns(self) -> list[tuple[int, int, int, str]]:
        """Start, end, index and role. A message that the template has copied has the index -1."""
        ends = [*(offset for offset, _ in self._changes[1:]), self.offset]
        turns: list[Any] = []
        for (start, message), end in zip(self._changes, ends, strict=False):
            if message is not None and start < end:
                if turns and turns[-1][2] is message and turns[-1][1] == start:
                    start = turns.pop()[0]
                turns.append((start, end, message))
        return [
            (start, end, self._indexes.get(id(m), -1), str(m["role"])) for start, end, m in turns
        ]

    def _note(self) -> None:
        message = next(filter(None, reversed(self._loops.values())), None)
        if self._changes and self._changes[-1][0] == self.offset:
            self._changes.pop()
        self._changes.append((self.offset, message))


def instrument(tree: nodes.Template, environment: Any, trace: Trace, aliases: Aliases) -> None:
    """The hooks are filters, which the sandbox calls without checks. No template can name them."""
    hooks = trace.iterate, trace.assign, trace.leave, aliases.framed
    environment.filters.update({f"hook {hook.__name__}": _at_run_time(hook) for hook in hooks})
    _fold_formats(tree, _constants(tree))
    constants = _constants(tree)
    for node in list(tree.find_all((nodes.Const, nodes.TemplateData))):
        if (text := _literal(node)) is not None:
            _set_literal(node, aliases.put_in(text))
    _hook_framed_words(tree, aliases, constants)
    _hook_loops(tree, count(), None)
    tree.set_environment(environment)


def _is_message(value: Any) -> bool:
    return type(value) is dict and "role" in value


def _at_run_time(hook: Any) -> Any:
    """Jinja would call any other filter while it compiles."""
    return pass_context(lambda _, *arguments: hook(*arguments))


def _hook(name: str, *arguments: Any) -> nodes.Filter:
    first, *rest = (one if isinstance(one, nodes.Node) else nodes.Const(one) for one in arguments)
    return nodes.Filter(first, f"hook {name}", rest, [], None, None, lineno=0)


def _constants(tree: nodes.Template) -> dict[str, set[str]]:
    """The variables that the template sets to nothing but strings of its own, and those strings."""
    values: dict[str, list[str | None]] = defaultdict(list)
    assigned = {id(node.target): _literal(node.node) for node in tree.find_all(nodes.Assign)}
    for name in tree.find_all(nodes.Name):
        if name.ctx != "load":
            values[name.name].append(assigned.get(id(name)))
    return {name: set(filter(None, own)) for name, own in values.items() if None not in own}


def _fold_formats(tree: nodes.Template, constants: dict[str, set[str]]) -> None:
    """Works out `set end = '<eos{}>'.format(SUFFIX)`, where `SUFFIX` has only one value."""
    always_set = {
        getattr(node.target, "name", "") for node in tree.body if isinstance(node, nodes.Assign)
    }
    for node in tree.find_all(nodes.Assign):
        match node.node:
            case nodes.Call(
                node=nodes.Getattr(node=format, attr="format"), args=[nodes.Name(name=name)]
            ):
                pattern, fillers = _literal(format) or "", constants.get(name, ())
                if (
                    name in always_set
                    and len(fillers) == 1
                    and re.findall("{}|[{}]", pattern) == ["{}"]
                ):
                    node.node = nodes.Const(pattern.replace("{}", min(fillers)), lineno=node.lineno)


def _hook_loops(parent: nodes.Node, numbers: Iterator[int], loop: int | None) -> None:
    def report(*arguments: Any) -> nodes.Node:
        return nodes.ExprStmt(_hook(*arguments), lineno=0)

    for field, children in parent.iter_fields(only=("body", "elif_", "else_")):
        hooked = []
        for child in children:
            hooked.append(child)
            if isinstance(child, nodes.For):
                _hook_loops(child, numbers, own := next(numbers))
                targets = getattr(child.target, "items", [child.target])
                names = [nodes.Name(t.name, "load") for t in targets if isinstance(t, nodes.Name)]
                child.body.insert(0, report("iterate", own, *names))
                hooked.append(report("leave", own))
            elif isinstance(child, nodes.Assign) and isinstance(child.target, nodes.Name):
                if loop is not None and isinstance(child.node, nodes.Getitem):
                    hooked.append(report("assign", loop, nodes.Name(child.target.name, "load")))
            elif not isinstance(child, nodes.Macro):  # What a macro writes is held back to its end.
                _hook_loops(child, numbers, loop)
        setattr(parent, field, hooked)


def _hook_framed_words(
    tree: nodes.Template, aliases: Aliases, constants: dict[str, set[str]]
) -> None:
    """Finds `'<|' + word + '|>'`, where the word is a usual role or one of the template's own.

    A role is the one way in which data may complete a marker.
    """
    for parent in list(tree.find_all((nodes.Output, nodes.Concat, nodes.Add))):
        operands = _operands(parent)
        for before, word, after in zip(operands, operands[1:], operands[2:], strict=False):
            opening, closing = _literal(before[0]), _literal(after[0])
            own = sorted(constants.get(getattr(word[0], "name", ""), ()), key=len, reverse=True)
            if not (opening and closing and (own or _mentions_role(word[0]))):
                continue
            words = re.compile("|".join(map(re.escape, own))) if own else aliases.roles
            if pair := aliases.frame(opening, words, closing):
                _set_literal(before[0], opening.removesuffix(pair[0]))
                _set_literal(after[0], closing.removeprefix(pair[1]))
                word[1](_hook("framed", word[0], words.pattern, *pair))


def _operands(parent: Any) -> list[tuple[Any, Any]]:
    """What is written in a row, each with a function that replaces it."""
    if not isinstance(parent, nodes.Add):
        parts = parent.nodes
        return [(part, partial(parts.__setitem__, at)) for at, part in enumerate(parts)]
    is_chain = isinstance(parent.left, nodes.Add)
    left = _operands(parent.left) if is_chain else [(parent.left, partial(setattr, parent, "left"))]
    return [*left, (parent.right, partial(setattr, parent, "right"))]


def _mentions_role(node: nodes.Node) -> bool:
    while isinstance(node, nodes.Filter) and node.node:
        node = node.node
    if isinstance(node, nodes.Getitem):
        return _literal(node.arg) == "role"
    name = getattr(node, "attr" if isinstance(node, nodes.Getattr) else "name", "")
    return "role" in name.split("_")


def _literal(node: Any) -> str | None:
    text = getattr(node, "data" if isinstance(node, nodes.TemplateData) else "value", None)
    return text if isinstance(text, str) else None


def _set_literal(node: Any, text: str) -> None:
    setattr(node, "data" if isinstance(node, nodes.TemplateData) else "value", text)
