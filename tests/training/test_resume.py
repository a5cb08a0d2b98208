import itertools
import os
import signal

import keras
import numpy as np
import pytest

import tfpipe
from tests.support import make_vocab, pairs

pytestmark = pytest.mark.any_backend
RECORDS = pairs(*((f"a b {'c ' * (n % 3)}x{n}", f"x{n} a") for n in range(20)))


class Small(keras.Model):
    """Quick to trace, with dropout and an optimizer that has state."""

    def __init__(self):
        super().__init__()
        self.embedding, self.dropout = keras.layers.Embedding(9, 9), keras.layers.Dropout(0.5, seed=1)
        self({"dec_batch": np.zeros([1, 1], np.int32)})
        self.compile(keras.optimizers.Adam(0.1), keras.losses.SparseCategoricalCrossentropy(True))

    def call(self, batch, training=False):
        return self.dropout(self.embedding(batch["dec_batch"]), training=training)


class CrashError(Exception):
    pass


def crash():
    raise CrashError


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    task = tfpipe.Summarize(make_vocab(tmp_path_factory.mktemp("resume"), "abc"))
    usual = {"source": tfpipe.read(RECORDS), "task": task, "batch_size": 4, "epochs": None}
    return lambda **options: tfpipe.Loader(**usual | options)


def fit(folder, loader, epochs=3, at=None, then=crash):
    """Calls `then` after step number `at`. Returns the model, its epochs' losses, and where it started."""
    keras.utils.set_random_seed(0)
    model, losses = Small(), []
    slowing = keras.callbacks.ReduceLROnPlateau("loss", patience=1, min_delta=9)
    stopping = keras.callbacks.EarlyStopping("loss", 9, patience=9, restore_best_weights=True)
    resume = tfpipe.callbacks.Resume(folder, loader, every=3, callbacks=[slowing, stopping])
    hooks = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: int(hooks.model.optimizer.iterations) == at and then(),
        on_epoch_end=lambda _, logs: losses.append(logs["loss"]),
    )
    fit.model, start = model, resume.restore(model)
    for arguments in resume.remaining(epochs, as_supervised=True):
        model.fit(**arguments, callbacks=[stopping, resume, slowing, hooks], verbose=0)
    return [variable.numpy() for variable in model.variables + model.optimizer.variables], losses, start


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, loader):
    return fit(tmp_path_factory.mktemp("unbroken"), loader())


def test_a_crash_a_damaged_checkpoint_and_an_extension_change_nothing(tmp_path, loader, unbroken):
    assert fit(tmp_path, loader(), epochs=1)[2] == 0
    with pytest.raises(CrashError):
        fit(tmp_path, loader(), at=10)
    assert [path.name[-6:] for path in sorted(tmp_path.iterdir())] == ["06.npz", "09.npz"]
    newest = max(tmp_path.iterdir())
    newest.write_bytes(newest.read_bytes().replace(b'"batches_trained": 9', b'"batches_trained": 8'))
    with pytest.warns(tfpipe.DataWarning, match="09.npz is damaged"):
        variables, losses, start = fit(tmp_path, loader())
    np.testing.assert_equal(variables, unbroken[0])
    assert (start, losses) == (6, unbroken[1][1:])
    assert fit(tmp_path, loader())[1:] == ([], 15)


@pytest.mark.slow
def test_ctrl_c_saves_first(tmp_path, loader, unbroken):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell ignores it in background jobs.
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path, loader(), at=7, then=lambda: os.kill(os.getpid(), signal.SIGINT))
    variables, _, start = fit(tmp_path, loader())
    np.testing.assert_equal((start, variables), (7, unbroken[0]))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.slow
def test_a_loss_that_is_not_finite_is_named_and_not_saved(tmp_path, loader):
    def poison():
        fit.model.embedding.embeddings.assign(np.full([9, 9], np.nan))

    with pytest.raises(tfpipe.Error, match=r"loss of batch 7 is not finite.*of 6 batches"):
        fit(tmp_path, loader(), at=7, then=poison)
    with pytest.raises(tfpipe.Error, match="After batch 8 some weights are not finite"):
        fit(tmp_path, loader(), at=9, then=poison)
    model = Small()
    assert tfpipe.callbacks.Resume(tmp_path, loader()).restore(model) == 6
    assert np.isfinite(model.get_weights()[0]).all()


@pytest.mark.slow
def test_the_short_form_and_what_is_refused(tmp_path, loader):
    model, resume = Small(), tfpipe.callbacks.Resume(tmp_path, one := loader(epochs=1))
    model.fit(one.dataset(resume.restore(model), True), callbacks=[resume], shuffle=False, verbose=0)
    assert tfpipe.callbacks.Resume(tmp_path, loader(rank=1, world_size=2)).restore(Small()) == 5
    changes = {
        "batch_size was 4, and is now 2": {"batch_size": 2},
        "data was 20 records with digest": {"source": tfpipe.read(RECORDS[::-1])},
        "word_shapes was False": {"task": tfpipe.Summarize(one.task.vocab, word_shapes=True)},
        "max_enc_steps was 400": {"task": tfpipe.Summarize(one.task.vocab, max_enc_steps=9)},
        "sharding was batch": {"sharding": "files"},
    }
    for message, options in changes.items():
        with pytest.raises(tfpipe.ConfigError, match=message):
            tfpipe.callbacks.Resume(tmp_path, loader(**options)).restore(Small())
    with pytest.raises(tfpipe.ConfigError, match="setting seed was None, and is now 1"):
        tfpipe.callbacks.Resume(tmp_path, one, settings={"seed": 1}).restore(Small())
    model.optimizer.learning_rate = 0.05
    assert tfpipe.callbacks.Resume(tmp_path, one).restore(model) == 5
    model.compile(keras.optimizers.Adam(0.5), "mse")
    with pytest.raises(tfpipe.ConfigError, match="learning_rate was"):
        tfpipe.callbacks.Resume(tmp_path, one).restore(model)
    with pytest.raises(tfpipe.ConfigError, match=r"resume\.restore"):
        tfpipe.callbacks.Resume(tmp_path, one).on_train_begin()
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(tfpipe.DataError, match="every checkpoint is damaged"):
        tfpipe.callbacks.Resume(tmp_path, one).restore(Small())


def checkpoint_after(steps, folder, loader, **options):
    model, resume = Small(), tfpipe.callbacks.Resume(folder, loader, **options)
    start = resume.restore(model)
    model.fit(loader.dataset(start, True).take(steps), callbacks=[resume], shuffle=False, verbose=0)
    return model


def test_other_data_goes_on_in_a_new_order_from_the_same_variables(tmp_path, loader):
    def more(keep_text=True):
        records = RECORDS + pairs(*((f"y{n}", "a") for n in range(8)))
        return loader(source=tfpipe.read(records), keep_text=keep_text)

    def articles(loader, start, count):
        batches = itertools.islice(loader.batches(start), count)
        return [article for batch in batches for article in batch["original_articles"]]

    trained = checkpoint_after(3, tmp_path, loader())
    with pytest.raises(tfpipe.ConfigError, match=r"(?s)data was 20 records.*--new-order"):
        tfpipe.callbacks.Resume(tmp_path, more()).restore(Small())
    resume = tfpipe.callbacks.Resume(tmp_path, changed := more(), new_order=True)
    model = Small()
    assert resume.restore(model) == 3
    np.testing.assert_equal(
        *([v.numpy() for v in m.variables + m.optimizer.variables] for m in (model, trained))
    )
    one_pass = articles(changed, 3, 7)
    assert len(set(one_pass)) == 28
    assert one_pass != articles(more(), 0, 7)

    checkpoint_after(2, tmp_path, more(keep_text=False), new_order=True)  # Only TensorFlow takes text.
    for new_order in (False, True):  # A scheduler repeats the flag at each restart.
        later = more()
        assert tfpipe.callbacks.Resume(tmp_path, later, new_order=new_order).restore(Small()) == 5
        assert articles(later, 5, 5) == one_pass[8:]

    other_words = tfpipe.Summarize(make_vocab(tmp_path, "cba"))
    with pytest.raises(tfpipe.ConfigError, match="another vocabulary"):
        tfpipe.callbacks.Resume(tmp_path, loader(task=other_words), new_order=True).restore(Small())


@pytest.mark.parametrize(("start", "passes"), [(3, 3), (7, 2), (40, 1)])
@pytest.mark.slow_after_first
def test_a_new_order_makes_the_unfinished_passes_whole(loader, start, passes):
    (three := loader(epochs=3)).start_new_order(start)
    assert len(list(three.dataset(start))) == len(three.dataset(start)) == len(list(three)) == 5 * passes
