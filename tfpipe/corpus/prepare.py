"""From a user's files to TFRecord shards, a vocabulary and a manifest."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfpipe.corpus.manifest import Manifest, Split, Stored
from tfpipe.corpus.mismatch import find_mismatches
from tfpipe.corpus.splitting import find_leaks, hold_out
from tfpipe.corpus.spool import Spool
from tfpipe.errors import ConfigError, DataWarning, check_integer
from tfpipe.progress import Progress
from tfpipe.sources.fields import Texts
from tfpipe.sources.input import Record
from tfpipe.sources.length_prefixed import LENGTH_PREFIXED
from tfpipe.sources.record_file import RecordFile
from tfpipe.sources.scan import ReadOptions, Scan
from tfpipe.sources.selection import report_unusable
from tfpipe.sources.stored_ids import id_records
from tfpipe.sources.tfrecord import from_tfrecord
from tfpipe.storage import atomic_folder, require_unused
from tfpipe.tasks.summarize import Summarize, has_words
from tfpipe.text.counting import groups
from tfpipe.text.sentences import has_marks
from tfpipe.text.tokenizers import Tokenizer, get_tokenizer
from tfpipe.text.vocab import NUM_SPECIALS, Vocab, store

_RECORDS_PER_SHARD = 10_000
_SAMPLE_SIZE = 200


@dataclass(frozen=True)
class PrepareOptions:
    read: ReadOptions = ReadOptions()
    vocab: Path | None = None
    vocab_size: int = 50_000
    tokenizer: str | None = None
    val_share: float | None = None
    test_share: float | None = None
    seed: int = 0
    force: bool = False

    def __post_init__(self) -> None:
        check_integer("--vocab-size", self.vocab_size, NUM_SPECIALS + 1)
        check_integer("--seed", self.seed, 0)
        if not (all(share > 0 for share in self.shares.values()) and sum(self.shares.values()) < 1):
            raise ConfigError(
                "--val-share and --test-share must be above 0 and add up to less than 1, as 0.05 is."
            )

    @property
    def shares(self) -> dict[str, float]:
        given = {"val": self.val_share, "test": self.test_share}
        return {name: share for name, share in given.items() if share is not None}


def prepare(splits: Mapping[str, Path | Sequence[str]], out: Path, options: PrepareOptions) -> Manifest:
    """Shards keep the text as it was read, so that references and other tokenizers stay possible."""
    for name in splits.keys() & options.shares.keys():
        raise ConfigError(f"--{name} and --{name}-share both give the {name} split. Pass one of them.")
    scans = {name: Scan(paths, options.read) for name, paths in splits.items()}
    _check_out(out, scans.values(), options.force)
    tokenizer = get_tokenizer(options.tokenizer or default_tokenizer(scans["train"]))
    given = options.vocab and Vocab.load(options.vocab, max_size=options.vocab_size, tokenizer=tokenizer)

    with atomic_folder(out, options.force) as draft:
        read = {name: _spool(scan, draft / name, tokenizer, options.seed) for name, scan in scans.items()}
        spools = read | hold_out(read["train"], options.shares)
        spools = {name: spools[name] for name in ("train", "val", "test") if name in spools}
        skipped = {name: scan.faults.count + scan.found - len(read[name]) for name, scan in scans.items()}
        leaks = find_leaks(spools)
        train = spools["train"]
        vocab = given or Vocab.build(
            _texts(train, "Counting words"), max_size=options.vocab_size, tokenizer=tokenizer
        )
        spools["train"] = train = train.select(np.random.default_rng(options.seed).permutation(len(train)))
        for problem in find_mismatches(
            (r["article"] for r in _texts(train.select(slice(_SAMPLE_SIZE)))), vocab
        ):
            warnings.warn(problem, DataWarning, stacklevel=2)

        written = {
            name: Split(
                len(spool), skipped.get(name, 0), leaks[name], *_write_shards(name, spool, vocab, draft)
            )
            for name, spool in spools.items()
        }
        for spool in read.values():
            spool.path.unlink()
        if errors := [error.summary for scan in scans.values() for error in scan.faults.errors]:
            (draft / "skipped.txt").write_text("\n".join([*errors, ""]), "utf-8", "backslashreplace")
        manifest = Manifest(vocab.tokenizer, len(vocab), [*map(Stored.of, store(vocab, draft))], written)
        manifest.save(draft)
    return manifest


def default_tokenizer(scan: Scan) -> str:
    """Text is already tokenised if most of the first records come from a `.bin` file, or have `<s>` marks."""
    items = ((input, item) for input in scan.inputs for item in input.records(scan.fields))
    votes = []
    for input, item in itertools.islice(items, 100):
        if isinstance(item, Record):
            is_classic = isinstance(input, RecordFile) and input.format is LENGTH_PREFIXED
            votes.append(is_classic or has_marks(item.texts["abstract"]))
        elif scan.faults.on_error == "fail":
            break
    return "whitespace" if 2 * sum(votes) > len(votes) else "words"


def _check_out(out: Path, scans: Iterable[Scan], force: bool) -> None:
    if not (force and out.is_dir()):
        require_unused(
            out, "Give another --out" + (", or pass --force to replace it." if out.is_dir() else ".")
        )
    elif any(out.iterdir()):
        for path in (Path.cwd(), Path.home(), *(file.path for scan in scans for file in scan.files)):
            if path.resolve().is_relative_to(out.resolve()):
                raise ConfigError(f"--force would delete {path}, which is in {out}.\nGive another --out.")


def _spool(scan: Scan, path: Path, tokenizer: Tokenizer, seed: int) -> Spool:
    spool = Spool.write(path, usable(scan.texts(), tokenizer), seed)
    report_unusable(scan.name, Summarize.unusable, scan.found - len(spool), scan.found)
    return spool


def usable(records: Iterable[Texts], tokenizer: Tokenizer) -> Iterator[Texts]:
    for group in groups(records):
        tensors = {key: tf.constant([record[key] for record in group]) for key in ("article", "abstract")}
        yield from itertools.compress(group, has_words(tensors, tokenizer).numpy())


def _texts(spool: Spool, label: str | None = None) -> Iterator[Texts]:
    with Progress(label, len(spool)) as progress:
        for done, framed in enumerate(spool.framed_records(), 1):
            yield from_tfrecord(framed)
            progress.update(done)


def _write_shards(name: str, spool: Spool, vocab: Vocab, folder: Path) -> tuple[list[Stored], list[Stored]]:
    """The files of text, and those of ids."""

    def write(path: Path, records: Iterable[bytes]) -> Stored:
        with path.open("wb") as file:
            file.writelines(records)
        return Stored.of(path)

    shards, ids = [], []
    with Progress(f"Writing the {name} split", len(spool)) as progress:
        for number, start in enumerate(range(0, len(spool), _RECORDS_PER_SHARD)):
            part, path = (
                spool.select(slice(start, start + _RECORDS_PER_SHARD)),
                folder / f"{name}_{number:05}",
            )
            shards.append(write(path.with_suffix(".tfrecord"), part.framed_records()))
            ids.append(write(folder / f"ids_{path.name}", id_records(_texts(part), vocab)))
            progress.update(start + len(part))
    return shards, ids
