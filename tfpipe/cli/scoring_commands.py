"""The commands that score a run, or anyone's predictions."""

import contextlib
import json
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from tfpipe import api
from tfpipe.cli.flags import (
    Encoding,
    Format,
    Json,
    OnError,
    RunFolder,
    SourceField,
    TargetField,
    with_decoding_settings,
)
from tfpipe.cli.output import as_json_line, print_json, print_scores, scores_as_json, tell
from tfpipe.cli.run_commands import tell_device
from tfpipe.core.errors import ConfigError, counted
from tfpipe.core.limits import MAX_RECORD_BYTES
from tfpipe.core.progress import printable
from tfpipe.core.storage import atomic, local, require_unused
from tfpipe.files.fields import ALTERNATIVES, Field, Texts
from tfpipe.files.options import ReadOptions
from tfpipe.files.scan import Scan
from tfpipe.pairs.fields import stored_beside
from tfpipe.pairs.wanted import WantedPairs
from tfpipe.text.sentences import summary_sentences

if TYPE_CHECKING:
    from tfpipe.training.scores import Evaluation

_SHOWN = 3


@with_decoding_settings
def evaluate(
    run: RunFolder,
    split: Annotated[str, Option(metavar="NAME", help="train, val or test.")] = "test",
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Use the first N records only.")] = None,
    data: Annotated[
        str | None, Option(metavar="PATH", help="A prepared folder, or data files. By default the run's own.")
    ] = None,
    source_field: SourceField = None,
    target_field: TargetField = None,
    on_error: OnError = "fail",
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each summary and its reference, as JSON Lines.")
    ] = None,
    as_json: Json = False,
    **decoding: Any,
) -> None:
    """Print a run's scores: ROUGE F1 beside that of two baselines, or how well it answers."""
    options = ReadOptions(source_field=source_field, target_field=target_field, on_error=on_error)
    handler, _ = api.open_run(run)
    key = "summary" if handler.subject == "summaries" else "answer"
    if predictions:
        _require_writable(local(predictions), key)
    evaluation = api.evaluate(run, split, data, options, limit, decoding)
    count, cut = len(evaluation.examples), int(evaluation.figures.get("truncated", 0))
    tell_device("Predicted")
    if predictions:
        _write_predictions(predictions, key, evaluation)
    if as_json:
        found = {"split": split, "records": count, "truncated": cut, "unbeaten": evaluation.unbeaten}
        print_json(scores_as_json(evaluation.scores, evaluation.baselines) | found)
    else:
        best = ", each by its best reference" if evaluation.alternatives else ""
        print(f"{'ROUGE F1' if key == 'summary' else 'Percentages'} on {count:,} {split} records{best}:")
        print_scores({"model": evaluation.scores, **evaluation.baselines})
        if key == "summary":
            _print_examples(evaluation.examples)
    sys.stdout.flush()
    if cut:
        tell("Note", f"The model read only the start of {cut:,} of {counted(count, 'article')}.", "dim")
    if rivals := " or ".join(f"the {name} baseline" for name in evaluation.unbeaten):
        remedy = "a larger model" if handler is api.FINE_TUNING else "a pretrained --model"
        advice = f"Score more records, train for longer or on more, or try {remedy}."
        tell("Warning", f"By rouge1, the model does not clearly beat {rivals}.\n{advice}", "yellow")


def _write_predictions(path: Path, key: str, evaluation: "Evaluation") -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        for number, (_, reference, prediction) in enumerate(evaluation.examples):
            line: Texts = {key: prediction, "reference": reference}
            if number in evaluation.alternatives:
                line[ALTERNATIVES] = evaluation.alternatives[number]
            print(as_json_line(line), file=file)


def _require_writable(path: Path, key: str) -> None:
    """It may replace earlier predictions, but a slip must not cost anyone their data."""
    if not path.exists():
        return require_unused(path)
    with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
        first = file.readline(MAX_RECORD_BYTES)
        record = json.loads(first) if first else {key: "", "reference": ""}
        if isinstance(record, dict) and record.keys() - {ALTERNATIVES} == {key, "reference"}:
            return None
    raise ConfigError(f"{path} exists, and holds no predictions.\nGive --predictions another name.")


def _print_examples(examples: Sequence[tuple[str, str, str]]) -> None:
    print("\nlead takes each article's first sentences, and fixed gives one typical abstract for all.")
    for _, reference, summary in examples[:: -(-len(examples) // _SHOWN)]:
        print()
        for label, text in (("Reference  ", reference), ("Summary    ", summary)):
            shown = printable(" ".join(summary_sentences(text))) or "-"
            print(textwrap.fill(shown, 110, initial_indent=label, subsequent_indent=" " * 11, max_lines=4))


class _Predictions(WantedPairs):
    """It also takes the further references that `evaluate --predictions` writes."""

    def read(self, names: Mapping[str, str], values: Mapping[str, object], announce: Any) -> Texts:
        return stored_beside(values, "") | super().read(names, values, announce)


def score(
    file: Annotated[str, Argument(help="Records that hold a reference and a prediction.")],
    reference_field: Annotated[
        list[str], Option(metavar="F", help="The field with the reference. Repeat it for more.")
    ],
    prediction_field: Annotated[str, Option(metavar="F", help="The field with the summary to score.")],
    source_field: Annotated[
        str | None, Option(metavar="F", help="The field with the article, for the baselines.")
    ] = None,
    target_list: Annotated[
        Literal["sentences", "references"] | None, Option(help="What a list in the reference's field holds.")
    ] = None,
    format: Format = None,
    encoding: Encoding = None,
    on_error: OnError = "fail",
    as_json: Json = False,
) -> None:
    """Print the ROUGE F1 of anyone's output, as `evaluate` scores it."""
    from tfpipe.summarize.baselines import Baselines
    from tfpipe.summarize.rouge import rouge

    keys = [f"reference {number}" for number, _ in enumerate(reference_field)]
    fields = [
        *(
            Field(key, "--reference-field", name, lists=target_list)
            for key, name in zip(keys, reference_field, strict=True)
        ),
        Field("prediction", "--prediction-field", prediction_field),
    ]
    if source_field:
        fields.append(Field("article", "--source-field", source_field))
    options = ReadOptions(format, encoding=encoding, on_error=on_error)
    records = list(Scan(file, options, _Predictions(tuple(fields))).texts())
    references = [
        [summary_sentences(text) for text in (*map(record.__getitem__, keys), *record.get(ALTERNATIVES, ()))]
        for record in records
    ]
    scores, baselines = rouge(references, [summary_sentences(record["prediction"]) for record in records]), {}
    if source_field:
        theirs = Baselines().summaries(
            [record["article"] for record in records], [it[0] for it in references]
        )
        baselines = {name: rouge(references, summaries) for name, summaries in theirs.items()}
    if as_json:
        print_json({**scores_as_json(scores, baselines), "records": len(records)})
    else:
        print(f"ROUGE F1 on {len(records):,} records:")
        print_scores({prediction_field: scores, **baselines})
