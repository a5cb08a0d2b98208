"""Articles in, summaries out, by the model's own `generate`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

from tfpipe.core.checks import Natural, Positive, checked, real
from tfpipe.core.errors import ConfigError
from tfpipe.core.storage import PathLike
from tfpipe.files.fields import Texts
from tfpipe.pretrained.fine_tuning.network import (
    generation_options,
    own_decoding,
    torch,
    transformers,
    without_chatter,
)
from tfpipe.pretrained.text_to_text import TextToText
from tfpipe.summarize.decoding.base import BasePredictor, Candidate, Row, overridden
from tfpipe.text.encoders import HuggingFace, require_spelling
from tfpipe.training.scores import Evaluation

_SAMPLED_RECORDS = 200
_OPTIONS = ("beams", "min_length", "max_length", "no_repeat_ngram", "length_penalty", "batch_size")


def predictor_of(network: Any, task: Any, options: Mapping[str, Any]) -> "PretrainedPredictor":
    """What the `options` leave open follows the model's own settings."""
    if wrong := sorted(options.keys() - _OPTIONS):
        raise ConfigError(f"{wrong[0]} is not for a pretrained model, which takes {', '.join(_OPTIONS)}.")
    if not isinstance(task, TextToText) or not isinstance(task.tokenizer, HuggingFace):
        raise ConfigError("A pretrained model needs a tfpipe.TextToText of its own tokenizer.")
    return PretrainedPredictor(network, task, **overridden(own_decoding(network, task), options))


class _BeamCache(transformers.EncoderDecoderCache):  # type: ignore[name-defined]
    """An article's beams all have the same keys for it. Reordering those too takes half of the search."""

    def reorder_cache(self, beam_idx: Any) -> None:
        self.self_attention_cache.reorder_cache(beam_idx)


class PretrainedPredictor(BasePredictor):
    """What `tfpipe.Predictor` is for a model of `transformers`. Its lengths count tokens."""

    @checked
    def __init__(
        self,
        network: Any,
        task: TextToText,
        *,
        beams: Positive = 4,
        min_length: Natural = 1,
        max_length: Positive | None = None,
        no_repeat_ngram: Natural = 0,
        length_penalty: Annotated[float, real(below=10)] = 1.0,
        batch_size: Positive = 16,
    ) -> None:
        super().__init__(network, task, beams, batch_size)
        longest = max_length or task.max_dec_steps
        if min_length > longest:
            raise ConfigError(f"min_length ({min_length}) is above max_length ({longest}).\nRaise that too.")
        if longest > (positions := getattr(network.config, "max_position_embeddings", longest)):
            raise ConfigError(f"This model writes at most {positions:,} tokens.\nLower max_length.")
        self._decoding = {
            "beams": beams,
            "min_length": min_length,
            "max_length": longest,
            "no_repeat_ngram": no_repeat_ngram,
            "length_penalty": length_penalty,
        }

    def explain(self, articles: Iterable[Any]) -> NoReturn:
        raise ConfigError("Only a pointer-generator can explain its summaries.")

    def export(self, folder: PathLike) -> NoReturn:
        raise ConfigError(
            "A pretrained model is PyTorch's, and makes no SavedModel.\n"
            "Use `tfpipe serve`, or open the run's folder `model` with transformers."
        )

    def _evaluate(self, records: Sequence[Texts]) -> Evaluation:
        articles = [record["article"] for record in records[:_SAMPLED_RECORDS]]
        require_spelling(self.task.tokenizer, articles, "the articles to score")
        return super()._evaluate(records)

    def _best(self, articles: list[bytes]) -> Iterator[Row]:
        for candidates, is_cut in self._search(articles, scored=False):
            yield {"summary": candidates[0].summary if candidates else "", "truncated": is_cut}

    def _ranked(self, articles: list[bytes]) -> Iterator[Row]:
        for candidates, is_cut in self._search(articles, scored=True):
            yield {"summaries": candidates, "truncated": is_cut}

    def _search(self, articles: list[bytes], scored: bool) -> Iterator[tuple[list[Candidate], bool]]:
        """A blank article has no candidates."""
        texts = [article.decode() for article in articles]
        sources, count = self.task.source_ids(texts), self._beams if scored else 1
        rows = [
            torch.tensor(ids).long() for text, (ids, _) in zip(texts, sources, strict=True) if text.strip()
        ]
        found = iter(self._generate(rows, count, scored) if rows else [])
        for text, (_, is_cut) in zip(texts, sources, strict=True):
            yield ([next(found) for _ in range(count)], is_cut) if text.strip() else ([], False)

    def _generate(self, rows: list[Any], count: int, scored: bool) -> list[Candidate]:
        """Gives `count` for each row. Scores take memory for the whole vocabulary at each step."""
        pad = torch.nn.utils.rnn.pad_sequence
        with without_chatter(), _without_dropout(self.model):
            output = self.model.generate(
                input_ids=pad(rows, True, self.task.tokenizer.pad_id).to(self.model.device),
                attention_mask=pad([torch.ones_like(row) for row in rows], True).to(self.model.device),
                cache=_BeamCache(transformers.DynamicCache(), transformers.DynamicCache()),
                use_cache=True,
                num_return_sequences=count,
                return_dict_in_generate=True,
                output_scores=scored,
                **generation_options(self._decoding, self.task),
            )
        texts = [" ".join(self.task.tokenizer.decode(ids).split()) for ids in output.sequences.tolist()]
        return list(map(Candidate, texts, self._scores(output) if scored else [0.0] * len(texts)))

    def _scores(self, output: Any) -> list[float]:
        if self._beams > 1:
            return output.sequences_scores.tolist()
        steps = self.model.compute_transition_scores(output.sequences, output.scores, normalize_logits=True)
        is_live = output.sequences[:, 1:] != self.task.tokenizer.pad_id
        return (steps.where(is_live, 0).sum(1) / is_live.sum(1) ** self._decoding["length_penalty"]).tolist()


@contextmanager
def _without_dropout(network: Any) -> Iterator[None]:
    """Its owner may be in the middle of training it."""
    was_training = network.training
    try:
        network.eval()
        yield
    finally:
        network.train(was_training)
