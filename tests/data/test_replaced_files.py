"""A file that another of its size replaces in mid-run is named, and never read as the first."""

import pytest

import tfpipe
from tests.support import make_vocab, pairs, write_bin, write_tfrecord


@pytest.mark.parametrize(
    ("write", "open_records"),
    [(write_tfrecord, tfpipe.read), (write_bin, tfpipe.read), (write_tfrecord, tfpipe.stream)],
)
@pytest.mark.slow_after_first
def test_examples(tmp_path, write, open_records):
    records = open_records(write(tmp_path / "a", pairs(("a b", "a")) * 9))
    loader = tfpipe.Loader(records, tfpipe.Summarize(make_vocab(tmp_path, "ab")), batch_size=3)
    assert len(list(loader)) == 3
    write(tmp_path / "b", pairs(("a b", "a")) * 8 + pairs(("b b", "a"))).replace(tmp_path / "a")
    for each in (loader, records):
        with pytest.raises(tfpipe.DataError, match=r"/a: .*changed"):
            list(each)


def test_tokens(tmp_path):
    tfpipe.write_indexed([range(1, 999)] * 4, tmp_path / "a")
    source = tfpipe.read(tmp_path / "a")
    loader = tfpipe.Loader(source, tfpipe.LanguageModel(64, eod_id=998), batch_size=2)
    assert list(loader)
    tfpipe.write_indexed([range(2, 1000)] * 4, tmp_path / "a", force=True)
    for each in (loader, source):
        with pytest.raises(tfpipe.DataError, match=r"a\.bin: .*changed"):
            list(each)
