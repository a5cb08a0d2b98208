import numpy as np
import pytest

import tfpipe
from tests.support import jack, stacked


def words(task, ids):
    return " ".join(task.vocab.id2word(id) for id in ids if id)


def only_batch(source, task):
    (batch,) = (
        tfpipe.Loader(source, task, batch_size=len(source), shuffle=False).dataset().as_numpy_iterator()
    )
    return batch


def test_a_batch(tmp_path):
    first = {"question": "Who?", "candidates": ["Zoë", "the cat", "Bo"], "answers": ["Bo", "Zoë"]}
    second = {"question": "Why", "candidates": ["cat"], "answers": "cat"}
    path = jack(
        tmp_path / "a", {"support": ["Zoë sang.", "Bo too"], "questions": first}, {"questions": second}
    )
    task = tfpipe.MultipleChoice.from_data(source := tfpipe.read(path), marks=True)
    batch = only_batch(source, task)
    assert [words(task, ids) for ids in batch["support"]] == [
        "[START] zoë sang . [STOP] [START] bo too [STOP]",
        "",
    ]
    assert [words(task, ids) for ids in batch["candidates"][0]] == ["zoë", "the cat", "bo"]
    assert {
        key: batch[key].tolist() for key in ("question_lens", "candidate_lens", "candidate_mask", "targets")
    } == {
        "question_lens": [4, 3],
        "candidate_lens": [[1, 2, 1], [1, 0, 0]],
        "candidate_mask": [[1, 1, 1], [1, 0, 0]],
        "targets": [[1, 0, 1], [1, 0, 0]],
    }


def test_training_answers_are_the_classes_and_a_new_one_is_an_error(tmp_path):
    def source(name, *answers):
        return tfpipe.read(
            jack(tmp_path / name, *({"questions": {"question": "q", "answers": a}} for a in answers))
        )

    task = tfpipe.MultipleChoice.from_data(source("train", "yes", "no"))
    assert (task.labels, only_batch(source("dev", "yes"), task)["targets"].tolist()) == (
        ("no", "yes"),
        [[0, 1]],
    )
    with pytest.raises(
        tfpipe.DataError, match="test, instance 2: the answer 'maybe' is not among the labels"
    ):
        only_batch(source("test", "no", "maybe"), task)


@pytest.mark.parametrize("marks", [False, True])
@pytest.mark.slow_after_first
def test_every_real_span_covers_its_answer(data, tmp_path, marks):
    passages = ["İstanbul, 𝒜 e\u0301té", "İİ 北京 ﬁne Zoë's"]
    odd = [{"question": "q", "answers": {"span": span, "doc_idx": 1}} for span in ([3, 5], [6, 9], [10, 13])]
    for path in (
        data / "jack/SQuAD.snippet.jtr.json",
        jack(tmp_path / "a", {"support": passages, "questions": odd}),
    ):
        task = tfpipe.MultipleChoice.from_data(source := tfpipe.read(path), marks=marks)
        batch = only_batch(source, task)
        assert batch["answer_counts"].tolist() == [len(record["answers"]) for record in source]
        for record, ids, spans in zip(source, batch["support"], batch["answer_spans"], strict=True):
            for answer, (first, last) in zip(record["answers"], spans, strict=False):
                text = answer["text"].lower().replace(" ", "")
                inner = words(task, ids[first + 1 : last + 1]), words(task, ids[first:last])
                assert text in words(task, ids[first : last + 1]).replace(" ", "")
                assert not any(text in part.replace(" ", "") for part in inner)


@pytest.mark.slow
def test_negatives_are_wrong_repeatable_fresh_and_for_training_alone(tmp_path):
    names = [f"w{number}" for number in range(30)]
    questions = [{"question": name, "candidates": names, "answers": [name, "w0"]} for name in names[1:]]
    source = tfpipe.read(jack(tmp_path / "a", {"questions": questions}))
    task = tfpipe.MultipleChoice.from_data(source, negatives=3)

    def drawn(dataset):
        rows, wrong = stacked(dataset), {}
        for (asked,), ids, right in zip(
            rows["question"], rows["candidates"][..., 0], rows["targets"] > 0, strict=True
        ):
            assert (set(ids[right]), len(set(ids))) == ({asked, task.vocab.word2id("w0")}, 5)
            wrong[asked] = set(ids[~right])
        return wrong

    loader = tfpipe.Loader(source, task, batch_size=8)
    first, second = drawn(dataset := loader.dataset()), drawn(dataset)
    assert (
        first
        == drawn(loader.dataset())
        == drawn(tfpipe.Loader(source, task, batch_size=8, batching="bucket").dataset())
    )
    assert np.mean([first[asked] == second[asked] for asked in first]) < 0.1
    assert only_batch(source, task)["candidate_mask"].sum() == 29 * 30
