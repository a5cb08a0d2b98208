"""The oracle is megatron-core's own dataset. Its samplers are not in that package, so they are spelt out."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import tfpipe
from tests.support import GPT
from tfpipe.megatron import gpt_blend as megatron_blend
from tfpipe.megatron.sampler import randperm

BATCH, MICRO, RANKS, LENGTH, EOD = 16, 2, 4, 32, 0
KEYS = ("tokens", "labels", "loss_mask", "position_ids")


@pytest.fixture(scope="module")
def prefixes(tmp_path_factory):
    """Each has a few hundred samples, so a thousand take several epochs."""
    folder, chance = tmp_path_factory.mktemp("indexed"), np.random.default_rng(0)
    for name, count in (("a", 300), ("b", 170), ("c", 90)):
        documents = [[*chance.integers(1, 900, chance.integers(90)), EOD] for _ in range(count)]
        tfpipe.write_indexed(documents, folder / name)
    return [str(folder / name) for name in "abc"]


@pytest.fixture
def megatron(tmp_path, monkeypatch):
    import torch
    from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig

    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 0)

    def build(block, sizes, eod_id=EOD):
        tokenizer = SimpleNamespace(eod=eod_id, vocab_size=5000, unique_identifiers={})
        keys = {name: block[name] for name in block.keys() - {"dataloader_type", "data_sharding"}}
        config = GPTDatasetConfig(**keys, tokenizer=tokenizer, path_to_cache=str(tmp_path))
        return BlendedMegatronDatasetBuilder(GPTDataset, list(sizes), lambda: True, config).build()

    return build


def block_of(**keys):
    flags = {"reset_position_ids": True, "reset_attention_mask": False, "eod_mask_loss": True}
    return {"sequence_length": LENGTH, "random_seed": 7, **flags, **keys}


def ours(block, iters=250, eod_id=EOD, **arguments):
    train = {"global_batch_size": BATCH, "micro_batch_size": MICRO, "train_iters": iters}
    config = {"dataset": block, "train": train, "validation": {"eval_iters": 2, "eval_interval": 100}}
    return tfpipe.from_config(config, eod_id=eod_id, **arguments)


def numbers_of_rank(block, size, rank, ranks=RANKS):
    """The numbers of the samples that a rank takes, from the start of a run."""
    import torch

    def shuffled(count, seed):
        return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).tolist()

    kind, step = block.get("dataloader_type", "single"), MICRO * ranks
    for epoch in itertools.count():
        if kind == "single":
            yield from (number for number in range(size) if number % step // MICRO == rank)
        elif kind == "batch":
            yield from shuffled(size, 7 + epoch)[: size - size % BATCH][rank::ranks]
        elif block.get("data_sharding", True):
            share = size // step * MICRO
            yield from (rank * share + number for number in shuffled(share, epoch))
        else:
            yield from shuffled(size - size % MICRO, epoch)[: size - size % step][rank::ranks]


def assert_same(loader, dataset, numbers, count):
    batches = list(loader)
    assert sum(len(batch["tokens"]) for batch in batches) == count
    samples = [dataset[number] for number in itertools.islice(numbers, count)]
    for key in KEYS:
        found = np.concatenate([batch[key] for batch in batches])
        np.testing.assert_array_equal(found, [sample[key].numpy() for sample in samples], key)


@pytest.mark.parametrize(
    ("weights", "keys"),
    [
        ([0.3, 0.6, 0.1], {"dataloader_type": "cyclic"}),
        (None, {}),
        ([0.3, 0.6, 0.1], {"dataloader_type": "single"}),
        (None, {"dataloader_type": "cyclic"}),
        ([], {"dataloader_type": "cyclic", "data_sharding": False}),
        ([], {"dataloader_type": "batch", "add_extra_token_to_sequence": False}),
    ],
)
@pytest.mark.slow_after_first
def test_a_thousand_samples_on_two_ranks_of_four_and_after_a_resume(prefixes, megatron, weights, keys):
    """No weights stand for one dataset, and an empty list for a blend by size."""
    block = block_of(
        blend=(prefixes[:1] if weights is None else prefixes, weights or None), split="9,1,0", **keys
    )
    dataset = megatron(block, [250 * BATCH, 6 * BATCH, 0])[0]
    for rank, consumed in ((0, 0), (3, 0), (3, 130 * BATCH)):
        loader = ours(block, rank=rank, world_size=RANKS, consumed_samples=consumed).train
        numbers = itertools.islice(numbers_of_rank(block, len(dataset), rank), consumed // RANKS, None)
        assert_same(loader, dataset, numbers, 1000 - consumed // RANKS)


@pytest.mark.slow
def test_cyclic_on_one_rank_and_in_a_new_order(prefixes, megatron):
    block = block_of(blend=(prefixes, None), split="1,0,0", dataloader_type="cyclic")
    dataset, loader = megatron(block, [64 * BATCH, 0, 0])[0], ours(block, 64).train
    assert len(dataset) % MICRO
    assert_same(loader, dataset, numbers_of_rank(block, len(dataset), 0, ranks=1), 64 * BATCH)
    loader.start_new_order(60)
    assert len(list(loader)) == loader.dataset().cardinality() == 4


@pytest.mark.parametrize("iters", [30, 52, 53])  # The last epoch is shuffled apart, or with the others.
@pytest.mark.slow
def test_every_split_of_its_own_blend(prefixes, megatron, iters):
    a, b, c = prefixes
    block = block_of(blend_per_split=[([a], [1.0]), ([b, c], [1.0, 2.0]), ([a, c], None)])
    made = ours(block, iters)
    datasets = megatron(block, made.train_val_test_num_samples)
    for loader, dataset, steps in zip(
        (made.train, made.validation, made.test), datasets, (iters, 2, 2), strict=True
    ):
        assert_same(loader, dataset, itertools.count(), steps * BATCH)


@pytest.mark.slow
def test_real_text_and_a_whole_validation_with_its_short_sample(data, megatron):
    block = block_of(
        blend=([str(data / GPT)] * 2, None), split="96,2,2", drop_last_partial_validation_sequence=False
    )
    made = tfpipe.from_config(block, batch_size=BATCH, eod_id=4999)
    train, validation, _ = megatron(block, [None] * 3, 4999)
    assert_same(itertools.islice(made.train, 64), train, itertools.count(), 64 * BATCH)
    assert_same(made.validation, validation, itertools.count(), len(validation))


@pytest.mark.parametrize("weights", [[0.3, 0.7], [1, 1, 1], [1e-4, 0.2, 0.5, 0.07, 0.23]])
def test_lanes_of_draws_are_megatrons_draws(monkeypatch, weights):
    from megatron.core.datasets import helpers

    monkeypatch.setattr(megatron_blend, "_LANES", 64)
    monkeypatch.setattr(megatron_blend, "_LANE_DRAWS", 128)
    shares, size = megatron_blend.normalised(weights), 50_001
    expected = np.zeros(size, np.int16), np.zeros(size, np.int64)
    helpers.build_blending_indices(*expected, shares, len(shares), size, False)
    drawn = megatron_blend._draws(shares, np.full(len(shares), 2 * size), size)
    np.testing.assert_array_equal(np.hstack(list(drawn)), expected)


def test_the_permutation_is_pytorchs():
    import torch

    for size, seed in ((1, 0), (70_000, 3), (50, 2**32 + 5)):
        expected = torch.randperm(size, generator=torch.Generator().manual_seed(seed))
        assert randperm(size, seed).tolist() == expected.tolist()
