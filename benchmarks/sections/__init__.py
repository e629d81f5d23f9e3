"""A section is a function from `quick` to a Markdown table."""

from benchmarks.sections import (
    families,
    latency,
    load,
    native,
    pipeline,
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
    "native": native.measure,
    "pipeline": pipeline.measure,
    "training": training.measure,
}
