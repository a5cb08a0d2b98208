"""From Jack's JSON to a checked shard for each split, and a vocabulary."""

import json
import tempfile
from pathlib import Path

from tfpipe.corpus.manifest import Manifest, Split, Stored, list_skipped
from tfpipe.corpus.options import PrepareOptions, Splits
from tfpipe.corpus.splitting import find_leaks, held_apart
from tfpipe.corpus.spool import Spool
from tfpipe.errors import ConfigError
from tfpipe.fields import Texts
from tfpipe.formats.example import Schema
from tfpipe.formats.jack import QUESTION_FORMATS
from tfpipe.formats.kept import KindsSeen, cast
from tfpipe.sources.questions import QuestionSource, framed, read_questions
from tfpipe.sources.source import Source, leaves
from tfpipe.storage import atomic_folder
from tfpipe.tasks.multiple_choice import MultipleChoice
from tfpipe.text.vocab import store


def prepare_questions(splits: Splits, out: Path, options: PrepareOptions) -> Manifest:
    options.refuse(["vocab_size"], "--task qa, where `tfpipe train` takes it")
    unused = ["vocab", "tokenizer", "source_field", "target_field", "target_list", "runner", "eod_id"]
    options.refuse([*unused, "whole_file"], "--task qa")
    if options.read.format not in QUESTION_FORMATS:
        raise ConfigError("--task qa reads Jack's, SQuAD's and SNLI's layouts alone. Leave --format out.")
    sources = {name: read_questions(paths, options.read) for name, paths in splits.items()}
    files = [
        file for source in sources.values() for file in leaves(source) if isinstance(file, QuestionSource)
    ]
    options.check(splits, out, (Path(file.name) for file in files))
    kept = KindsSeen(pair for file in files for pair in file.kinds.items()).widest()

    with atomic_folder(out, options.force) as draft, tempfile.TemporaryDirectory(dir=draft) as scratch:
        read = {
            name: Spool.write(Path(scratch, name), map(_spooled, source), options.seed)
            for name, source in sources.items()
        }
        spools, left_out = held_apart(read, options)
        leaks, written, stored = find_leaks(spools, "questions"), {}, dict[str, Source]()
        for name, spool in spools.items():
            with (shard := draft / f"{name}_00000.tfrecord").open("wb") as file:
                file.writelines(framed(cast(json.loads(record["abstract"]), kept) for record in spool))
            stored[name] = QuestionSource(sources["train"].name, shard, Schema.own(kept, ()))
            skipped = sources[name].skipped if name in sources else 0
            written[name] = Split(len(spool), skipped, leaks[name], [Stored.of(shard)])
        task = MultipleChoice.from_data(stored["train"] if options.shares or left_out else sources["train"])
        for source in sources.values():  # Now, while an error can name the user's own file.
            task.check(source)
        list_skipped(draft, [error for source in sources.values() for error in source.errors])
        manifest = Manifest(
            "words",
            len(task.vocab),
            [*map(Stored.of, store(task.vocab, draft))],
            written,
            "qa",
            None,
            kept,
            options.read.weight_field,
            left_out,
        )
        manifest.save(draft)
    return manifest


def _spooled(record: Texts) -> Texts:
    """Packs a question as a pair of texts, since a spool tells copies by their article."""
    article = " ".join([record["question"], *record["support"], *sorted(record["candidates"])])
    return {"article": article, "abstract": json.dumps(record)}
