"""Runs each limit in a process of its own: just past it for the refusal, and below it for the growth.

    python -m benchmarks.limits [--run RUN] [NAME ...]

A job is stopped, and fails, past 2 GB of resident memory or 30 seconds. `summarize` needs a trained RUN.
"""

import argparse
import gzip
import itertools
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tfpipe.core import limits
from tfpipe.qa.jack import MAX_QUESTION_FILE_BYTES

_MOST_BYTES, _MOST_SECONDS = 2e9, 30
_MIB = 2**20
_PROSE = "The harbour ferry, said Zoe, will run every twenty minutes from Monday. "
_ROW, _RECORD = "article,summary\na,b\n", '{"article": "a", "summary": "b"'


class Case(NamedTuple):
    """`text` makes a file of some size: `usual`, ten times that, the `limit`, and just past it."""

    text: Callable[[int], Iterable[str]]
    usual: int
    limit: int | None
    command: str = "cat"
    fits: float = 0.97  # The share of the limit that is tried as the largest good file.


def repeated(text: str, size: int) -> Iterator[str]:
    """About `size` characters, in pieces."""
    piece = text * max(1, min(size, 2**16) // len(text))
    return itertools.repeat(piece, -(-size // len(piece)))


def between(start: str, text: str, end: str, unit: int = 1) -> Callable[[int], Iterable[str]]:
    return lambda size: itertools.chain([start], repeated(text, size * unit), [end])


def columns(count: int) -> Iterator[str]:
    yield "article,summary," + ",".join(f"c{number}" for number in range(count - 2)) + "\n"
    yield from ["a,b" + ",1" * (count - 2) + "\n"] * 10


def json_columns(size: int) -> Iterator[str]:
    rows = size // (100 * len(_PROSE) + 4)
    yield '{"summary": [' + ",".join(['"b"'] * rows) + '], "article": ['
    yield from (f'{"," * bool(row)}"{_PROSE * 100}"' for row in range(rows))
    yield "]}"


def questions(size: int) -> Iterator[str]:
    instance = f'{{"support": "{_PROSE * 100}", "questions": ["Who?"]}}'
    return itertools.chain(['{"instances": [', instance], repeated(f",{instance}", size), ["]}"])


def sheet(size: int) -> Iterator[str]:
    row = '<row><c t="inlineStr"><is><t>{}</t></is></c><c t="inlineStr"><is><t>{}</t></is></c></row>'
    yield '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'
    yield row.format("article", "summary")
    yield from repeated(row.format(_PROSE * 100, "b"), size)
    yield "</sheetData></worksheet>"


_RECORD_BYTES = limits.MAX_RECORD_BYTES
_ARTICLE = '{"summary": "b", "article": "'
CASES = {
    "record": Case(between(_ARTICLE, _PROSE, '"}\n'), _MIB, _RECORD_BYTES, "prepare"),
    "quoted cell": Case(between(f'{_ROW}"', f"{_PROSE}\n", '",b\n'), _MIB, _RECORD_BYTES, fits=0.65),
    "word": Case(between(_ARTICLE, "x", '"}\n'), 10_000, limits.MAX_WORD_CHARACTERS, "prepare", 0.9),
    "columns": Case(columns, 10_000, limits.MAX_COLUMNS),
    "blank lines": Case(between(_ROW, "\n", "c,d\n"), 10_000, limits.MAX_BLANK_LINES, fits=0.9),
    "space in JSON": Case(between(f"[{_RECORD}}}", "\n", "]"), _MIB, _RECORD_BYTES),
    "unused field": Case(between(f'{_RECORD}, "x": [', "[],", "[]]}\n", 3), 100_000, limits.MAX_JSON_VALUES),
    "JSON of columns": Case(json_columns, 10 * _MIB, limits.MAX_HELD_BYTES),
    "sheet": Case(sheet, 10 * _MIB, limits.MAX_HELD_BYTES),
    "questions": Case(questions, 10 * _MIB, MAX_QUESTION_FILE_BYTES, fits=0.5),
    "article to summarise": Case(between("", _PROSE, "\n"), _MIB, None, "summarize"),
}


def write(path: Path, case: Case, size: int) -> None:
    if case.text is not sheet:
        with gzip.open(path, "wt", 1) as file:
            file.writelines(case.text(size))
        return
    import openpyxl

    openpyxl.Workbook().save(empty := path.with_name("empty.xlsx"))
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            with new.open(name, "w") as part:
                part.writelines(map(str.encode, sheet(size)) if "worksheets/" in name else [old.read(name)])


def cost(arguments: list[str | Path], cache: Path, is_refused: bool) -> tuple[str, bool]:
    """The seconds and the peak memory in words, and whether the job ended as it should."""
    started, peak = time.perf_counter(), 0
    command = ["env", f"TFPIPE_CACHE={cache}", sys.executable, "-m", "tfpipe", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
            if peak > _MOST_BYTES or time.perf_counter() - started > _MOST_SECONDS:
                process.kill()
        time.sleep(0.01)
    seconds, message = time.perf_counter() - started, process.stderr.read()
    is_right = (process.returncode == 2 and "limit" in message) if is_refused else process.returncode == 0
    return f"{seconds:.1f} s, {peak / 1e6:,.0f} MB" + f" FAILED {message[-200:]!r}" * (not is_right), is_right


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"among {', '.join(CASES)}")
    parser.add_argument("--run", type=Path)
    args, all_right = parser.parse_args(), True
    print("| | Usual | Ten times that | Near the limit | Just past it |\n|---|---:|---:|---:|---:|")
    for name in args.names or [name for name in CASES if args.run or CASES[name].command != "summarize"]:
        case, cells = CASES[name], list[str]()
        at_limit = [int(case.fits * case.limit), int(1.03 * case.limit)] if case.limit else []
        for size in (case.usual, 10 * case.usual, *at_limit):
            with tempfile.TemporaryDirectory() as scratch:
                write(path := Path(scratch, "data"), case, size)
                arguments: dict[str, list[str | Path]] = {
                    "cat": [path],
                    "prepare": ["--train", path, "--out", Path(scratch, "out")],
                    "summarize": [args.run, path, "--format", "text"],
                }
                cell, is_right = cost(
                    [case.command, *arguments[case.command]], Path(scratch), size > (case.limit or size)
                )
            cells, all_right = [*cells, cell], all_right and is_right
        print(f"| {name[0].upper()}{name[1:]} | {' | '.join(cells)} |", flush=True)
    sys.exit(not all_right)


if __name__ == "__main__":
    main()
