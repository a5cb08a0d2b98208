"""What `prepare` does to one shard. Each step leaves a file, so that another process may take the next."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from tfpipe.core.storage import atomic
from tfpipe.data.flat_store import Sizes
from tfpipe.data.spec import RecordSpec
from tfpipe.files.example import to_example
from tfpipe.files.kept import Kinds
from tfpipe.files.tfrecord import framed, payloads_in
from tfpipe.pairs.spec import PAIRS
from tfpipe.summarize.token_groups import TokenGroup, stored_blocks, tokenize
from tfpipe.text.vocab import Vocab
from tfpipe.training.corpus.manifest import write_stored
from tfpipe.training.corpus.spool import Spool


def write_shard(kept: Kinds, job: tuple[Path, Spool]) -> dict[str, Any]:
    """Returns its `Stored`. Kept fields are written anew, in the types that hold all their values."""
    path, spool = job
    payloads = spool.payloads()
    if kept:
        payloads = map(to_example, map(PAIRS.stored(kept).record, payloads))
    return asdict(write_stored(path, map(framed, payloads)))


class ShardJob(NamedTuple):
    """A shard on its way to stored ids, whose steps wait in `scratch`."""

    shard: Path
    scratch: Path
    kept: Kinds

    def tokenize(self, fast_vocab: Vocab) -> None:
        _save(self._path("tokens"), tokenize(payloads_in(self.shard), fast_vocab, self.kept))

    def load_tokens(self) -> Iterator[TokenGroup]:
        return map(TokenGroup._make, _load(self._path("tokens"), len(TokenGroup._fields)))

    def encode(self, vocab: Vocab) -> None:
        spec = RecordSpec().stored(self.kept)
        kept = (to_example(spec.record(payload)) for payload in payloads_in(self.shard))
        pieces = stored_blocks(self.load_tokens(), vocab, kept if self.kept else None)
        _save(self._path("blocks"), ((np.frombuffer(blocks, np.uint8), sizes) for blocks, sizes in pieces))

    def take_blocks(self) -> Iterator[tuple[bytes, Sizes]]:
        """Yields what `store_content` takes, and then deletes its file."""
        yield from ((blocks.tobytes(), sizes) for blocks, sizes in _load(self._path("blocks"), 2))
        self._path("blocks").unlink()

    def take_hashes(self) -> Iterator[npt.NDArray[np.uint8]]:
        """Yields what `fingerprint_of` takes, and then deletes the file of tokens."""
        yield from (group.hashes for group in self.load_tokens())
        self._path("tokens").unlink()

    def _path(self, step: str) -> Path:
        return self.scratch / f"{self.shard.stem}.{step}"


def _save(path: Path, groups: Iterable[Sequence[npt.NDArray[Any]]]) -> None:
    with atomic(path, is_scratch=True) as draft, draft.open("wb") as file:  # A job may run twice.
        for arrays in groups:
            for array in arrays:
                np.save(file, array)


def _load(path: Path, arrays_in_a_group: int) -> Iterator[list[npt.NDArray[Any]]]:
    with path.open("rb") as file:
        while file.peek(1):
            yield [np.load(file) for _ in range(arrays_in_a_group)]
