"""How settings become a pointer-generator and its task."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras

from tfpipe.summarize.decoding.predictor import SummaryPredictor, decoding_of
from tfpipe.summarize.model.pointer_generator import PointerGenerator
from tfpipe.summarize.pair_recipe import PairRecipe
from tfpipe.summarize.presets import measure_lengths, note_of_cuts, summary_preset
from tfpipe.summarize.settings import SUMMARISER, SummarySettings
from tfpipe.summarize.shard_corpus import ShardCorpus
from tfpipe.summarize.task import Summarize
from tfpipe.text.vocab import without_rare_words
from tfpipe.training.checkpoints import State
from tfpipe.training.corpus.corpus import Corpus
from tfpipe.training.model import Model
from tfpipe.training.run import Run
from tfpipe.training.vocab_recipe import VocabRecipe

_FEW_RECORDS = 5000


class Summaries(PairRecipe, VocabRecipe):
    task_type = Summarize

    def __init__(
        self, corpus: Corpus, given: SummarySettings, inherited: Summarize | None, own_model: None
    ) -> None:
        super().__init__(corpus)
        vocab = inherited.vocab if inherited else corpus.vocab
        data = measure_lengths(self.sample, Summarize(vocab))
        preset: dict[str, Any] = summary_preset(given.preset or "small", data) | {"model": SUMMARISER}
        if given.embeddings:
            del preset["emb_dim"]
        if preset["min_length"] > (longest := given.max_length or given.max_dec_steps or math.inf):
            preset["min_length"] = (longest + 1) // 2
        self.settings = settings = given.over(preset)
        if not inherited:
            vocab = without_rare_words(vocab, self.settings.vocab_size, self.settings.min_word_count)
        self.task = Summarize(vocab, **self.task_options())
        self.most_epochs = 13 if settings.preset == "paper" else 20
        self.xla, self._corpus = bool(settings.xla), corpus

    @classmethod
    def predictor_to_score(cls, run: Run, decoding: Mapping[str, Any]) -> SummaryPredictor:
        options = decoding_of(run, {"detokenize": _is_scored_as_prose(run.vocab["tokenizer"]), **decoding})
        return SummaryPredictor(*cls.load(run), **options)

    def model(self, embedding: keras.Layer | None) -> Model:
        settings = self.settings
        names = ("emb_dim", "hidden_dim", "coverage", "coverage_from", "tie_embeddings", "cues", "salience")
        options = {
            name: settings.given[name]
            for name in (*names, "dropout", "word_dropout", "label_smoothing")
            if name in settings.given
        }
        return PointerGenerator(
            len(self.task.vocab),
            pointer_gen=settings.pointer,
            unk_id=self.task.vocab.unk_id,
            embedding=embedding,
            dtype=settings.precision,
            **options,
        )

    def predictor(self, model: Any) -> SummaryPredictor:
        detokenize = _is_scored_as_prose(self.task.vocab.tokenizer)
        predictor = SummaryPredictor(model, self.task, detokenize=detokenize, **self.validation_decoding)
        return predictor.beside(self.baselines)

    def task_options(self) -> dict[str, Any]:
        limits = {name: getattr(self.settings, name) for name in ("max_enc_steps", "max_dec_steps")}
        return limits | {"pointer_gen": self.settings.pointer, "word_shapes": self.settings.cues}

    def run_fields(self) -> dict[str, Any]:
        return super().run_fields() | self.baselines._asdict()

    def sizes(self) -> str:
        task = self.task
        lengths = f"articles up to {task.max_enc_steps} words, summaries up to {task.max_dec_steps}"
        return f"vocabulary {len(task.vocab):,}, {lengths}"

    def stages(self) -> list[tuple[int, Any]]:
        def shortened(halvings: int) -> Summarize:
            return replace(
                self.task,
                max_enc_steps=max(1, self.task.max_enc_steps >> halvings),
                max_dec_steps=max(1, self.task.max_dec_steps >> halvings),
            )

        ends = self.settings.growth
        return [(end, shortened(len(ends) - number)) for number, end in enumerate(ends)]

    def late_changes(self) -> dict[str, int]:
        return {
            "--coverage-from": self.settings.coverage_from or 0,
            "--grow-at": max([0, *self.settings.growth]),
        }

    def fixed_settings(self) -> dict[str, Any]:
        return {"preset": self.settings.preset}

    def inherit(self, parent: Model, model: Model) -> None:
        """Coverage weights that the parent lacks stay 0, so nothing changes at first."""
        weights = [weight for weight in model.weights if parent.coverage or not _is_of_coverage(weight)]
        for weight, value in zip(weights, parent.get_weights(), strict=True):
            weight.assign(value)

    def adapt(self, state: State, model: Model) -> None:
        if not model.coverage:
            return
        had_coverage = state["settings"]["the model's coverage"]
        state["settings"] |= {name: value for name, value in model.fingerprint.items() if "coverage" in name}
        if had_coverage:  # The settings have checked the step at which it comes.
            return

        def widened(variables: list[keras.Variable], values: list[Any]) -> list[Any]:
            saved = iter(values)
            return [each.numpy() if _is_of_coverage(each) else next(saved, None) for each in variables]

        state["variables"] = widened([*model.variables, *model.optimizer.variables], state["variables"])
        if averages := state["callbacks"].get("AverageWeights 0"):
            averages[:] = widened(model.trainable_weights, averages)

    def notes(self) -> list[str]:
        settings, records, task = self.settings, len(self._corpus.sample), self.task
        longer = replace(task, max_enc_steps=task.max_enc_steps + 1, max_dec_steps=task.max_dec_steps + 1)
        encoded = longer.encode(self.sample)
        notes = note_of_cuts(encoded["enc_lens"] > task.max_enc_steps, encoded["dec_lens"] > task.max_target)
        if isinstance(self._corpus, ShardCorpus) and not (settings.vocab or settings.init_from):
            notes.append(f"The vocabulary is counted from {records:,} records.")
        is_all = not isinstance(self._corpus, ShardCorpus) or self._corpus.sample.is_whole
        if is_all and records < _FEW_RECORDS and not settings.init_from:
            notes.append(
                f"{records:,} records are few to learn a language from. On real text, a pretrained model "
                "writes more fluently: --model hf:google-t5/t5-small."
            )
        return notes


def _is_scored_as_prose(tokenizer: str) -> bool:
    """The references of a tokenised corpus say "ca n't" and "-lrb-", and so must the summaries."""
    return tokenizer != "whitespace"


def _is_of_coverage(variable: keras.Variable) -> bool:
    """The weight, an optimizer's slot for it, or a part of its metric."""
    return "coverage" in variable.path
