"""A file that another of its size replaces in mid-run is named, and never read as the first."""

import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab, pairs, write_bin, write_tfrecord


@pytest.mark.parametrize("open_records", [tfpipe.read, tfpipe.stream])
@pytest.mark.slow_after_first
def test_examples(tmp_path, open_records):
    records = open_records(write_tfrecord(tmp_path / "a", pairs(("a b", "a")) * 9))
    loader = tfpipe.Loader(records, tfpipe.Summarize(make_vocab(tmp_path, "ab")), batch_size=3)
    assert len(list(loader)) == 3
    write_tfrecord(tmp_path / "b", pairs(("a b", "a")) * 8 + pairs(("b b", "a"))).replace(tmp_path / "a")
    for each in (loader, records):
        with pytest.raises(tfpipe.DataError, match=r"/a: .*changed"):
            list(each)


def test_a_bin_file_is_read_from_its_copy_whatever_becomes_of_it(tmp_path):
    records = tfpipe.read(write_bin(tmp_path / "a", first := pairs(("a b", "a")) * 9))
    write_bin(tmp_path / "b", pairs(("b b", "a")) * 9).replace(tmp_path / "a")
    assert list(records) == first
    assert set(records.gather(tf.range(9, dtype=tf.int64))["article"].numpy()) == {b"a b"}
    assert tfpipe.read(tmp_path / "a")[0]["article"] == "b b"


def test_tokens(tmp_path):
    tfpipe.write_indexed([range(1, 999)] * 4, tmp_path / "a")
    source = tfpipe.read(tmp_path / "a")
    loader = tfpipe.Loader(source, tfpipe.LanguageModel(64, eod_id=998), batch_size=2)
    assert list(loader)
    tfpipe.write_indexed([range(2, 1000)] * 4, tmp_path / "a", force=True)
    for each in (loader, source):
        with pytest.raises(tfpipe.DataError, match=r"a\.bin: .*changed"):
            list(each)
