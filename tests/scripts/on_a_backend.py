"""Opens FOLDER's models on the backend that KERAS_BACKEND names, and stores what they give."""

import pickle
import sys
from pathlib import Path

import keras

import tfpipe
from tests.support import BACKEND, loss_and_gradients

folder = Path(sys.argv[1])
task = tfpipe.Summarize(
    tfpipe.Vocab.load(folder / "vocab"), max_enc_steps=60, max_dec_steps=20, word_shapes=True
)
source = tfpipe.read(folder / "news.jsonl")
batch = next(iter(tfpipe.Loader(source, task, batch_size=8)))
results = {}
for path in sorted(folder.glob("*.keras")):
    model = keras.saving.load_model(path)
    model.save(folder / BACKEND / path.name)
    summaries = tfpipe.Predictor(model, task, beams=1)([record["article"] for record in source])
    results[path.stem] = *loss_and_gradients(model, batch), summaries
(folder / BACKEND / "results").write_bytes(pickle.dumps(results))
