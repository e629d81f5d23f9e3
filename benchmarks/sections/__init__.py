"""A section is a module whose `measure(quick)` gives Markdown tables."""

from importlib import import_module

_NAMES = (
    "epochs everyday throughput native scripts sustained calls results rows long pipeline latency "
    "specials families patterns normalizing load worst growth device runtimes serving training "
    "pruning packing chat"
)
SECTIONS = {name: import_module(f"{__name__}.{name}").measure for name in _NAMES.split()}
