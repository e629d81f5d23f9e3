"""Random damage to files."""

_ODD_VALUES = (
    *(None, True, False, 0, 1, -1, 2**31, 10**30, 1.5, float("nan")),
    *("", " ", "a", "a b", "(", "\ud800", "Sequence", "A"),
    *([], [[]], [None], ["a", "b"], {}, {"type": "Sequence"}, {"": {}}),
)


def mutate_bytes(data, generator):
    at = generator.randrange(len(data))
    removed = generator.choice([0, 1, 1, 1, 8, len(data)])
    inserted = generator.choice([b"", generator.randbytes(1), data[at - 8 : at], b"9" * 5000])
    return data[:at] + inserted + data[at + removed :]


def mutate_json(value, generator, depth=0):
    """Returns a copy of `value` with one part replaced or missing."""
    if not (value and isinstance(value, dict | list)) or generator.random() < 0.05 * depth:
        return generator.choice(_ODD_VALUES)
    copy = value.copy()
    key = generator.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if generator.random() < 0.1:
        del copy[key]
    else:
        copy[key] = mutate_json(copy[key], generator, depth + 1)
    return copy
