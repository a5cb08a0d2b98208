"""How `api.py` reaches Megatron's data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.storage import local, read_settings
from tfpipe.files.options import ReadOptions
from tfpipe.megatron.indexed import prefixes_in
from tfpipe.training.corpus.manifest import Manifest
from tfpipe.training.corpus.options import InspectOptions, LoadOptions, PrepareOptions, Splits
from tfpipe.training.handler import Handler
from tfpipe.training.settings import Settings

if TYPE_CHECKING:
    from tfpipe.data.source import Source
    from tfpipe.training.corpus.corpus import Corpus

_MAX_CONFIG_BYTES = 2**20


class TokenHandler(Handler):
    task, holds, subject = "lm", "tokens", "tokens"

    def claims(self, data: Any, options: ReadOptions) -> bool:
        return options.format is None and bool(prefixes_in(data))

    def is_config(self, path: Path) -> bool:
        if path.suffix == ".json" and path.is_file() and path.stat().st_size < _MAX_CONFIG_BYTES:
            with suppress(DataError):
                blocks = read_settings(path)
                block = blocks.get("dataset", blocks)
                return isinstance(block, Mapping) and bool(
                    {"_target_", "seq_length", "sequence_length"} & block.keys()
                )
        return path.suffix in (".yaml", ".yml")

    def open(self, data: Any, options: ReadOptions) -> "Source":
        from tfpipe.data.source import joined
        from tfpipe.megatron.tokens import TokenSource

        prefixes = prefixes_in(data)
        if options != ReadOptions(on_error=options.on_error):
            raise ConfigError(f"{prefixes[0]} is an indexed dataset, which has no fields and no encoding.")
        return joined(list(map(TokenSource.open, prefixes)))

    def prepare(self, splits: Splits, out: Path, options: PrepareOptions) -> Manifest:
        from tfpipe.megatron.prepare import TokenPreparation

        if prefixes := prefixes_in(splits["train"]):
            raise ConfigError(
                f"{prefixes[0]} is an indexed dataset, and needs no preparing.\nGive it to tfpipe.read."
            )
        return TokenPreparation(splits, options).run(out)

    def after_preparing(self, out: Path, manifest: Manifest) -> str:
        source, task = (
            f'tfpipe.load({str(out)!r})["train"]',
            f"tfpipe.LanguageModel(1024, eod_id={manifest.eod_id})",
        )
        return f"tfpipe.Loader({source}, {task}, batch_size=8)"

    def load(self, folder: Path, options: LoadOptions) -> "Corpus":
        from tfpipe.megatron.corpus import TokenCorpus

        return TokenCorpus(folder, options)

    def describe(self, paths: Sequence[str], options: InspectOptions) -> dict[str, Any]:
        from tfpipe.megatron.description import describe_config, describe_tokens

        if len(paths) == 1 and self.is_config(path := local(paths[0])):
            options.require_only(["tokenizer", "batch_size", "eod_id"], path)
            return describe_config(
                path, options.batch_size, tokenizer=options.tokenizer, eod_id=options.eod_id
            )
        return describe_tokens(self.sources_to_describe(paths, options))

    def open_to_train(self, data: str, on_error: str, settings: Settings) -> "Corpus":
        raise ConfigError(
            f"{local(data).resolve()} holds tokens, and tfpipe has no language model of its own.\n"
            "Give your own model tfpipe.Loader(corpus[split], tfpipe.LanguageModel(...))."
        )
