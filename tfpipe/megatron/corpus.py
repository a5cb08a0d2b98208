"""A prepared folder of tokens."""

from tfpipe.data.source import Source
from tfpipe.megatron.tokens import TokenSource
from tfpipe.training.corpus.corpus import PreparedCorpus


class TokenCorpus(PreparedCorpus):
    def _open(self, split: str) -> Source:
        """Tokens may run to terabytes, so of them only the size is checked."""
        files = self.manifest.splits[split].shards
        for file in files:
            file.require(self.folder, thorough=not file.file.endswith(".bin"))
        return TokenSource.open((self.folder / files[0].file).with_suffix(""))
