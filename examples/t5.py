"""Fine-tunes T5, and resumes if it was killed: python examples/t5.py TRAIN TEST OUT.jsonl STEPS"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import tfpipe

name, train, test, out, steps = "google-t5/t5-small", sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4])
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)
# Dropout stays off, which suits a short run. For a long one, call model.train().
task = tfpipe.TextToText(tokenizer, max_enc_steps=64, max_dec_steps=16, prefix="summarize: ")
loader = tfpipe.Loader(tfpipe.read(train), task, batch_size=16, epochs=None)
optimizer, start = torch.optim.AdamW(model.parameters(), fused=True), 0
if Path(f"{out}.pt").exists():
    start, fingerprint, weights, moments = torch.load(f"{out}.pt")
    assert fingerprint == loader.fingerprint, f"{out}.pt is for other data or settings."
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
for step, batch in zip(range(start + 1, steps + 1), loader.batches(start), strict=False):
    optimizer.param_groups[0]["lr"] = 1e-3 * min(step / 20, (steps + 1 - step) / steps)
    inputs = {key: torch.tensor(batch[key]) for key in ("input_ids", "attention_mask", "labels")}
    model(**inputs).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % max(steps // 10, 1) == 0 or step == steps:
        torch.save((step, loader.fingerprint, model.state_dict(), optimizer.state_dict()), f"{out}.draft")
        Path(f"{out}.draft").replace(f"{out}.pt")
        print(f"Saved step {step} of {steps}", flush=True)
records, cut = list(tfpipe.read(test)), {"truncation": True, "max_length": task.max_enc_steps}
with open(out, "w") as file:
    for some in (records[at : at + 32] for at in range(0, len(records), 32)):
        ids = tokenizer([task.prefix + r["article"] for r in some], padding=True, return_tensors="pt", **cut)
        texts = tokenizer.batch_decode(model.generate(**ids, max_new_tokens=16, num_beams=4), True)
        file.writelines(json.dumps(r | {"summary": t}) + "\n" for r, t in zip(some, texts, strict=True))
