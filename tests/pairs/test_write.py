import struct

import pytest
import tensorflow as tf

import tfpipe
from tests.support import pairs

RECORDS = pairs(*((f"zoë {n}", f"<s> {n} </s>") for n in range(5)))


def texts(payloads):
    examples = [tf.train.Example.FromString(payload).features.feature for payload in payloads]
    return [{key: example[key].bytes_list.value[0].decode() for key in example} for example in examples]


def classic_payloads(path):
    with path.open("rb") as file:
        while header := file.read(8):
            yield file.read(struct.unpack("q", header)[0])


def test_tensorflow_reads_our_tfrecord(tmp_path):
    (path,) = tfpipe.write(tfpipe.read(RECORDS), tmp_path / "new" / "a.tfrecord")
    assert texts(tf.data.TFRecordDataset(path).as_numpy_iterator()) == RECORDS


def test_chunks_replace_nothing_unasked_and_leave_nothing_stale(tmp_path):
    paths = tfpipe.write(RECORDS, tmp_path / "train.bin", records_per_file=2)
    assert [path.name for path in paths] == ["train_000.bin", "train_001.bin", "train_002.bin"]
    with pytest.raises(tfpipe.ConfigError, match="force=True"):
        tfpipe.write(RECORDS, tmp_path / "train.bin", records_per_file=2)
    with pytest.raises(tfpipe.DataError, match="record 6"):
        tfpipe.write([*RECORDS[::-1], {}], tmp_path / "train.bin", records_per_file=2, force=True)
    assert [texts(classic_payloads(path)) for path in sorted(tmp_path.iterdir())] == [
        RECORDS[:2],
        RECORDS[2:4],
        RECORDS[4:],
    ]
    assert tfpipe.write(RECORDS, tmp_path / "train.bin", records_per_file=9, force=True) == [
        *tmp_path.iterdir()
    ]


def test_raw_text_for_the_classic_code(tmp_path):
    raw = pairs(('Mr. Li (UK) said, "I can\'t."', "Li spoke. He can't\nNo"))
    with pytest.warns(tfpipe.DataWarning, match="classic=True"):
        tfpipe.write(raw, tmp_path / "raw.bin")
    (path,) = tfpipe.write(raw, tmp_path / "a.bin", classic=True)
    assert texts(classic_payloads(path)) == pairs(
        (
            "mr. li -lrb- uk -rrb- said , `` i ca n't . ''",
            "<s> li spoke . </s> <s> he ca n't . </s> <s> no . </s>",
        )
    )
