"""How `api.py` reaches articles and abstracts."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tfpipe.core.checks import flag
from tfpipe.core.errors import ConfigError, DataError, DataWarning
from tfpipe.core.storage import is_remote, local
from tfpipe.files.fields import Texts
from tfpipe.files.options import ReadOptions
from tfpipe.files.parts import NotStreamedError
from tfpipe.files.paths import classic_files, find_files
from tfpipe.pairs.wanted import scan_pairs
from tfpipe.summarize.settings import FOR_SHARDS, SUMMARISER, SummarySettings, from_version_1
from tfpipe.training.corpus.manifest import MANIFEST, Manifest
from tfpipe.training.corpus.options import InspectOptions, LoadOptions, PrepareOptions, Splits
from tfpipe.training.handler import Handler
from tfpipe.training.run import Run
from tfpipe.training.settings import Settings

if TYPE_CHECKING:
    from tfpipe.data.source import Source
    from tfpipe.data.stream import Stream
    from tfpipe.summarize.inspection import Inspection
    from tfpipe.training.corpus.corpus import Corpus
    from tfpipe.training.recipe import Recipe


class SummaryHandler(Handler):
    task, holds, subject = "summarize", "summaries", "summaries"
    model_kind = "the pointer-generator"
    models: ClassVar[tuple[str, ...]] = (SUMMARISER,)
    settings: ClassVar[type[Settings]] = SummarySettings

    def claims(self, data: Any, options: ReadOptions) -> bool:
        return True

    def is_corpus(self, folder: Path) -> bool:
        is_classic = (folder / "vocab").exists() and classic_files(folder, "train")
        return super().is_corpus(folder) or bool(is_classic)

    def open(self, data: Any, options: ReadOptions) -> "Source":
        from tfpipe.pairs.reading import read_texts

        return read_texts(data, options)

    def records(self, paths: Sequence[str], options: ReadOptions) -> Iterable[Texts]:
        if any(map(is_remote, paths)):
            from tfpipe.pairs.reading import stream_to_show

            with suppress(NotStreamedError):
                return stream_to_show(paths, options)
        return scan_pairs(paths, options, label=None).texts()

    def prepare(self, splits: Splits, out: Path, options: PrepareOptions) -> Manifest:
        from tfpipe.summarize.prepare.prepare import SummaryPreparation

        return SummaryPreparation(splits, options).run(out)

    def load(self, folder: Path, options: LoadOptions) -> "Corpus":
        from tfpipe.summarize.corpus import ClassicCorpus, SummaryCorpus

        return (SummaryCorpus if (folder / MANIFEST).exists() else ClassicCorpus)(folder, options)

    def describe(self, paths: Sequence[str], options: InspectOptions) -> "Inspection":
        from tfpipe.summarize.inspection import inspect

        is_corpus = len(paths) == 1 and self._names_a_corpus(paths[0])
        return inspect(paths, self.load(local(paths[0]), LoadOptions("skip")) if is_corpus else None, options)

    def open_to_train(self, data: str, on_error: str, settings: Settings) -> "Corpus":
        from tfpipe.summarize.corpus import SummaryCorpus
        from tfpipe.summarize.shard_corpus import ShardCorpus

        given = {name: value for name, value in settings.given.items() if name in FOR_SHARDS}
        if self._are_shards(data):
            options: dict[str, Any] = {
                "vocab_size": settings.given.get("vocab_size"),
                "weight_field": settings.weight_field,
            }
            return ShardCorpus(data, on_error=on_error, **options, **given)
        corpus = super().open_to_train(data, on_error, settings)
        if name := next(iter(given), None):
            raise ConfigError(f"{flag(name)} is for streamed files, and {data} has its own. Leave it out.")
        if isinstance(corpus, SummaryCorpus) and corpus.needs_upgrade:
            message = f"{data} is of an older format. For faster input, run `tfpipe upgrade` on it."
            warnings.warn(message, DataWarning, stacklevel=2)
        return corpus

    def recipe(self) -> type["Recipe"]:
        from tfpipe.summarize.recipe import Summaries

        return Summaries

    def own_run(self, run: Run) -> Run | None:
        if "model" not in run.training:
            try:
                run = from_version_1(run)
            except (KeyError, TypeError):
                raise DataError(
                    run.folder / "run.json", "it names no model", "Restore its training.model."
                ) from None
        if run.training["model"] != SUMMARISER:
            return None
        return replace(run, training={"clip_value": 0.0, "cues": False, "salience": False} | run.training)

    def data_to_score(self, run: Run, split: str) -> str:
        if split == "val" and run.training.get("val"):
            return run.training["val"]
        if not self._are_shards(run.data):
            return super().data_to_score(run, split)
        if split != "train":
            raise ConfigError(
                f"{run.folder} was trained on streamed files, which have no {split} split.\n"
                "Give one with --data."
            )
        return run.data

    def open_to_score(self, path: str, options: ReadOptions) -> "Stream":
        from tfpipe.summarize.shard_corpus import open_records

        return open_records(path, options)

    def _names_a_corpus(self, path: str) -> bool:
        return not is_remote(path) and self.is_corpus(local(path))

    def _are_shards(self, path: str) -> bool:
        """Whether it names files to stream. Anything else is taken for a prepared folder, if a lost one."""
        if is_remote(path) or self._names_a_corpus(path):
            return is_remote(path)
        with suppress(DataError):
            return bool(find_files(path))
        return any(sign in path for sign in "*?[")
