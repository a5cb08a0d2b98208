"""The commands that read data and train nothing."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.filesize import decimal
from typer import Argument, Option

from tfpipe import api
from tfpipe.cli.flags import (
    DataPaths,
    Encoding,
    EodId,
    Format,
    Json,
    Keep,
    OnError,
    OpenToNetwork,
    Preset,
    SourceField,
    TargetField,
    TargetList,
    Tokenizer,
    VocabFile,
    WeightField,
)
from tfpipe.cli.output import print_json, print_outline, tell
from tfpipe.core.cache import cache_folder, entries, size_cap, trim
from tfpipe.core.errors import ConfigError, DataError, suggestion
from tfpipe.core.progress import printable
from tfpipe.core.storage import local, rejection_reason
from tfpipe.files.options import ReadOptions
from tfpipe.training.corpus.manifest import MANIFEST
from tfpipe.training.corpus.options import InspectOptions, PrepareOptions


def prepare(
    context: typer.Context,
    train: Annotated[list[str], Option(metavar="PATH...", help="Files, globs or folders to train on.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the result.")],
    task: Annotated[
        Literal[*api.TASKS] | None,  # type: ignore[valid-type]
        Option(help="By default qa for Jack's, SQuAD's and SNLI's files, and otherwise summarize."),
    ] = None,
    val: Annotated[list[str] | None, Option(metavar="PATH...", help="To choose the best model by.")] = None,
    test: Annotated[list[str] | None, Option(metavar="PATH...", help="For `tfpipe evaluate`.")] = None,
    val_share: Annotated[
        float | None, Option(metavar="S", help="Instead of --val, hold out a share of --train, such as 0.05.")
    ] = None,
    test_share: Annotated[float | None, Option(metavar="S", help="The same, instead of --test.")] = None,
    source_field: SourceField = None,
    target_field: TargetField = None,
    target_list: TargetList = None,
    format: Format = None,
    encoding: Encoding = None,
    keep: Keep = None,
    weight_field: WeightField = None,
    vocab: VocabFile = None,
    vocab_size: Annotated[int | None, Option(metavar="N", help="The most ids. By default 50,000.")] = None,
    tokenizer: Tokenizer = None,
    eod_id: EodId = None,
    whole_file: Annotated[
        bool, Option("--whole-file", help="With --task lm: each file is one document, with its line breaks.")
    ] = False,
    keep_duplicates: Annotated[
        bool, Option("--keep-duplicates", help="Also train on the records that are in --val or --test too.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", help="Decides the shuffle, and what is held out.")] = 0,
    on_error: OnError = "fail",
    force: Annotated[bool, Option("--force", help="Replace DIR, once the new one is whole.")] = False,
    runner: Annotated[
        str | None,
        Option(metavar="NAME", help="Run on Apache Beam, such as FnApiRunner. Its own options may follow."),
    ] = None,
    open_to_network: OpenToNetwork = False,
) -> None:
    """Turn your files into shuffled shards and a vocabulary.

    It reads CSV, TSV, Excel, JSON, Parquet, Arrow, .story folders, line-aligned text files, TFRecord and
    .bin, also compressed or in a zip.
    With --task lm it writes Megatron's indexed format, from a record, a line or a file for each document.
    """
    if context.args and not runner:
        flags = [flag for parameter in context.command.params for flag in parameter.opts]
        raise ConfigError(f"There is no option {context.args[0]}.{suggestion(context.args[0], flags)}")
    splits = {name: paths for name, paths in (("train", train), ("val", val), ("test", test)) if paths}
    read = ReadOptions(
        format, source_field, target_field, target_list, encoding, on_error, keep or (), weight_field
    )
    options = PrepareOptions(
        read,
        vocab=vocab,
        vocab_size=vocab_size,
        tokenizer=tokenizer,
        val_share=val_share,
        test_share=test_share,
        seed=seed,
        force=force,
        runner=runner,
        runner_flags=context.args,
        eod_id=eod_id,
        keep_duplicates=keep_duplicates,
        whole_file=whole_file,
        open_to_network=open_to_network,
    )
    manifest = api.prepare(splits, out, options, task)
    for name, split in manifest.splits.items():
        skipped = f", {split.skipped:,} skipped" if split.skipped else ""
        print(f"{name}: {split.records:,} records{skipped}")
    if manifest.left_out:
        print(f"Left out of train: {manifest.left_out:,} also in val or test. --keep-duplicates keeps them.")
    print(f"vocabulary: {manifest.vocab_size:,} ids, {manifest.tokenizer} tokenizer")
    if (out / "skipped.txt").exists():
        print(f"The bad records are listed in {out / 'skipped.txt'}")
    print("Next:", api.TASKS[manifest.task].after_preparing(out, manifest))


def upgrade(folder: Annotated[Path, Argument(metavar="DIR", help="A prepared folder.")]) -> None:
    """Bring a prepared folder to today's format, which trains faster, or mend its stored ids.

    Its batches stay the same, so a run that began on it still resumes.
    """
    if not ((folder := local(folder)) / MANIFEST).is_file():
        fix = "Only a folder that `tfpipe prepare` wrote can be upgraded."
        raise DataError(folder, rejection_reason(folder, f"it has no {MANIFEST}"), fix)
    from tfpipe.summarize.prepare.upgrade import upgrade

    splits = upgrade(folder)
    print(f"Wrote the stored ids of {', '.join(splits)}." if splits else f"{folder} needs no upgrade.")


def cache(
    clear: Annotated[bool, Option("--clear", help="Remove all that no running job uses.")] = False,
    as_json: Json = False,
) -> None:
    """Show where the cache is, what it holds, and its size.

    It keeps converted copies of your files, and indices. TFPIPE_CACHE moves it, and TFPIPE_CACHE_GB caps it.
    """
    folder, cap = cache_folder(), size_cap()
    freed = trim(folder, -1) if clear else 0
    listed = entries(folder)
    size, in_use = sum(entry.bytes for entry in listed), sum(entry.is_in_use for entry in listed)
    drafts = sum(bool(entry.drafts) and not entry.is_in_use for entry in listed)
    if as_json:
        counts = {"entries": len(listed), "in_use": in_use, "unfinished": drafts}
        print_json(
            {"path": str(folder), "bytes": size, "cap_bytes": round(cap), "freed_bytes": freed, **counts}
        )
        return
    print(printable(str(folder)))
    if clear:
        print(f"Freed {decimal(freed)}.")
    print(f"Size: {decimal(size)}, with a cap of {decimal(round(cap))}")
    print(f"Copies and indices of your data: {len(listed):,}, of which running jobs use {in_use:,}")
    if drafts:
        print(f"Left unfinished by killed jobs: {drafts:,}. The next conversion, or --clear, removes them.")


def cat(
    paths: DataPaths,
    source_field: SourceField = None,
    target_field: TargetField = None,
    target_list: TargetList = None,
    format: Format = None,
    encoding: Encoding = None,
    keep: Keep = None,
    weight_field: WeightField = None,
    on_error: OnError = "fail",
) -> None:
    """Print records as they are read, one JSON object a line."""
    options = ReadOptions(
        format, source_field, target_field, target_list, encoding, on_error, keep or (), weight_field
    )
    for texts in api.handler_of_files(paths, options).records(paths, options):
        print_json(texts)


def inspect(
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Files, shards, a prepared folder, or a configuration.")
    ],
    source_field: SourceField = None,
    target_field: TargetField = None,
    target_list: TargetList = None,
    format: Format = None,
    encoding: Encoding = None,
    vocab: VocabFile = None,
    tokenizer: Tokenizer = None,
    preset: Preset = "small",
    vocab_size: Annotated[int | None, Option(metavar="N", help="Instead of the preset's.")] = None,
    max_enc_steps: Annotated[int | None, Option(metavar="N", help="Instead of the preset's.")] = None,
    max_dec_steps: Annotated[int | None, Option(metavar="N", help="Instead of the preset's.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Instead of the preset's.")] = None,
    eod_id: EodId = None,
    as_json: Json = False,
) -> None:
    """Show what training would make of some data: lengths, unknown words, padding and problems.

    It also describes questions, an indexed dataset, and a Megatron-Bridge configuration.
    """
    read = ReadOptions(format, source_field, target_field, target_list, encoding, "skip")
    options = InspectOptions(
        read, preset, vocab, vocab_size, tokenizer, max_enc_steps, max_dec_steps, batch_size, eod_id
    )
    inspection = api.describe(paths, options)
    if isinstance(inspection, dict):
        show = print_json if as_json else print_outline
        show(inspection)
        return
    from tfpipe.cli.inspection import print_inspection

    if as_json:
        print_json(dataclasses.asdict(inspection))
    else:
        print_inspection(inspection)
    for warning in inspection.warnings:
        tell("Warning", warning, "yellow")
