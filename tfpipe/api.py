"""The one place that picks a task's folder for some data or a run. It does not import TensorFlow."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfpipe.core.checks import flag
from tfpipe.core.errors import ConfigError, DataError, suggestion
from tfpipe.core.processes import require_unforked
from tfpipe.core.storage import PathLike, is_remote, local, read_settings
from tfpipe.files.listing import require_one_split_each, require_present
from tfpipe.files.options import ReadOptions
from tfpipe.files.paths import as_paths
from tfpipe.megatron.handler import TokenHandler
from tfpipe.pretrained.fine_tuning.handler import FineTuningHandler
from tfpipe.qa.handler import QuestionHandler
from tfpipe.summarize.handler import SummaryHandler
from tfpipe.training.corpus.manifest import MANIFEST, Manifest
from tfpipe.training.corpus.options import InspectOptions, LoadOptions, PrepareOptions, Splits
from tfpipe.training.handler import Handler
from tfpipe.training.job import Job
from tfpipe.training.run import Run, is_run
from tfpipe.training.settings import Settings, settings_in

if TYPE_CHECKING:
    from tfpipe.data.source import Source
    from tfpipe.data.stream import Stream
    from tfpipe.training.corpus.corpus import Corpus
    from tfpipe.training.scores import Evaluation

# They are asked in this order, and the last takes whatever is left.
HANDLERS: tuple[Handler, ...] = (
    TokenHandler(),
    QuestionHandler(),
    SummaryHandler(),
)
TASKS = {handler.task: handler for handler in HANDLERS[::-1]}
MODELS = [model for handler in TASKS.values() for model in handler.models]
FINE_TUNING = FineTuningHandler()  # It goes by the model, and takes the data of summaries.
TRAINERS = (*(handler for handler in TASKS.values() if handler.models), FINE_TUNING)
SETTINGS = {field.name: field for handler in TRAINERS for field in dataclasses.fields(handler.settings)}


def handler_of_files(data: Any, options: ReadOptions) -> Handler:
    return next(handler for handler in HANDLERS if handler.claims(data, options))


def handler_of_folder(path: PathLike) -> Handler:
    """Goes by its manifest. Shards and classic folders have none."""
    if is_remote(path) or not (local(path) / MANIFEST).exists():
        return HANDLERS[-1]
    if (task := Manifest.load(local(path)).task) not in TASKS:
        raise DataError(local(path) / MANIFEST, f"its task, {task!r}, is unknown", "Upgrade tfpipe.")
    return TASKS[task]


def open_run(folder: PathLike, name: str = "run.json") -> tuple[Handler, Run]:
    """A pretrained model's name or folder stands for a run of it."""
    if name == "run.json" and FINE_TUNING.names_model(folder):
        return FINE_TUNING, FINE_TUNING.untrained(folder)
    if re.fullmatch(r"\w[\w.-]*/[\w.@-]+", str(folder)) and not Path(folder).parent.exists():
        raise DataError(folder, "there is no such folder", f"For a model on the hub, write hf:{folder}.")
    stored = Run.read(local(folder) / name)
    for handler in TRAINERS:
        if run := handler.own_run(stored):
            return handler, run
    raise DataError(
        stored.folder / name, f"its model, {stored.training['model']!r}, is unknown", "Check its name."
    )


def read(
    paths: Any,
    *,
    format: str | None = None,
    source_field: str | None = None,
    target_field: str | Sequence[str] | None = None,
    target_list: str | None = None,
    encoding: str | None = None,
    on_error: str = "fail",
    keep: Sequence[str] = (),
    weight_field: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> "Source":
    """Checks and indexes records, so that a fault shows before the first batch.

    Records are pairs of texts, or Megatron's sequences of tokens, or questions. Remote files are copied
    into the cache. For a `tf.data.Dataset`, or more data than you care to wait for, use `tfpipe.stream`.

    Example:
        ```python
        source = tfpipe.read("data/train_*.bin")
        len(source), next(iter(source))["abstract"]
        source = tfpipe.read([("An article.", "Its summary.")])
        ```

    Args:
        paths: A path or a URL, a glob, a folder, a zip, or a list of them; files are taken in sorted order.
            Or records: dicts or pairs in an iterable that ends, a Hugging Face `Dataset`, or a `DataFrame`.
        format: "csv", "tsv", "jsonl", "json", "xlsx", "parquet", "arrow", "story", "tfrecord", "bin", or
            "text" for a text a line. By default each file's content tells.
        source_field: The field that holds the article, or its column number. Usual names are recognised.
            If it is given, the records need no abstract.
        target_field: The same for the abstract. A list of fields holds several references: the first is
            trained on, and scoring takes the best.
        target_list: What a list in that field holds: "sentences", or alternative "references".
        encoding: That of text files. By default UTF-8, UTF-16 or Windows-1252, by content.
        on_error: "fail" raises a `DataError` at the first bad record. "skip" counts it and goes on.
        keep: Further fields, which travel with each record into the batch.
        weight_field: The field with each record's weight, which the batch gets as `sample_weight`.
        storage_options: For fsspec, such as keys and an endpoint. They are never stored or printed.

    Returns:
        A `Source`: it has a length, and gives records as dicts by index or by iteration.

    Raises:
        DataError: At the first missing file or bad record. It names the file, the record and the fix.
            Also if one folder or glob mixes training files with held-out ones.
        ConfigError: If an argument is impossible, or the data never ends.
    """
    options = ReadOptions(
        format,
        source_field,
        target_field,
        target_list,
        encoding,
        on_error,
        keep,
        weight_field,
        storage_options,
    )
    require_unforked()
    require_one_split_each(as_paths(paths), storage_options)
    return handler_of_files(paths, options).open(paths, options)


def stream(
    data: Any,
    *,
    format: str | None = None,
    source_field: str | None = None,
    target_field: str | Sequence[str] | None = None,
    target_list: str | None = None,
    encoding: str | None = None,
    keep: Sequence[str] = (),
    weight_field: str | None = None,
    compression: str | None = None,
    on_error: str = "fail",
    shuffle_megabytes: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> "Stream":
    """Reads records as they are needed, with no pass over them first, no cache, and flat memory.

    Example:
        ```python
        records = tfpipe.stream("shards/train-*.parquet", keep=["id"], weight_field="quality")
        loader = tfpipe.Loader(records, tfpipe.Summarize(vocab), batch_size=16, epochs=None)
        ```

    Args:
        data: A path or a URL, a glob, a folder or a list of them, with JSON Lines, CSV, Parquet, Arrow,
            TFRecord or `.bin` files. Or a `tf.data.Dataset` of serialised examples, dicts or pairs, which may
            be endless. Its `sample_weight`, or a number after a pair, is each record's weight.
        format: As for `tfpipe.read`.
        source_field: The field that holds the article. Usual names are recognised.
        target_field: The same for the abstract. Records that are only to be summarised need none.
        target_list: As for `tfpipe.read`.
        encoding: As for `tfpipe.read`.
        keep: Further fields, which travel with each record into the batch.
        weight_field: The field with each record's weight, which the batch gets as `sample_weight`.
        compression: "GZIP", "ZLIB" or "". By default each file's first bytes tell.
        on_error: "fail" raises a `DataError` when a bad record is reached. "skip" names it, counts it in
            `skipped` and `errors`, and goes on, unless most records are bad.
        shuffle_megabytes: How much of the files a loader shuffles at once, by default 64. More mixes better,
            and takes more memory.
        storage_options: For fsspec, such as keys and an endpoint. They are never stored or printed.

    Returns:
        A `Stream`, for a `Loader` or a `Predictor`. Iterating over it gives each record as a dict.

    Raises:
        DataError: If no file matches, one pattern mixes training and held-out files, a shard is missing, a
            file can only be read whole, or the first records are bad. Later damage is raised when reached.
        ConfigError: If an argument is impossible, or a Dataset's elements are no records.
    """
    from tfpipe.pairs.reading import stream_pairs

    options = ReadOptions(
        format,
        source_field,
        target_field,
        target_list,
        encoding,
        on_error,
        keep,
        weight_field,
        storage_options,
    )
    return stream_pairs(data, options, compression, shuffle_megabytes)


def load(
    folder: PathLike,
    *,
    on_error: str = "fail",
    keep: Sequence[str] | None = None,
    weight_field: str | None = None,
) -> "Corpus":
    """Opens what `tfpipe prepare` wrote, or a folder with `train_*.bin`, `val_*.bin` and `vocab`.

    Example:
        ```python
        corpus = tfpipe.load("prepared")
        loader = tfpipe.Loader(corpus["train"], tfpipe.Summarize(corpus.vocab), batch_size=16)
        ```

    Args:
        folder: A local folder.
        on_error: As for `tfpipe.read`.
        keep: The fields that travel into the batch. By default all that `prepare` was told to keep.
        weight_field: The field with each record's weight. By default the one that `prepare` was given.

    Returns:
        A `Corpus`, with a source for each split and the vocabulary.

    Raises:
        DataError: If the folder is missing, is damaged, or comes from a newer tfpipe.
    """
    return handler_of_folder(folder).load(local(folder), LoadOptions(on_error, keep, weight_field))


def prepare(splits: Splits, out: Path, options: PrepareOptions, task: str | None = None) -> Manifest:
    require_one_split_each(pattern for paths in splits.values() for pattern in as_paths(paths))
    handler = TASKS[task] if task else handler_of_files(splits["train"], options.read)
    # The training split is left to the handler, since a prefix of an indexed dataset names no file.
    others = [pattern for name, paths in splits.items() if name != "train" for pattern in as_paths(paths)]
    require_present([*others, str(options.vocab)] if options.vocab else others)
    options.check(splits, out)
    return handler.prepare(splits, out, options)


def describe(paths: Sequence[str], options: InspectOptions) -> Any:
    is_local = len(paths) == 1 and not is_remote(paths[0])
    handler = next((each for each in HANDLERS if is_local and each.is_config(local(paths[0]))), None)
    if handler is None and options.eod_id is not None:
        raise ConfigError("--eod-id is for a configuration. Leave it out.")
    return (handler or owner_of_corpus(paths) or handler_of_files(paths, options.read)).describe(
        paths, options
    )


def train(
    data: PathLike,
    out: PathLike,
    *,
    model: PathLike | Callable[..., Any] | None = None,
    config: PathLike | None = None,
    on_error: str = "fail",
    new_order: bool = False,
    **settings: Any,
) -> None:
    """Trains a model into a run folder, or resumes that run, as the command `tfpipe train` does.

    Example:
        ```python
        tfpipe.train("snli", "run", model=MyReader, epochs=5, clip_value=1.0)
        predictor = tfpipe.Predictor.load("run")
        ```

    Args:
        data: A prepared folder, or files that `tfpipe.stream` takes.
        out: A new folder, or a run to resume. `Predictor.load` opens it afterwards.
        model: What `--model` takes, such as "hf:NAME", which needs Keras on PyTorch or not yet imported.
            Or a reader class of your own: a subclass of `ChoiceReader` or `SpanReader`, decorated with
            `keras.saving.register_keras_serializable()`. Give it its own arguments with `functools.partial`.
        config: A YAML file of settings, or a `run.json`. The other arguments win.
        on_error: As for `tfpipe.read`.
        new_order: Goes on with a run whose batches cannot be given again, on a new pass over the data.
        **settings: The command's other flags, with underscores, such as `batch_size=16`.

    Raises:
        ConfigError: If a setting is unknown or impossible, or differs from that of the run in `out`.
        DataError: If the data cannot be read.
    """
    if wrong := sorted(settings.keys() - SETTINGS.keys()):
        raise ConfigError(f"There is no setting {wrong[0]}.{suggestion(wrong[0], SETTINGS)}")
    if not isinstance(data, str | os.PathLike):
        raise ConfigError(
            f"data is a prepared folder or files to stream, not {data!r:.60}.\nRun `tfpipe prepare` first."
        )
    settings["model"] = model
    given = {name: os.fspath(it) if isinstance(it, os.PathLike) else it for name, it in settings.items()}
    job = training_job(os.fspath(data), given, config, on_error, local(out))
    from tfpipe.training.train import train  # The job may have chosen Keras's backend.

    train(job, local(out), new_order)


def training_job(
    data: str,
    given: Mapping[str, Any],
    config: PathLike | None,
    on_error: str = "fail",
    out: Path | None = None,
) -> Job:
    """`given` has settings by name, which win over those in `config`. Its model may be a user's class."""
    handler, own_model = handler_of_folder(data), None
    if not isinstance(given.get("model"), str | None):
        own_model, given = handler.own_model(data, given["model"]), {**given, "model": None}
    stored = _settings_in(config, has_own_model=bool(own_model)) if config else {}
    if handler.task == FINE_TUNING.task and _is_pretrained(_model_to_train(given, stored, out)):
        handler = FINE_TUNING
        FINE_TUNING.choose_backend(to_train=True)
    settings = settings_for(handler, given, data)
    if config:
        try:
            settings = settings.over(settings_for(handler, stored, data).given)
        except ConfigError as error:
            raise ConfigError(f"{config}: {error}") from None
        if own_model and settings.model:
            raise ConfigError(
                f"{config} names the model {settings.model}, and model= another. Give one of them."
            )
    return Job(handler, data, settings, on_error, own_model)


def settings_for(handler: Handler, values: Mapping[str, Any], data: str = "") -> Settings:
    """Refuses the settings and the models of other tasks."""
    given = {name: value for name, value in values.items() if value is not None}
    if (model := given.get("model")) is not None:
        if model not in MODELS and not _is_pretrained(model):
            raise ConfigError(
                f"--model must be one of {', '.join(MODELS)}, hf:NAME, or a pretrained model's folder, "
                f"not {model!r}.{_hint_for_model(str(model))}"
            )
        if model not in handler.models and not (handler is FINE_TUNING and _is_pretrained(model)):
            raise handler.mismatch(data, model)
    if name := next((name for name in given if not hasattr(handler.settings, name)), None):
        raise ConfigError(f"{flag(name)} is not for {handler.model_kind}. Leave it out.")
    return handler.settings(**given)


def open_to_predict(folder: PathLike, decoding: Mapping[str, Any]) -> tuple[Handler, Run, dict[str, Any]]:
    """Also returns those of the `decoding` settings that are given, once they are checked."""
    handler, run = open_run(folder)
    if handler is FINE_TUNING:
        FINE_TUNING.choose_backend(to_train=False)
    return handler, run, settings_for(handler, decoding).given


def evaluate(
    folder: Path,
    split: str,
    data: str | None,
    options: ReadOptions,
    limit: int | None,
    decoding: Mapping[str, Any],
) -> "Evaluation":
    """Scores a run on a split of a prepared folder, by default its own. Other files are one split."""
    handler, run, decoding = open_to_predict(folder, decoding)
    path = data or handler.data_to_score(run, split)
    require_present([path])
    if owner := owner_of_corpus([path]):
        if options.names_fields:
            raise ConfigError(f"{path} has its own fields and references. Leave those flags out.")
        source: Stream = owner.load(local(path), LoadOptions(options.on_error, keep=()))[split]
    else:
        options = replace(
            options,
            source_field=options.source_field or run.training.get("source_field"),
            target_field=options.target_field or run.training.get("target_field"),
        )
        require_one_split_each([path])
        source = handler_of_files(path, options).open_to_score(path, options)
    from tfpipe.data.stream import require_kind

    require_kind(source, handler.holds, f"the model of {run.folder}", "Give other --data.")
    return handler.recipe().evaluate(run, source, limit, decoding)


def other_predictor(model: Any, task: Any, options: Mapping[str, Any]) -> Any:
    """Returns what `tfpipe.Predictor` gives in its own place for this model, or else None."""
    return next(filter(None, (handler.predictor(model, task, options) for handler in TRAINERS)), None)


def owner_of_corpus(paths: Sequence[str]) -> Handler | None:
    """None unless the paths name one folder of splits."""
    if len(paths) > 1 or is_remote(paths[0]):
        return None
    handler = handler_of_folder(paths[0])
    return handler if handler.is_corpus(local(paths[0])) else None


def _model_to_train(given: Mapping[str, Any], stored: Mapping[str, Any], out: Path | None) -> Any:
    """Returns the one that is named, or else that of the run which is resumed or fine-tuned."""
    if model := given.get("model") or stored.get("model"):
        return model
    folders = (out, given.get("init_from") or stored.get("init_from"))
    runs = [local(each) for each in folders if isinstance(each, str | Path) and is_run(local(each))]
    return Run.open(runs[0]).training.get("model") if runs else None


def _hint_for_model(name: str) -> str:
    if is_run(Path(name)):
        return f"\nTo start from that run, give --init-from {name}."
    if name.startswith((".", "/", "~")) or Path(name).exists():
        return "\nThere is no config.json in such a folder."
    return suggestion(name, MODELS) or f" Did you mean hf:{name}?"


def _is_pretrained(model: Any) -> bool:
    return model not in MODELS and FINE_TUNING.names_model(model)


def _settings_in(config: PathLike, has_own_model: bool) -> dict[str, Any]:
    """Reads YAML with the flags' names, or a `run.json`."""
    if "format_version" in (stored := read_settings(config)):
        _, run = open_run(local(config).parent, local(config).name)
        if run.reader and not has_own_model:
            raise ConfigError(
                f"{config} is of your own {run.reader}.\nPass that class to tfpipe.train, as model=."
            )
        stored = run.training | run.decoding
    return settings_in(config, stored, SETTINGS)
