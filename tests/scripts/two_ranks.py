"""Two PyTorch processes train on uneven shards, are killed, and go on. It must run in a network namespace."""

import os
import signal
import subprocess
import sys
from pathlib import Path

STEPS, KILLED_AT = 60, 45


def train(shards, folder, rank, dies):
    import torch

    import tfpipe

    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting-{dies}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(300, 1))
    optimizer, path = torch.optim.SGD(model.parameters(), 0.1), folder / f"rank-{rank}.pt"
    options = {"batch_size": 16, "epochs": None, "rank": rank, "world_size": 2, "sharding": "files"}
    loader = tfpipe.Loader(tfpipe.stream(shards), tfpipe.TextToText("bytes"), **options)

    def steps(first):
        for step, batch in zip(range(first + 1, STEPS + 1), loader, strict=False):
            optimizer.zero_grad()
            model(torch.from_numpy(batch["input_ids"])).square().mean().backward()
            optimizer.step()
            yield step

    if not dies:
        saved = torch.load(path)
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])
        assert len(list(steps(KILLED_AT))) == STEPS - KILLED_AT
        assert torch.equal(model.module.weight, torch.load(path.with_suffix(".unbroken")))
        torch.distributed.destroy_process_group()
        return
    for step in steps(0):  # It goes on past its checkpoint, to show where an unbroken run ends.
        if step == KILLED_AT:
            torch.save({"model": model.state_dict(), "loader": loader.state_dict()}, path)
    torch.save(model.module.weight, path.with_suffix(".unbroken"))
    torch.distributed.monitored_barrier()
    os.kill(os.getpid(), signal.SIGKILL)


if len(sys.argv) > 3:
    train(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
else:
    for dies in "10":
        command, environment = [sys.executable, *sys.argv], os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        ranks = [subprocess.Popen([*command, rank, dies], env=environment) for rank in "01"]
        statuses = [rank.wait() for rank in ranks]
        assert -signal.SIGKILL in statuses if dies == "1" else statuses == [0, 0]
