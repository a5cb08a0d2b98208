"""From a user's documents to a prepared folder in Megatron's indexed format."""

import itertools
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import tfpipe
from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.groups import groups, in_parallel
from tfpipe.core.progress import Progress
from tfpipe.files.input import RecordFile, first_entries
from tfpipe.files.lines import PLAIN_TEXT
from tfpipe.files.scan import Scan
from tfpipe.files.wanted import sampled_files
from tfpipe.megatron.indexed import write_indexed
from tfpipe.pairs.articles import scan_of_texts, scan_of_whole_files
from tfpipe.pairs.chat import has_an_answer
from tfpipe.text.encoders import Encoder, Ids, get_encoder, is_hugging_face, require_spelling
from tfpipe.text.encoders.encoder import NO_TEXT
from tfpipe.training.corpus.manifest import Manifest, Split, Stored
from tfpipe.training.corpus.options import PrepareOptions, Splits
from tfpipe.training.corpus.prepare import Preparation, Spooled
from tfpipe.training.corpus.spool import Spool

_MOST_SHORT_IDS = 65_500  # Megatron's own bound for uint16.
_SHORT_LINE = 100  # Verse, code and wrapped prose stay below it.


class TokenPreparation(Preparation):
    """Each record is a document of one sequence, which ends in the tokenizer's end token. Order is kept."""

    noun = "documents"

    def __init__(self, splits: Splits, options: PrepareOptions) -> None:
        options.refuse(["target_field", "target_list", "keep", "weight_field", "runner"], "--task lm")
        self._given = _given_encoder(options)
        self._scans = {name: _documents(paths, options) for name, paths in splits.items()}
        super().__init__(splits, options, (file.path for scan in self._scans.values() for file in scan.files))

    def spool(self, split: str, path: Path) -> Spooled:
        scan = self._scans[split]
        texts = (record for record in scan.texts() if record["article"].strip())
        spool = Spool.write(path, texts, "article", self.hash_seed)
        return Spooled.of_scan(spool, scan, NO_TEXT)

    def write(self, spools: Mapping[str, Spool], splits: Mapping[str, Split], draft: Path) -> Manifest:
        options, train = self.options, spools["train"]
        encoder = self._given or get_encoder(
            tfpipe.Vocab.build(
                train.texts(), max_size=options.most_ids, tokenizer=options.tokenizer or "words"
            ),
            options.eod_id,
        )
        require_spelling(encoder, next(groups(train.texts())), self._scans["train"].name)
        dtype, written = "uint16" if encoder.size < _MOST_SHORT_IDS else "int32", {}
        for name, spool in spools.items():
            files = write_indexed(_encoded(name, spool, encoder), draft / name, dtype=dtype)
            written[name] = replace(splits[name], shards=[*map(Stored.of, files)])
        stored = [*map(Stored.of, encoder.store(draft))]
        return Manifest(encoder.name, encoder.size, stored, written, "lm", encoder.eod_id)


def _documents(paths: Path | Sequence[str], options: PrepareOptions) -> Scan:
    if options.whole_file:
        options.refuse(["format", "source_field"], "--whole-file")
        return scan_of_whole_files(paths, options.read, "Reading")
    scan = scan_of_texts(paths, options.read, "Reading")
    lines = []
    for input in sampled_files(scan.inputs):
        first = [entry.fields for entry in first_entries(input.entries(scan.wanted))]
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
    from tfpipe.text.tokenizers import get_tokenizer  # Only our own tokenizers need TensorFlow.
    from tfpipe.text.vocab import load_given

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
        encoded = in_parallel(encoder.documents, groups(spool.texts()), threads=1)  # The engine has its own.
        for done, ids in enumerate(itertools.chain.from_iterable(encoded), 1):
            yield ids
            progress.update(done)
