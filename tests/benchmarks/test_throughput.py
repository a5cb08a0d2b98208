import shutil

import pytest

from benchmarks.newslike import write_newslike
from benchmarks.pipelines import LOOP, Pipelines, RawPipelines, check_same_ids


@pytest.mark.slow
def test_all_pipelines_agree_and_a_wrong_one_is_caught(tmp_path):
    write_newslike(tmp_path / "data", 96)
    shutil.copy(tmp_path / "data/train.tfrecord", tmp_path / "data/test.tfrecord")  # As real folders have.
    pipelines = Pipelines(tmp_path / "data", tmp_path, 96)
    check_same_ids(pipelines, pipelines)

    def never_copies(*sizes):
        return (batch | {"enc_batch_extend_vocab": batch["enc_batch"]} for batch in pipelines[LOOP](*sizes))

    with pytest.raises(SystemExit, match="wrong does not give the ids"):
        check_same_ids({LOOP: pipelines[LOOP], "wrong": never_copies}, ["wrong"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cnndm/val_013.bin", "aeslc/dev.jsonl.gz"])
def test_on_real_raw_text_our_ids_are_those_of_a_python_loop(data, tmp_path, name):
    pipelines = RawPipelines(data / name, tmp_path, 300)
    check_same_ids(pipelines, pipelines)
    assert pipelines.keys() == {LOOP, "tfpipe", "tfpipe, shapes"}
