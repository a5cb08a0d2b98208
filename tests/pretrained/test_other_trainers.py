"""The manual's recipes for other trainers give the loader's batches, and resume with the next one."""

import pytest

import tfpipe
from tests.pretrained.tiny import records, save_model
from tests.support import write_jsonl
from tests.test_docs import blocks

pytestmark = pytest.mark.slow


@pytest.fixture
def seen(tmp_path, monkeypatch):
    """The batches that any T5 is called on."""
    import transformers

    monkeypatch.chdir(tmp_path)
    save_model(tmp_path / "t5")
    write_jsonl(tmp_path / "mail.csv", records(36))
    found, forward = [], transformers.T5ForConditionalGeneration.forward

    def noting(model, input_ids, attention_mask, labels):
        found.append(input_ids.tolist())
        return forward(model, input_ids, attention_mask, labels=labels)

    monkeypatch.setattr(transformers.T5ForConditionalGeneration, "forward", noting)
    return found


def run_recipe(number, steps):
    start, *recipes = (code for _, code in blocks("docs/how-to/other-trainers.md"))
    code = (start + recipes[number]).replace("google-t5/t5-small", "t5").replace("steps=200", "steps=2")
    exec(code.replace("steps=1000", f"steps={steps}"), names := {"__name__": "__main__"})
    return names


@pytest.mark.parametrize("number", [0, 1], ids=["Trainer", "Lightning"])
def test_a_recipe_resumes_with_the_next_batch(seen, number):
    run_recipe(number, 4)
    assert len(seen) == 4
    loader = run_recipe(number, 8)["loader"]
    assert seen == [
        batch["input_ids"].tolist() for _, batch in zip(range(8), loader.batches(0), strict=False)
    ]


def test_lightning_resumes_a_loader_that_has_a_length_by_itself(seen):
    import lightning
    import torch

    class Noting(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            seen.append(batch["input_ids"].tolist())
            return self.weight * 2

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    for steps in (4, -1):
        loader = tfpipe.Loader(tfpipe.read("mail.csv"), tfpipe.TextToText("t5"), batch_size=8, epochs=2)
        saving = lightning.pytorch.callbacks.ModelCheckpoint("lit", every_n_train_steps=2, save_last=True)
        trainer = lightning.Trainer(max_steps=steps, max_epochs=1, callbacks=[saving])
        trainer.fit(Noting(), loader, ckpt_path="last")
    assert seen == [batch["input_ids"].tolist() for batch in loader.batches(0)]
