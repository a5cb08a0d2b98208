"""How settings become a pretrained model and its task, and how a run of one is opened."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfpipe.core.checks import flag
from tfpipe.core.errors import ConfigError, DataError
from tfpipe.core.ports import named
from tfpipe.core.storage import atomic, local
from tfpipe.pretrained.fine_tuning.model import FineTuned, KeepPretrained
from tfpipe.pretrained.fine_tuning.network import Published, generation_options
from tfpipe.pretrained.fine_tuning.predictor import PretrainedPredictor, predictor_of
from tfpipe.pretrained.fine_tuning.preset import fine_tuning_preset
from tfpipe.pretrained.fine_tuning.settings import FineTuningSettings
from tfpipe.pretrained.text_to_text import TextToText
from tfpipe.summarize.decoding.predictor import decoding_of
from tfpipe.summarize.pair_recipe import PairRecipe
from tfpipe.summarize.presets import note_of_cuts
from tfpipe.training.corpus.corpus import Corpus
from tfpipe.training.run import Run

_MODEL = "model"
_LENGTHS = ("max_enc_steps", "max_dec_steps")
_DROPOUTS = ("dropout", "dropout_rate", "attention_dropout", "activation_dropout")


class FineTuning(PairRecipe):
    most_epochs = 10

    def __init__(self, corpus: Corpus, given: FineTuningSettings, inherited: None, own_model: None) -> None:
        super().__init__(corpus)
        if not given.model:  # The run was killed before its first checkpoint.
            raise ConfigError(
                "The run has nothing to resume from.\nGive its --model and its other flags again."
            )
        start = str(local(given.init_from).resolve() / _MODEL) if given.init_from else given.model
        self._published = published = Published(start)
        _require_suitable(given, published)
        given, longest = given.over({"prefix": published.prefix}), published.longest_article
        uncut = TextToText(
            published.tokenizer, max_enc_steps=longest, max_dec_steps=longest, prefix=str(given.prefix)
        )
        lengths = [len(ids) for ids, _ in uncut.source_ids(self.sampled("article"))]
        abstracts = [ids.tolist() for ids, _ in uncut.target_ids(self.sampled("abstract"))]
        self.settings = given.over(fine_tuning_preset(published, lengths, abstracts))
        self.task = replace(uncut, **{name: self.settings.given[name] for name in _LENGTHS})

    @classmethod
    def load_task(cls, run: Run) -> None:
        """The tokenizer comes with the model, and the rest with the settings."""

    @classmethod
    def load(cls, run: Run) -> tuple[Any, TextToText]:
        if not run.data:
            published = Published(run.training["model"])
            task = TextToText(
                published.tokenizer, max_enc_steps=published.longest_article, prefix=published.prefix
            )
            return published.network(), task
        if not (run.folder / _MODEL).is_dir():
            raise DataError(
                run.folder, f"it has no folder {_MODEL}", "Let `tfpipe train` finish an epoch first."
            )
        published = Published(str(run.folder / _MODEL))
        return published.network(), run.call(TextToText, published.tokenizer, **run.task)

    @classmethod
    def predictor_to_score(cls, run: Run, decoding: Mapping[str, Any]) -> PretrainedPredictor:
        return predictor_of(*cls.load(run), decoding_of(run, decoding))

    def build(self, parent: Any, resumed: Mapping[str, Any]) -> FineTuned:
        """The folder that it opens is that of any `parent`."""
        settings, config = self.settings, self._published.config
        if settings.dropout is not None:
            config.update({name: settings.dropout for name in _DROPOUTS if hasattr(config, name)})
        network = self._published.network()
        # So that the saved folder summarises as the run does, for whoever opens it.
        decoding = {"max_length": settings.max_dec_steps} | settings.of_kind("decoding")
        self._generation = network.generation_config
        self._generation.update(**generation_options(decoding, self.task))
        network.config.task_specific_params = {"summarization": {"prefix": settings.prefix}}
        needs = named(self.task.ports, "input_ids", "attention_mask", "labels", "label_mask")
        return FineTuned(network, needs, settings.label_smoothing, settings.seed, settings.precision)

    def store(self, folder: Path) -> None:
        """The decoding can change on resuming, while the best model stays."""
        if (folder / _MODEL).is_dir():
            with atomic(folder / _MODEL / "generation_config.json") as draft:
                self._generation.to_json_file(draft)

    def keep_best(self, folder: Path, monitor: str | None, **options: Any) -> KeepPretrained:
        return KeepPretrained(folder / _MODEL, self._published.tokenizer, monitor, **options)

    def predictor(self, model: Any) -> PretrainedPredictor:
        return predictor_of(model.network, self.task, self.validation_decoding).beside(self.baselines)

    def run_fields(self) -> dict[str, Any]:
        task = {name: self.settings.given[name] for name in (*_LENGTHS, "prefix")}
        return {"task": task, **self.baselines._asdict()}

    def sizes(self) -> str:
        lengths = (
            f"articles up to {self.task.max_enc_steps} tokens, summaries up to {self.task.max_dec_steps}"
        )
        return f"{self.settings.model}, {lengths}"

    def notes(self) -> list[str]:
        articles, abstracts = (
            self.task.source_ids(self.sampled("article")),
            self.task.target_ids(self.sampled("abstract")),
        )
        return note_of_cuts([is_cut for _, is_cut in articles], [is_cut for _, is_cut in abstracts])


def _require_suitable(given: FineTuningSettings, model: Published) -> None:
    for name in _LENGTHS:
        if model.positions and given.given.get(name, 0) > model.positions:
            raise ConfigError(f"{given.model} takes at most {model.positions:,} tokens.\nLower {flag(name)}.")
    if given.dropout is not None and not any(hasattr(model.config, name) for name in _DROPOUTS):
        raise ConfigError(f"{given.model} has no rate of dropout to set.\nLeave --dropout out.")
    if given.precision == "mixed_float16" and model.is_t5:
        raise ConfigError("T5's activations can overflow in float16.\nUse --precision mixed_bfloat16.")
