"""Fine-tunes T5 in a loop of your own that resumes: python examples/t5.py DATA FILE.pt STEPS"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM

import tfpipe

name, data, saved, steps = "google-t5/t5-small", sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
task = tfpipe.TextToText(f"hf:{name}", max_enc_steps=256, max_dec_steps=64, prefix="summarize: ")
loader = tfpipe.Loader(tfpipe.read(data), task, batch_size=8, epochs=None)
model = AutoModelForSeq2SeqLM.from_pretrained(name).train()
optimizer, done = torch.optim.AdamW(model.parameters(), 3e-4, fused=True), 0
parts = (model, optimizer, loader)
if saved.exists():
    done, states = torch.load(saved)
    for part, state in zip(parts, states, strict=True):
        part.load_state_dict(state)
for step, batch in zip(range(done + 1, steps + 1), loader, strict=False):
    torch.manual_seed(step)  # So that dropout is resumed too.
    inputs = {key: torch.tensor(batch[key]) for key in ("input_ids", "attention_mask", "labels")}
    model(**inputs).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % max(steps // 10, 1) == 0 or step == steps:
        torch.save((step, [part.state_dict() for part in parts]), draft := saved.with_suffix(".draft"))
        draft.replace(saved)
        print(f"Saved step {step} of {steps}", flush=True)
print(tfpipe.Predictor(model, task)([loader.source[0]["article"]])[0])
