"""Results on standard output, and messages on standard error."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rich.text import Text

from tfpipe.core.progress import console, printable

if TYPE_CHECKING:
    from tfpipe.training.diagnosis import Diagnosis
    from tfpipe.training.scores import Scores


def print_json(content: Mapping[str, Any]) -> None:
    print(as_json_line(content))


def as_json_line(content: Mapping[str, Any]) -> str:
    return printable(json.dumps(content, ensure_ascii=False, default=_escaped))


def _escaped(value: bytes) -> str:
    """A kept field may hold bytes that are no text."""
    return value.decode(errors="backslashreplace")


def print_outline(content: Mapping[str, Any], indent: str = "") -> None:
    """Nested figures, by name. What is empty is left out."""
    for name, value in content.items():
        label = indent + (name.replace("_", " ") if indent and name.isidentifier() else name)
        if isinstance(value, list):
            print("".join(f"{indent}{printable(item)}\n" for item in value), end="")
        elif isinstance(value, Mapping) and value:
            print(printable(label))
            print_outline(value, indent + "  ")
        elif isinstance(value, int | float | str):
            shown = value if isinstance(value, str) else f"{round(value, 4):,}"
            print(printable(f"{label:40} {shown:>14}"))


def print_scores(rows: Mapping[str, "Scores"]) -> None:
    width, names = max(5, *map(len, rows)), list(next(iter(rows.values())))
    print(" " * width + "".join(f"{name:>14}" for name in names))
    for label, scores in rows.items():
        spans = [
            "{:.1f}-{:.1f}".format(*scores.intervals[name]) if name in scores.intervals else ""
            for name in names
        ]
        print(printable(label).ljust(width) + "".join(f"{scores[name]:14.2f}" for name in names))
        print(("  95%".ljust(width) + "".join(f"{span:>14}" for span in spans)).rstrip())


def scores_as_json(scores: "Scores", baselines: Mapping[str, "Scores"]) -> dict[str, Any]:
    content: dict[str, Any] = {**scores, "intervals": scores.intervals}
    for name, baseline in baselines.items():
        key = name.partition("-")[0]
        content |= {key: baseline, f"{key}_intervals": baseline.intervals}
    return content


def print_diagnosis(diagnosis: "Diagnosis") -> None:
    print("Milliseconds for one batch:")
    print(f"  {'The model':28}{1000 * diagnosis.model_seconds:9.2f}")
    print(f"  {'The input, on its own':28}{1000 * diagnosis.input_seconds:9.2f}")
    for stage, seconds in diagnosis.stage_seconds.items():
        print(f"    {stage + ', of CPU time':26}{1000 * seconds:9.2f}")
    print(f"Waiting for input: {diagnosis.input_wait_fraction:.1%} of {diagnosis.steps} steps")
    print(f"Verdict: {diagnosis.verdict}. {diagnosis.advice}")


def tell(label: str, message: object, style: str) -> None:
    console.print(Text.assemble((f"{label}: ", style), printable(str(message))))
