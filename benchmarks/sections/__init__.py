"""A section is a function from `quick` to a Markdown table."""

from benchmarks.sections import (
    device,
    families,
    latency,
    load,
    specials,
    throughput,
    training,
    worst,
)

SECTIONS = {
    "throughput": throughput.measure,
    "latency": latency.measure,
    "specials": specials.measure,
    "load": load.measure,
    "families": families.measure,
    "worst": worst.measure,
    "training": training.measure,
    "device": device.measure,
}
