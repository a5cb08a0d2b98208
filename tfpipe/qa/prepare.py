"""From Jack's JSON to a checked shard for each split, and a vocabulary."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tfpipe.core.errors import ConfigError
from tfpipe.files.fields import Texts
from tfpipe.files.kept import KindsSeen, cast
from tfpipe.files.listing import data_files
from tfpipe.files.paths import as_paths
from tfpipe.qa.jack import QUESTION_FORMATS
from tfpipe.qa.multiple_choice import MultipleChoice
from tfpipe.qa.source import QuestionSource, framed_questions, read_questions
from tfpipe.text.vocab import store
from tfpipe.training.corpus.manifest import Manifest, Split, Stored
from tfpipe.training.corpus.options import PrepareOptions, Splits
from tfpipe.training.corpus.prepare import Preparation, Spooled
from tfpipe.training.corpus.spool import Spool


class QuestionPreparation(Preparation):
    noun = "questions"

    def __init__(self, splits: Splits, options: PrepareOptions) -> None:
        options.refuse(["vocab_size"], "--task qa, where `tfpipe train` takes it")
        unused = ["vocab", "tokenizer", "source_field", "target_field", "target_list", "runner", "eod_id"]
        options.refuse([*unused, "whole_file"], "--task qa")
        if options.read.format not in QUESTION_FORMATS:
            raise ConfigError("--task qa reads Jack's, SQuAD's and SNLI's layouts alone. Leave --format out.")
        self._sources = {name: read_questions(paths, options.read) for name, paths in splits.items()}
        files = (file for paths in splits.values() for file in data_files(as_paths(paths), options.read))
        super().__init__(splits, options, (file.path for file in files))

    def spool(self, split: str, path: Path) -> Spooled:
        source = self._sources[split]
        records = ({"asked": _asked(record), "json": json.dumps(record)} for record in source)
        return Spooled(Spool.write(path, records, "asked", self.hash_seed), source.skipped, source.errors)

    def write(self, spools: Mapping[str, Spool], splits: Mapping[str, Split], draft: Path) -> Manifest:
        kept = KindsSeen(pair for it in self._sources.values() for pair in it.spec.kinds.items()).widest()
        written, train = {}, self._sources["train"]
        for name, spool in spools.items():
            with (shard := draft / f"{name}_00000.tfrecord").open("wb") as file:
                file.writelines(
                    framed_questions(cast(json.loads(text), kept) for text in spool.texts("json"))
                )
            written[name] = replace(splits[name], shards=[Stored.of(shard)])
        if len(spools["train"]) < len(train):
            train = QuestionSource(train.name, draft / "train_00000.tfrecord", kept)
        task = MultipleChoice.from_data(train)
        for source in self._sources.values():  # Now, while an error can name the user's own file.
            task.check(source)
        files, weight_field = [*map(Stored.of, store(task.vocab, draft))], self.options.read.weight_field
        return Manifest("words", len(task.vocab), files, written, "qa", kept=kept, weight_field=weight_field)


def _asked(record: Texts) -> str:
    """What two copies of a question share."""
    return " ".join([record["question"], *record["support"], *sorted(record["candidates"])])
