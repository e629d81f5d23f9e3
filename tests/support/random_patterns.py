"""Seeded patterns from a grammar of what published split patterns use."""

import random

LETTERS = [*"aab 1\n_é中", "b", "11", "  "]

_CLASSES = (
    *("a", "b", " ", "1", ".", r"\s", r"\S", r"\d", r"\w", r"\n", r"\p{L}", r"\P{L}", r"\p{Han}"),
    *("[ab]", "[^a]", r"[\p{L}&&[^\p{Han}b]]", r"[^(\s|[a,])]", r"[1[^\w]]", "(?i:A)"),
)
_ANCHORS = ("$", "^", r"\b", r"\B", r"\A", r"\z", r"\Z", r"(?!\S)", "(?<=a)", r"(?<!\d)")
_REPEATS = ("*", "+", "?", "*?", "+?", "??", "*+", "++", "?+", "{2}", "{1,3}", "{2,}", "{1,2}+")


def random_pattern(seed):
    return _choice(random.Random(seed), depth=0)


def _choice(chance, depth):
    count = chance.choice([1, 2, 3] if depth == 0 else [1, 1, 2])
    return "|".join(_sequence(chance, depth) for _ in range(count))


def _sequence(chance, depth):
    return "".join(_part(chance, depth) for _ in range(chance.randint(1, 3)))


def _part(chance, depth):
    kind = chance.random()
    if kind < 0.12:
        return chance.choice(_ANCHORS)
    if kind < 0.24 and depth < 2:
        return f"(?{chance.choice('=!')}{_choice(chance, depth + 1)})"
    is_group = kind < 0.38 and depth < 2
    atom = f"(?:{_choice(chance, depth + 1)})" if is_group else chance.choice(_CLASSES)
    return atom + (chance.choice(_REPEATS) if chance.random() < 0.55 else "")
