import pytest

from benchmarks.memory import peak_megabytes
from benchmarks.newslike import write_newslike
from benchmarks.pipelines import LOOP, Pipelines, check_same_ids
from benchmarks.throughput import Runner


@pytest.mark.slow
def test_all_pipelines_agree_and_a_wrong_one_is_caught(tmp_path):
    write_newslike(tmp_path / "data", 96)
    pipelines = Pipelines(tmp_path / "data", tmp_path, 96)
    check_same_ids(pipelines)
    assert 0 < Runner(pipelines[LOOP], 16).figures["padding_share"] < 0.3
    assert peak_megabytes(pipelines["tfpipe, prepared"], 16, 96) > 100

    def never_copies(*sizes):
        return (batch | {"enc_batch_extend_vocab": batch["enc_batch"]} for batch in pipelines[LOOP](*sizes))

    with pytest.raises(SystemExit, match="wrong does not give the ids"):
        check_same_ids({LOOP: pipelines[LOOP], "wrong": never_copies})
