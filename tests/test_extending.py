import pytest

import tfpipe
from examples.extending import Classifier, Classify, LabelledLines, train
from tests.support import stacked


@pytest.mark.slow
def test_a_format_a_task_and_a_model_from_outside(tmp_path):
    lines = (f"__label__{n % 2} {'so ' * (n % 5)}{('bad', 'good')[n % 2]}\n" for n in range(42))
    (path := tmp_path / "a").write_text("".join(lines))
    assert train(path, 2)["accuracy"][-1] == 1

    task = Classify(tfpipe.Vocab.build(source := LabelledLines(path)), 6)
    ranks = [
        tfpipe.Loader(source, task, batch_size=8, boundaries=[6], rank=rank, world_size=2) for rank in (0, 1)
    ]
    assert sum(stacked(loader.dataset())["lengths"].sum() for loader in ranks) == path.read_text().count(" ")
    assert "42 records" in ranks[0].fingerprint["data"]
    with pytest.raises(tfpipe.ConfigError, match="Classifier needs ids"):
        tfpipe.check_ports(tfpipe.Summarize(task.vocab), Classifier(9, 2))
