"""Results on standard output, and messages on standard error."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rich.text import Text

from tfpipe.progress import console

if TYPE_CHECKING:
    from tfpipe.profiling.diagnosis import Diagnosis
    from tfpipe.training.evaluate import Evaluation

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey, in a form that is also valid in JSON."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def print_json(content: Mapping[str, Any]) -> None:
    print(printable(json.dumps(content, ensure_ascii=False)))


def print_scores(rows: Mapping[str, Mapping[str, float]]) -> None:
    width = max(map(len, rows))
    print(" " * width + "".join(f"{name:>11}" for name in next(iter(rows.values()))))
    for label, scores in rows.items():
        print(printable(label).ljust(width) + "".join(f"{score:11.2f}" for score in scores.values()))


def print_evaluation(evaluation: "Evaluation", lead_sentences: int) -> None:
    print_scores({"model": evaluation.scores, f"lead-{lead_sentences}": evaluation.lead_scores})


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
