import itertools
import json
import shutil
import struct

import numpy as np
import pytest

import tfpipe
from tests.support import BERT, GPT, read_indexed, write_jsonl


@pytest.mark.parametrize("name", [GPT, BERT])
def test_we_write_the_real_files_byte_for_byte(data, tmp_path, name):
    sequences, edges = read_indexed(data / name)
    documents = [sequences[start:stop] for start, stop in itertools.pairwise(edges)]
    for path in tfpipe.write_indexed(documents, tmp_path / "copy", dtype="uint16"):
        assert path.read_bytes() == (data / f"{name}{path.suffix}").read_bytes()


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "i8", "f4", "f8"])
@pytest.mark.slow_after_first
def test_every_token_type(tmp_path, dtype):
    ids = np.arange(1, 101)
    index, tokens = tfpipe.write_indexed([ids[:30], [ids[30:31], ids[31:]]], tmp_path / "a.b", dtype=dtype)
    for path in (index, tokens, tmp_path / "a.b", tmp_path):
        assert tfpipe.read(path)[1] == {"tokens": [31]}
    (batch,) = tfpipe.Loader(
        tfpipe.read(index), tfpipe.LanguageModel(33), batch_size=3, shuffle=False
    ).dataset()
    assert batch["labels"].numpy().ravel().tolist() == ids[1:].tolist()


@pytest.mark.slow
def test_a_file_far_larger_than_memory(tmp_path):
    lengths, tail = np.array([2**30] * 128 + [9]), np.arange(1, 10, dtype="<u2")
    with (tmp_path / "a.bin").open("wb") as file:  # Sparse, so it takes no room.
        file.seek(2**38)
        file.write(tail.tobytes())
    parts = lengths.astype("<i4"), 2 * (np.cumsum(lengths) - lengths), np.arange(130)
    header = struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, 8, 129, 130)
    (tmp_path / "a.idx").write_bytes(header + b"".join(part.tobytes() for part in parts))
    source, task = tfpipe.read(tmp_path / "a"), tfpipe.LanguageModel(1)
    assert not next(iter(tfpipe.Loader(source, task, batch_size=8).dataset()))["tokens"].numpy().any()
    (batch,) = tfpipe.Loader(source, task, batch_size=8, shuffle=False).dataset(start_batch=2**34)
    assert batch["labels"].numpy().ravel().tolist() == tail[1:].tolist()


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".idx", lambda stored: b"X" + stored[1:], "a.idx: its magic"),
        (".idx", lambda stored: stored[:9] + b"\2" + stored[10:], "a.idx: it has version 2"),
        (".idx", lambda stored: stored[:17] + b"\11" + stored[18:], "a.idx: its token type"),
        (".idx", lambda stored: stored[:-1], "a.idx: it has .* bytes"),
        (".idx", lambda stored: stored[:42] + b"\xff" * 8 + stored[50:], "a.idx: sequence 1 .* out of range"),
        (".idx", lambda stored: stored[:-8] + b"\7" + stored[-7:], "a.idx: its document boundaries"),
        (".bin", lambda stored: stored[:-1], "a.bin: it is shorter than a.idx says"),
        (".bin", None, "a.bin: there is no such file"),
        (".idx", None, "a.idx: there is no such file"),
    ],
)
def test_damage_names_the_file(tmp_path, suffix, damage, message):
    tfpipe.write_indexed([[1, 2, 3], [4, 5]], tmp_path / "a")
    path = tmp_path / f"a{suffix}"
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(tfpipe.DataError, match=message):
        tfpipe.read(tmp_path / "a")


def test_ids_that_do_not_fit_leave_no_file(tmp_path):
    with pytest.raises(tfpipe.ConfigError, match="Document 2"):
        tfpipe.write_indexed([[1], [70_000]], tmp_path / "a", dtype="uint16")
    assert not list(tmp_path.iterdir())


def test_prepare_and_inspect(cli, tmp_path):
    texts = [f"Zoë {number}\n<|endoftext|>" for number in range(20)]
    path, out = write_jsonl(tmp_path / "a", [{"text": text} for text in [*texts, " "]]), tmp_path / "out"
    output = cli("prepare", "--task", "lm", "--train", path, "--tokenizer", "bytes", "--out", out)
    assert "train: 20 records, 1 skipped" in output.out
    assert [ids.tolist() for ids in read_indexed(out / "train")[0]] == [
        [*text.encode(), 256] for text in texts
    ]
    corpus = tfpipe.load(out)
    assert (corpus.vocab_size, corpus.eod_id, len(corpus["train"])) == (257, 256, 20)
    (described,) = json.loads(cli("inspect", out, "--json").out).values()
    assert described["tokens"] == sum(len(text.encode()) + 1 for text in texts)
    assert "no language model of its own" in cli("train", out, "--out", tmp_path / "run", status=2).err
    shutil.rmtree(out)

    (tmp_path / "lines").write_text("".join(f"One, two, {number}.\n" for number in range(20)))
    cli(
        "prepare",
        "--task",
        "lm",
        "--train",
        tmp_path / "lines",
        "--format",
        "text",
        "--val-share",
        0.1,
        "--out",
        out,
    )
    corpus = tfpipe.load(out)
    words = map(corpus.vocab.id2word, corpus["val"][0]["tokens"])
    assert (len(corpus["val"]), " ".join(words)) == (2, "one , two , [UNK] . [STOP]")


@pytest.mark.slow
def test_prepare_with_gpt2(cli, gpt2, tmp_path):
    path = write_jsonl(tmp_path / "a", [{"text": "Hello world"}, {"text": "a <|endoftext|> b"}])
    cli("prepare", "--task", "lm", "--train", path, "--tokenizer", gpt2, "--out", tmp_path / "out")
    hello, literal = (ids.tolist() for ids in read_indexed(tmp_path / "out" / "train")[0])
    assert hello == [15496, 995, 50256]
    assert literal.index(50256) == len(literal) - 1
    cli(
        "prepare",
        "--task",
        "lm",
        "--train",
        path,
        "--tokenizer",
        gpt2,
        "--eod-id",
        198,
        "--out",
        tmp_path / "b",
    )
    assert tfpipe.Instruct(tmp_path / "b", 8).eod_id == 198


def test_a_multimodal_index_must_hold_text_alone(tmp_path):
    index, _ = tfpipe.write_indexed([[1, 2], [3]], tmp_path / "a")
    index.write_bytes(index.read_bytes() + bytes([0, 0]))
    assert list(tfpipe.read(index)) == [{"tokens": [1, 2]}, {"tokens": [3]}]
    index.write_bytes(index.read_bytes()[:-1] + bytes([1]))
    with pytest.raises(tfpipe.DataError, match="is multimodal"):
        tfpipe.read(index)
