"""Draws docs/throughput.svg from the table of epochs in docs/performance.md."""

from itertools import takewhile
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"


def read_speeds():
    """For each job in batches, each tokenizer's MB/s."""
    page = (DOCS / "performance.md").read_text("utf-8")
    section = page.split("\n## Epochs\n")[1].split("\n## ")[0]
    lines = takewhile(bool, section[section.index("\n|") + 1 :].splitlines())
    (_, *jobs), _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {
        job: {tokenizer: cells[column] for tokenizer, *cells in rows}
        for column, job in enumerate(jobs)
        if "batches" in job
    }


def main():
    speeds = read_speeds()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "keras_bpe"})
    figure, panels = plt.subplots(
        ncols=len(speeds), sharex=True, sharey=True, figsize=(10, 2.4), layout="constrained"
    )
    for panel, (job, by_name) in zip(panels, speeds.items(), strict=True):
        names = list(reversed(by_name))
        colours = ["#c0392b" if name.startswith("keras_bpe") else "#9aa5b1" for name in names]
        bars = panel.barh(names, [float(by_name[name]) for name in names], color=colours)
        panel.bar_label(bars, [by_name[name] for name in names], padding=3)
        panel.set(title=job, xticks=[], xmargin=0.2)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("MB/s for GPT-2 over three epochs, their start included", fontsize="medium")
    figure.savefig(DOCS / "throughput.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
