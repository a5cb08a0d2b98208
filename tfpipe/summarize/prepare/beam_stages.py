"""The stages of `prepare` on Apache Beam. They give the same files, byte for byte.

Workers read the input and write the output at the paths that the driver has, and leave their results in a
scratch folder there. The driver holds an index of the records, never their text.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tfpipe.core.errors import ConfigError, DataError, import_extra
from tfpipe.core.limits import MAX_VOCABULARY_WORD_BYTES
from tfpipe.core.storage import atomic
from tfpipe.files.file import File
from tfpipe.files.kept import KindsSeen
from tfpipe.files.options import ReadOptions
from tfpipe.files.scan import Listed, Scan
from tfpipe.files.wanted import Wanted
from tfpipe.summarize.prepare.shard_jobs import ShardJob
from tfpipe.summarize.prepare.stages import Stages, usable
from tfpipe.text.counting import commonest
from tfpipe.text.tokenizers import Tokenizer
from tfpipe.text.vocab import RESERVED
from tfpipe.training.corpus.options import PrepareOptions
from tfpipe.training.corpus.spool import Spool

T = TypeVar("T")

_BYTES_PER_JOB = 32 * 2**20  # Small files share a job. A large one is read by one worker.


class BeamStages(Stages):
    def __init__(self, options: PrepareOptions, scratch: Path) -> None:
        runner, flags = options.runner, options.runner_flags
        self._beam = beam = import_extra("apache_beam", "beam", "--runner")
        self._options = beam.options.pipeline_options.PipelineOptions(list(flags))
        self._results = scratch / "results"
        known = self._options.get_all_options()
        for flag in flags:
            if (
                flag.startswith("--")
                and not {flag[2:].partition("=")[0] + end for end in ("", "s")} & known.keys()
            ):
                raise ConfigError(f"Neither `tfpipe prepare` nor Beam has the option {flag}.")
        try:
            self._runner = partial(beam.runners.create_runner, runner)
            kind = type(self._runner()).__name__
        except (ValueError, ImportError) as error:
            raise ConfigError(f"Beam cannot use the runner {runner!r}: {error}") from None
        is_in_process = kind == "FnApiRunner" and known["direct_running_mode"] == "in_memory"
        if not (is_in_process or kind == "DataflowRunner" or options.open_to_network):
            raise ConfigError(
                "Run this way, Beam opens servers on every interface, with no authentication, so anyone who "
                "can reach this machine can run code on it.\n"
                "On a private network, pass --open-to-network. FnApiRunner in its default mode opens none."
            )

    def spool(self, scan: Scan, path: Path, tokenizer: Tokenizer, seed: int | None) -> Spool:
        jobs: list[list[tuple[Path, str]]] = []
        size = _BYTES_PER_JOB
        for input in scan.inputs:
            if size >= _BYTES_PER_JOB:
                jobs, size = [*jobs, []], 0
            jobs[-1] += [(file.path.absolute(), file.name) for file in input.files]
            size += sum(file.size for file in input.files)
        paths = [path.with_name(f"{path.name}_{number}") for number in range(len(jobs))]
        read = partial(_read, scan.options, scan.wanted, tokenizer, seed)
        files = {file.name: file for file in scan.files}
        for found in self.map("Reading", read, list(zip(paths, jobs, strict=True))):
            for name, guess in found["guesses"]:
                files[name].announce(guess)
            scan.announce(scan.files)
            errors = [DataError(*args) for args in found["errors"]]
            if found["stopped"]:
                raise errors[0]
            scan.faults.add(errors, found["skipped"])
            scan.found += found["records"]
            scan.kinds.pairs |= KindsSeen(found["kinds"]).pairs
        scan.finish()
        return Spool.join([Spool.load(path, "article") for path in paths])

    def count(self, jobs: Sequence[ShardJob], limit: int) -> dict[str, int]:
        beam = self._beam
        with self._spread(jobs) as spread:
            totals = spread | beam.FlatMap(_count) | beam.CombinePerKey(sum)
            top = totals | beam.combiners.Top.Smallest(
                limit + len(RESERVED), key=lambda pair: (-pair[1], pair[0])
            )
            top | beam.Map(
                lambda pairs, path=self._results / "words": _leave(path, commonest(pairs, limit, RESERVED))
            )
        return json.loads((self._results / "words").read_bytes())

    def map(self, label: str, function: Callable[[T], Any], jobs: Sequence[T]) -> list[Any]:
        paths = [self._results / str(number) for number in range(len(jobs))]
        with self._spread(list(zip(paths, jobs, strict=True))) as pairs:
            pairs | self._beam.Map(lambda pair: _leave(pair[0], function(pair[1])))
        return [json.loads(path.read_bytes()) for path in paths]

    @contextmanager
    def _spread(self, jobs: Sequence[object]) -> Iterator[Any]:
        """Yields the jobs as a collection, and runs what is built on it."""
        with self._beam.Pipeline(self._runner(), self._options) as pipeline:
            yield pipeline | self._beam.Create(jobs)


def _read(
    options: ReadOptions,
    wanted: Wanted,
    tokenizer: Tokenizer,
    seed: int | None,
    job: tuple[Path, list[tuple[Path, str]]],
) -> dict[str, Any]:
    """Bad input is returned, not raised: a runner would retry it, and then bury the message."""
    path, named = job
    found: dict[str, Any] = {"records": 0, "skipped": 0, "guesses": [], "stopped": False}
    try:
        files = [File(file, options.encoding, name) for file, name in named]
        scan = Scan(Listed(files[0].name, files), options, wanted, label=None, announces=False)
        Spool.write(path, usable(scan.good_texts(), tokenizer), "article", seed).save()
    except DataError as error:
        return found | {"stopped": True, "errors": [(error.file, *error.args[1:])]}
    return found | {
        "records": scan.found,
        "kinds": sorted(scan.kinds.pairs),
        "skipped": scan.faults.count,
        "errors": [(error.file, *error.args[1:]) for error in scan.faults.errors],
        "guesses": [(file.name, guess) for file in scan.files for guess in file.guesses],
    }


def _count(job: ShardJob) -> Iterator[tuple[bytes, int]]:
    return (
        pair
        for group in job.load_tokens()
        for pair in group.word_counts().items()
        if len(pair[0]) <= MAX_VOCABULARY_WORD_BYTES
    )


def _leave(path: Path, result: object) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(result))
