"""Draws the README's chart from what `benchmarks.throughput --out` wrote.

python -m benchmarks.chart RESULTS.json docs/throughput.svg
"""

import argparse
import json
import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.tight import CEILING


def draw(speeds: dict[str, list[float]], title: str) -> Figure:
    names = sorted(speeds, key=lambda name: statistics.median(speeds[name]))
    medians = [statistics.median(speeds[name]) for name in names]
    spread = [
        [abs(edge(speeds[name]) - median) for name, median in zip(names, medians, strict=True)]
        for edge in (min, max)
    ]
    colours = ["#e8710a" if name.startswith(("tfpipe", "compat")) else "#9aa0a6" for name in names]
    figure = Figure((8, 0.9 + 0.28 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(
        axes.barh(names, medians, xerr=spread, color=colours, ecolor="#5f6368"), fmt="{:,.0f}", padding=4
    )
    axes.set(title=title, xticks=[])
    axes.margins(x=0.12, y=0.01)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    results = json.loads(args.results.read_text())
    batch_size, pipelines = next(iter(results["batch_sizes"].items()))
    speeds = {
        name: row["examples_per_second"] for name, row in pipelines.items() if not name.startswith(CEILING)
    }
    matplotlib.rcParams["svg.fonttype"] = "none"
    draw(speeds, f"Examples a second: batch {batch_size}, {results['cores']} cores").savefig(args.out)


if __name__ == "__main__":
    main()
