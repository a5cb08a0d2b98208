"""What `tfpipe train` is asked for. It is checked before TensorFlow is loaded."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tfpipe.core.storage import local
from tfpipe.files.listing import require_present
from tfpipe.training.handler import Handler
from tfpipe.training.run import Run, is_run, require_trainable
from tfpipe.training.settings import Settings


class Job(NamedTuple):
    """Its data is not open yet: a resumed run's settings say how."""

    handler: Handler
    data: str
    given: Settings
    on_error: str = "fail"
    own_model: partial[Any] | None = None  # A user's class.

    def check_paths(self, out: Path | None = None) -> None:
        require_present([self.data])
        if out:
            require_trainable(out := local(out))
        if not (out and is_run(out)):  # A run that resumes may do without these.
            require_present(self.given.inputs)
            if self.given.init_from:
                Run.open(local(self.given.init_from))
