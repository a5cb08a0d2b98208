"""How settings become a pointer-generator and its task."""

import math
from dataclasses import replace
from typing import Any

import keras

from tfpipe.corpus.statistics import sample
from tfpipe.decoding.predictor import Predictor
from tfpipe.metrics.rouge import lead_length
from tfpipe.models import PointerGenerator
from tfpipe.models.model import Model
from tfpipe.sources.selection import keep_usable
from tfpipe.sources.source import Source
from tfpipe.tasks.summarize import Summarize
from tfpipe.text.vocab import without_rare_words
from tfpipe.training.data import Data
from tfpipe.training.evaluate import is_scored_as_prose
from tfpipe.training.presets import summary_preset
from tfpipe.training.recipe import Recipe
from tfpipe.training.settings import SUMMARISER, Settings

_VALIDATION_BEAMS = 4  # More would take longer than a small epoch does.


class Summaries(Recipe):
    subject, score = "summaries", "val_rouge"

    def __init__(self, corpus: Data, given: Settings, inherited: Summarize | None) -> None:
        vocab = inherited.vocab if inherited else corpus.vocab
        data = sample(corpus.sample, Summarize(vocab))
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
        self.lead_sentences = lead_length(data.abstract_sentences)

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

    def predictor(self, model: Any) -> Predictor:
        detokenize = is_scored_as_prose(self.task.vocab.tokenizer)
        decoding = self.settings.of_kind("decoding") | {"beams": min(self.settings.beams, _VALIDATION_BEAMS)}
        return Predictor(model, self.task, detokenize=detokenize, **decoding)

    def task_options(self) -> dict[str, Any]:
        limits = {name: getattr(self.settings, name) for name in ("max_enc_steps", "max_dec_steps")}
        return limits | {"pointer_gen": self.settings.pointer, "word_shapes": self.settings.cues}

    def sizes(self) -> str:
        return f"articles up to {self.task.max_enc_steps} words, summaries up to {self.task.max_dec_steps}"

    def stages(self) -> list[tuple[int, Any]]:
        def shortened(halvings: int) -> Summarize:
            return replace(
                self.task,
                max_enc_steps=max(1, self.task.max_enc_steps >> halvings),
                max_dec_steps=max(1, self.task.max_dec_steps >> halvings),
            )

        ends = self.settings.growth
        return [(end, shortened(len(ends) - number)) for number, end in enumerate(ends)]

    def scored(self, source: Source) -> Source:
        return keep_usable(source, self.task.usable, Summarize.unusable)
