import keras
import pytest

import tfpipe
from tests.support import numbered, write_jsonl

TASK = tfpipe.Summarize(tfpipe.Vocab({"w1": 1}, "whitespace", "default"), max_enc_steps=30, max_dec_steps=6)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4, "epochs": 3},
        {"batch_size": 4, "drop_remainder": True, "batching": "bucket"},
        {"max_tokens": 100, "epochs": 2},
        {"batch_size": 4, "rank": 1, "world_size": 2, "sharding": "files"},
    ],
)
@pytest.mark.slow_after_first
def test_the_length_is_the_number_of_batches_in_a_whole_loop(options):
    loader = tfpipe.Loader(tfpipe.read(numbered(23)), TASK, **options)
    count = sum(1 for _ in loader)
    assert len(loader) == count
    loader.load_state_dict(loader.state_dict(2))
    assert len(loader) == count


def test_an_unknown_length_says_why_and_fit_says_what_it_takes(tmp_path):
    endless = tfpipe.Loader(tfpipe.read(numbered(5)), TASK, batch_size=2, epochs=None)
    streamed = tfpipe.Loader(tfpipe.stream(write_jsonl(tmp_path / "a", numbered(5))), TASK, batch_size=2)
    for loader, reason in ((endless, "never ends"), (streamed, "not counted")):
        with pytest.raises(TypeError, match=reason):
            len(loader)
        assert loader
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"pass loader\.dataset\(\)"):
        model.fit(streamed)
