"""Words and their ids: tokenizers, the vocabulary, extended ids."""
