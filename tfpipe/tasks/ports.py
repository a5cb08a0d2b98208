"""The ports that our tasks give and our models need. A model imports them without TensorFlow."""

from functools import partial

from tfpipe.ports import Port

_SOURCE, _TARGET = ("source",), ("target",)
_for_training = partial(Port, for_training=True)

# Of `Summarize`.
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

# Of `MultipleChoice`.
TEXT_PORTS = (
    Port("question", "int32", ("question",), "The question's ids"),
    Port("question_lens", "int32", (), "Its length"),
    Port("support", "int32", ("support",), "The ids of its passages, end to end"),
    Port("support_lens", "int32", (), "Their length"),
)
CHOICE_PORTS = (
    Port("candidates", "int32", ("candidate", "word"), "Each candidate's ids; a class has one id of its own"),
    Port("candidate_lens", "int32", ("candidate",), "Their lengths"),
    Port("candidate_mask", "float32", ("candidate",), "1 for a candidate, 0 for padding"),
    Port("candidate_counts", "int32", (), "The number of candidates"),
    Port("candidate_widths", "int32", (), "The length of the longest"),
    _for_training("targets", "float32", ("candidate",), "1 for each right candidate"),
)
WORD_PORTS = (
    _for_training("answer_ids", "int32", ("answer",), "The id of each right word"),
    _for_training("answer_id_mask", "float32", ("answer",), "1 for a word, 0 for padding"),
    _for_training("answer_id_counts", "int32", (), "The number of right words"),
)
SPAN_PORTS = (
    _for_training(
        "answer_spans", "int32", ("answer", "end"), "Each answer's first and last token in `support`"
    ),
    _for_training("answer_mask", "float32", ("answer",), "1 for a span, 0 for padding"),
    _for_training("answer_counts", "int32", (), "The number of spans"),
)
