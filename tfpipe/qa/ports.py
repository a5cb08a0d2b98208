"""The ports that `MultipleChoice` gives and the readers need. A model imports them without TensorFlow."""

from functools import partial

from tfpipe.core.ports import Port

_for_training = partial(Port, for_training=True)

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
