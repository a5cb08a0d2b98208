"""What `tfpipe inspect` says of an indexed dataset, and of a configuration."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import tensorflow as tf

from tfpipe.core.storage import read_settings
from tfpipe.data.blend import parts_of
from tfpipe.data.selection import spread
from tfpipe.data.source import Source, leaves
from tfpipe.megatron.config.from_config import from_config
from tfpipe.megatron.config.loaders import ConfiguredLoader
from tfpipe.megatron.config.splits import SPLITS
from tfpipe.megatron.tokens import TokenSource

_SAMPLED = 200
_COUNTED_DRAWS = 2**22


def describe_tokens(sources: Iterable[Source]) -> dict[str, Any]:
    return {leaf.name: _tokens(cast(TokenSource, leaf)) for source in sources for leaf in leaves(source)}


def _tokens(source: TokenSource) -> dict[str, Any]:
    documents = source.documents()
    numbers = spread(np.flatnonzero(source.index.lengths), _SAMPLED)
    sampled = [source[number]["tokens"] for number in numbers]
    return {
        "tokens": source.weight,
        "sequences": len(source),
        "documents": len(documents),
        "dtype": source.index.dtype.name,
        "document_tokens": dict(
            zip(
                ("min", "median", "max"),
                np.percentile(documents[:, 1], [0, 50, 100]).astype(int).tolist(),
                strict=True,
            )
        ),
        "largest_id_in_a_sample": max(map(max, sampled), default=None),
        "id_that_ends_each_sampled_document": min(source.last_ids) if len(source.last_ids) == 1 else None,
    }


def describe_config(path: Path, batch_size: int | None, **options: Any) -> dict[str, Any]:
    train = read_settings(path).get("train")
    has_size = isinstance(train, Mapping) and (
        train.get("global_batch_size") or train.get("micro_batch_size")
    )
    loaders = from_config(path, batch_size=batch_size or (None if has_size else 1), **options)
    described: dict[str, Any] = {}
    for split in SPLITS:
        loader = getattr(loaders, split)
        named = (
            {f"{split} {name}": each for name, each in loader.items()}
            if isinstance(loader, dict)
            else {split: loader}
        )
        described |= {name: _loader(each) for name, each in named.items() if each}
    return described


def _loader(loader: ConfiguredLoader) -> dict[str, Any]:
    """Describes a loader. The shares are counted over an epoch's first draws."""
    parts, schedule = parts_of(loader.source)
    total = sum(loader.samples)
    drawn = np.bincount(
        schedule(tf.range(min(total, _COUNTED_DRAWS), dtype=tf.int64))[0], minlength=len(parts)
    )
    sources = {}
    for number, (part, samples, weight, draws) in enumerate(
        zip(parts, loader.samples, schedule.shares, drawn, strict=True)
    ):
        share, name = float(draws / drawn.sum()), " and ".join(leaf.name for leaf in leaves(part))
        sources[f"{name} ({number + 1})" if name in sources else name] = {
            "tokens" if part.holds == "tokens" else "records": part.weight,
            "samples": samples,
            "weight": weight,
            "share": share,
            "passes_in_an_epoch": share * total / samples,
        }
    return {
        "samples": total,
        "batch_size": loader.batch_size,
        "steps_per_epoch": loader.steps_per_epoch,
        "sources": sources,
    }
