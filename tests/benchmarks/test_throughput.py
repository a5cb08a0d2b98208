import pytest

from benchmarks.newslike import write_newslike
from benchmarks.throughput import LOOP, check_same_ids, make_pipelines


def test_all_pipelines_agree_and_a_wrong_one_is_caught(tmp_path):
    write_newslike(tmp_path / "data", 100)
    pipelines, records = make_pipelines(tmp_path / "data", tmp_path, batch_size=16)
    assert (len(pipelines), records) == (9, 100)
    check_same_ids(pipelines)

    def never_copies(epochs):
        return (batch | {"enc_batch_extend_vocab": batch["enc_batch"]} for batch in pipelines[LOOP](epochs))

    with pytest.raises(SystemExit, match="wrong does not give the ids"):
        check_same_ids({LOOP: pipelines[LOOP], "wrong": never_copies})
