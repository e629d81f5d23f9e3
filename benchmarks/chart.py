"""Draws docs/throughput.svg from the throughput table of docs/performance.md."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"


def read_speeds():
    """For each corpus, each tokenizer's MB/s."""
    page = (DOCS / "performance.md").read_text("utf-8")
    section = page.split("\n## Throughput\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")]
    (_, *corpora), _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {
        corpus: {tokenizer: cells[column].split()[0] for tokenizer, *cells in rows}
        for column, corpus in enumerate(corpora)
    }


def main():
    speeds = read_speeds()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "keras_bpe"})
    figure, panels = plt.subplots(
        ncols=len(speeds), sharex=True, sharey=True, figsize=(10, 3), layout="constrained"
    )
    for panel, (corpus, by_name) in zip(panels, speeds.items(), strict=True):
        names = sorted(by_name, key=lambda name: float(speeds["prose"][name]))
        colours = ["#c0392b" if name.startswith("keras_bpe") else "#9aa5b1" for name in names]
        bars = panel.barh(names, [float(by_name[name]) for name in names], color=colours)
        panel.bar_label(bars, [by_name[name] for name in names], padding=3)
        panel.set(title=corpus, xticks=[], xmargin=0.2)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("MB/s for GPT-2 on one core", fontsize="medium")
    figure.savefig(DOCS / "throughput.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
