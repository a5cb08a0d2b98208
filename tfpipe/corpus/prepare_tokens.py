"""From a user's documents to Megatron's indexed format."""

import itertools
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tfpipe.corpus.manifest import Manifest, Split, Stored, list_skipped
from tfpipe.corpus.options import PrepareOptions, Splits
from tfpipe.corpus.splitting import find_leaks, held_apart
from tfpipe.corpus.spool import Spool
from tfpipe.errors import ConfigError, DataError
from tfpipe.formats.articles import scan_of_texts, scan_of_whole_files
from tfpipe.formats.chat import has_an_answer
from tfpipe.formats.choice import spread
from tfpipe.formats.detect import RecordFile
from tfpipe.formats.input import first_entries
from tfpipe.formats.lines import PLAIN_TEXT
from tfpipe.formats.megatron import write_indexed
from tfpipe.formats.scan import Scan
from tfpipe.progress import Progress
from tfpipe.sources.selection import report_unusable
from tfpipe.storage import atomic_folder
from tfpipe.text.counting import groups
from tfpipe.text.encoders import Encoder, Ids, get_encoder, is_hugging_face, require_spelling
from tfpipe.text.tokenizers import get_tokenizer
from tfpipe.text.vocab import Vocab, load_given

_MOST_SHORT_IDS = 65_500  # Megatron's own bound for uint16.
_SHORT_LINE = 100  # Verse, code and wrapped prose stay below it.


def prepare_tokens(splits: Splits, out: Path, options: PrepareOptions) -> Manifest:
    """Each record is a document of one sequence, which ends in the tokenizer's end token. Order is kept."""
    options.refuse(["target_field", "target_list", "keep", "weight_field", "runner"], "--task lm")
    given = _given_encoder(options)
    scans = {name: _documents(paths, options) for name, paths in splits.items()}
    options.check(splits, out, (file.path for scan in scans.values() for file in scan.files))

    with atomic_folder(out, options.force) as draft, tempfile.TemporaryDirectory(dir=draft) as scratch:
        read = {}
        for name, scan in scans.items():
            documents = (record | {"abstract": ""} for record in scan.texts() if record["article"].strip())
            read[name] = Spool.write(Path(scratch, name), documents, options.seed)
            report_unusable(scan.name, "no text", scan.found - len(read[name]), scan.found)
        skipped = {name: scan.faults.count + scan.found - len(read[name]) for name, scan in scans.items()}
        spools, left_out = held_apart(read, options)
        leaks = find_leaks(spools, "documents")
        encoder = given or get_encoder(
            Vocab.build(spools["train"], max_size=options.most_ids, tokenizer=options.tokenizer or "words"),
            options.eod_id,
        )
        require_spelling(
            encoder, [it["article"] for it in next(groups(spools["train"]))], scans["train"].name
        )
        dtype, written = "uint16" if encoder.size < _MOST_SHORT_IDS else "int32", {}
        for name, spool in spools.items():
            files = write_indexed(_encoded(name, spool, encoder), draft / name, dtype=dtype)
            written[name] = Split(len(spool), skipped.get(name, 0), leaks[name], [*map(Stored.of, files)])
        list_skipped(draft, [error for scan in scans.values() for error in scan.faults.errors])
        stored = [*map(Stored.of, encoder.store(draft))]
        manifest = Manifest(
            encoder.name, encoder.size, stored, written, "lm", encoder.eod_id, left_out=left_out
        )
        manifest.save(draft)
    return manifest


def _documents(paths: Path | Sequence[str], options: PrepareOptions) -> Scan:
    if options.whole_file:
        options.refuse(["format", "source_field"], "--whole-file")
        return scan_of_whole_files(paths, options.read, "Reading")
    scan = scan_of_texts(paths, options.read, "Reading")
    lines = []
    for input in spread(scan.inputs):
        first = [entry.fields for entry in first_entries(input.entries(scan.fields, ()))]
        if isinstance(input, RecordFile) and input.format is PLAIN_TEXT:
            lines += [len(text) for fields in first if (text := str(fields.get("text", "")).strip())]
        elif not options.read.source_field and any(map(has_an_answer, first)):
            raise DataError(
                input.name,
                "it holds prompts and their answers, and a document is one field",
                "Give it to tfpipe.Instruct, or name the field to train on with --source-field.",
            )
    if not options.read.format and len(lines) > 1 and (usual := statistics.median(lines)) < _SHORT_LINE:
        raise DataError(
            scan.name,
            f"its lines have about {usual:.0f} characters, so it is not clear that each is a document",
            "Pass --whole-file if each file is one, or --format text if each line is.",
        )
    return scan


def _given_encoder(options: PrepareOptions) -> Encoder | None:
    if options.tokenizer == "bytes" or is_hugging_face(options.tokenizer):
        options.refuse(["vocab", "vocab_size"], "a tokenizer that has its own ids")
        return get_encoder(options.tokenizer, options.eod_id)
    try:
        get_tokenizer(options.tokenizer or "words")
    except ConfigError as error:
        raise ConfigError(f"{error}\nHere it may also be bytes, a tokenizer.json or hf:NAME.") from None
    if options.vocab:
        vocab = load_given(options.vocab, options.most_ids, options.tokenizer, "words")
        return get_encoder(vocab, options.eod_id)
    return None


def _encoded(name: str, spool: Spool, encoder: Encoder) -> Iterator[Ids]:
    with Progress(f"Encoding the {name} split", len(spool)) as progress:
        texts = groups(record["article"] for record in spool)
        for done, ids in enumerate(itertools.chain.from_iterable(map(encoder, texts)), 1):
            yield np.append(ids, encoder.eod_id)
            progress.update(done)
