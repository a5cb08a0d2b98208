"""The ports that `Summarize` gives and its model needs. A model imports them without TensorFlow."""

from functools import partial

from tfpipe.core.ports import Port

_SOURCE, _TARGET = ("source",), ("target",)
_for_training = partial(Port, for_training=True)

PLAIN_PORTS = (
    Port("enc_batch", "int32", _SOURCE, "The article's plain ids"),
    Port("enc_lens", "int32", (), "The article's length", filler=1),
    Port("enc_padding_mask", "float32", _SOURCE, "1 for a token, 0 for padding", filler=1),
    _for_training("dec_batch", "int32", _TARGET, "`[START]`, then the abstract's plain ids"),
    _for_training("target_batch", "int32", _TARGET, "The abstract's extended ids, then `[STOP]`"),
    _for_training("dec_lens", "int32", (), "The target's length"),
    _for_training("dec_padding_mask", "float32", _TARGET, "1 for a token, 0 for padding"),
    Port("original_articles", "string", (), "The article as stored", ""),
    _for_training("original_abstracts", "string", (), "The abstract as stored", ""),
)
COPY_PORTS = (
    Port("enc_batch_extend_vocab", "int32", _SOURCE, "The article's extended ids"),
    Port("art_oov_counts", "int32", (), "The article's number of unknown words"),
    Port("art_oovs", "string", ("unknown",), "Those words, in the order of their ids", ""),
)
SHAPES_PORT = Port("enc_shapes", "int32", _SOURCE, "Each token's case, or kind of number, from 0 to 7")
