"""What must hold where several processes or threads read the same data."""

import os
import sys
from typing import Annotated

from tfpipe.core.checks import Positive, check, whole
from tfpipe.core.errors import ConfigError

_LAUNCHERS = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")  # torchrun, mpirun and srun.
_WITHOUT_WORKERS = "Loop over the loader itself, which has its own threads, or give DataLoader num_workers=0."

_has_lost_threads = False
_MAX_THREADS = 8


def launched_together() -> str | None:
    """Returns the launcher's variable, as NAME=N, if it has started several processes."""
    for name in _LAUNCHERS:
        if (size := os.environ.get(name, "")).isdecimal():
            return f"{name}={size}" if int(size) > 1 else None
    return None


def rank_and_world_size(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Checks the two arguments, and fills in those of a single process."""
    if world_size is None and (launcher := launched_together()):
        raise ConfigError(
            f"This is one of several processes ({launcher}), and all would get the same batches.\n"
            "Give rank and world_size. If each process is to have all the data, give world_size=1."
        )
    size = check("world_size", 1 if world_size is None else world_size, Positive)
    if rank is None and size > 1:
        raise ConfigError(f"world_size is {world_size}, but rank is missing.\nGive each process its own.")
    return check("rank", 0 if rank is None else rank, Annotated[int, whole(0, size - 1)]), size


def require_one_reader() -> None:
    """Refuses a worker of PyTorch's DataLoader that has fellows: each would give every batch."""
    torch_data = sys.modules.get("torch.utils.data")
    worker = torch_data.get_worker_info() if torch_data else None
    if worker and worker.num_workers > 1:
        raise ConfigError(f"Each of the DataLoader's workers would give every record.\n{_WITHOUT_WORKERS}")
    require_unforked()


def require_unforked() -> None:
    if _has_lost_threads:
        raise ConfigError(
            "This process was forked after TensorFlow had started, so it lacks its threads and would hang.\n"
            f"{_WITHOUT_WORKERS} Start other processes with the method 'spawn'."
        )


def _note_fork() -> None:
    global _has_lost_threads
    # No public API says whether TensorFlow has started, short of starting it.
    module = sys.modules.get("tensorflow.python.eager.context")
    context = module.context_safe() if module else None
    _has_lost_threads = context is not None and context._initialized


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def default_threads() -> int:
    """Each holds megabytes of text."""
    return min(os.cpu_count() or 1, _MAX_THREADS)
