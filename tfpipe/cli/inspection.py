"""An inspection, laid out for a terminal."""

import textwrap

from tfpipe.core.progress import printable
from tfpipe.summarize.inspection import Inspection, Side, SplitReport

_BAR_WIDTH = 24


def print_inspection(inspection: Inspection) -> None:
    print(
        f"With --preset {inspection.preset}: {inspection.vocab_size:,} ids, "
        f"the {inspection.tokenizer} tokenizer, "
        f"articles up to {inspection.max_enc_steps:,} tokens, abstracts up to {inspection.max_dec_steps:,}, "
        f"batches of {inspection.batch_size:,}."
    )
    for name, report in inspection.splits.items():
        print(
            printable(
                f"\n{name}: {report.records:,} records, {report.empty:,} of them empty; {report.bad:,} bad"
            )
        )
        for error in report.errors:
            print(f"  {printable(error)}")
        if report.article and report.abstract:
            _print_figures(report, {"article": report.article, "abstract": report.abstract})
        else:
            print("  Every record lacks an article or an abstract, so none can be trained on.")


def _print_figures(report: SplitReport, sides: dict[str, Side]) -> None:
    if report.measured < report.records - report.empty:
        print(f"  The figures are from an even sample of {report.measured:,}.")
    names = "".join(f"{name:>8}" for name in sides["article"].percentiles)
    print(f"\n  {'Tokens':8}{names}{'truncated':>11}{'unknown':>9}")
    for name, side in sides.items():
        lengths = "".join(f"{length:8,}" for length in side.percentiles.values())
        print(f"  {name:8}{lengths}{side.truncated:11.1%}{side.unknown:9.1%}")
    for name, side in sides.items():
        print(f"\n  Records by {name} length")
        most = max(records for _, records in side.histogram)
        for least, records in side.histogram:
            print(f"  {least:7,}+ {'█' * round(_BAR_WIDTH * records / most):{_BAR_WIDTH}} {records:,}")
    copyable = (
        "" if report.unknown_copyable is None else f", and {report.unknown_copyable:.1%} of the unknown ones"
    )
    print(f"\n  Can be copied from the article: {report.in_article:.1%} of target tokens{copyable}")
    print(f"  Padding: {report.padding:.1%} of a batch's positions")
    print("\n  The start of the first record, with __unknown__ tokens marked")
    for name, side in sides.items():
        text = printable(" ".join(f"__{token:.40}__" if unknown else token for token, unknown in side.sample))
        print(textwrap.fill(text, 100, initial_indent=f"  {name:10}", subsequent_indent=" " * 12))
