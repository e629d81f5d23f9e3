"""A section is a function from `quick` to a Markdown table."""

from benchmarks.sections import (
    families,
    latency,
    load,
    serving,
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
    "serving": serving.measure,
}
