"""What `compare` found, as a table, as JSON values and as a chart."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfpipe.bench.harness import Results, Spread
from tfpipe.core.errors import ConfigError, import_extra
from tfpipe.core.progress import printable
from tfpipe.core.storage import atomic

_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "examples_per_second": ("Examples/s", "{:,.0f}".format),
    "tokens_per_second": ("k tokens/s", lambda tokens: f"{tokens / 1e3:,.0f}"),
    "padding": ("Padding", "{:.1%}".format),
    "first_batch_seconds": ("First batch, s", "{:.2f}".format),
    "start_seconds": ("With start-up", "{:.1f}".format),
    "peak_megabytes": ("Peak MB", "{:,.0f}".format),
}
_PICTURES = (".png", ".svg", ".pdf")


def as_table(results: Results) -> str:
    """Medians, with their ranges below them."""
    rows = [["", *(title for title, _ in _COLUMNS.values())]]
    for name, figures in results.items():
        cells = [(figures.get(figure), show) for figure, (_, show) in _COLUMNS.items()]
        rows.append([printable(name), *(show(it.median) if it else "-" for it, show in cells)])
        if any(it.least < it.most for it in figures.values()):
            rows.append(
                ["  range", *(f"{show(it.least)}-{show(it.most)}" if it else "" for it, show in cells)]
            )
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)
    return "\n".join(map(str.rstrip, lines))


def as_json(results: Results) -> dict[str, Any]:
    return {
        name: {figure: {"median": it.median, "min": it.least, "max": it.most} for figure, it in each.items()}
        for name, each in results.items()
    }


def require_drawable(path: Path) -> None:
    import_extra("matplotlib", "plot", "--plot")
    if path.suffix.lower() not in _PICTURES or path.is_dir():
        raise ConfigError(f"--plot takes the name of a {', '.join(_PICTURES)} file, not {str(path)!r}.")


def draw(results: Results, title: str, path: Path) -> None:
    """A bar for each pipeline's examples a second, with its range."""
    import matplotlib
    from matplotlib.figure import Figure

    speeds: dict[str, Spread] = {name: each["examples_per_second"] for name, each in results.items()}
    names = sorted(speeds, key=speeds.__getitem__)
    medians = [speeds[name].median for name in names]
    errors = [[abs(speeds[name][end] - speeds[name].median) for name in names] for end in (1, 2)]
    colours = ["#e8710a" if name.startswith("tfpipe") else "#9aa0a6" for name in names]
    with matplotlib.rc_context({"svg.fonttype": "none", "text.parse_math": False}), atomic(path) as draft:
        figure = Figure((8, 0.9 + 0.28 * len(names)), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(names, medians, xerr=errors, color=colours, ecolor="#5f6368")
        axes.bar_label(bars, fmt="{:,.0f}", padding=4)
        axes.set(title=title, xticks=[])
        axes.margins(x=0.12, y=0.01)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        figure.savefig(draft)
