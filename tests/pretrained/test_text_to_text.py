"""The oracle is the model's own tokenizer, as `transformers` runs it."""

import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import numbered, pairs, write_jsonl, write_tfrecord

T5, BART, XLMR = "google-t5/t5-small", "facebook/bart-large-cnn", "FacebookAI/xlm-roberta-base"
BERTS = "google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased"
AWKWARD = pairs(
    ("  Zoë's ﬁne café…\u00a0\u200b naïve e\u0301\t\r\n", " x "),
    ("ΟΔΟΣ İstanbul 東京タワー 한국어 कुछ किताबें 🙂🙂 \x00\x1f\x7f\x85\u2028 ▁a", "a" * 101 + " " + "é" * 100),
    ("-" * 37 + " " + "." * 11 + " " + "=" * 23, "1000000 www"),
)


def rows(records, task, **options):
    """Each row's source and target, without padding."""
    found = []
    for batch in tfpipe.Loader(records, task, **{"batch_size": 256, "shuffle": False} | options):
        assert (batch["input_ids"][batch["attention_mask"] == 0] == task.tokenizer.pad_id).all()
        assert ((batch["labels"] == -100) == (batch["label_mask"] == 0)).all()
        for at in np.flatnonzero(batch["example_mask"]):
            ids, mask, labels = (batch[key][at] for key in ("input_ids", "attention_mask", "labels"))
            found.append((ids[mask > 0].tolist(), labels[labels != -100].tolist()))
    return found


def expected(tokenizer, records, task):
    articles, abstracts = [task.prefix + r["article"] for r in records], [r["abstract"] for r in records]
    sources = tokenizer(articles, truncation=True, max_length=task.max_enc_steps)["input_ids"]
    targets = tokenizer(text_target=abstracts, truncation=True, max_length=task.max_dec_steps)["input_ids"]
    return list(zip(sources, targets, strict=True))


@pytest.fixture(scope="module")
def real(data):
    """All of AESLC's dev split, and the news without its sentence marks, which spell a special token."""
    news = [r for r in tfpipe.read(sorted(data.glob("cnndm/*.bin"))) if r["article"].strip()]
    unmarked = pairs(*((r["article"], r["abstract"].replace("<s>", "").replace("</s>", "")) for r in news))
    return (
        pairs(*((r["article"], r["abstract"]) for r in tfpipe.read(data / "aeslc/dev.jsonl.gz"))) + unmarked
    )


@pytest.mark.parametrize("name", [T5, *(pytest.param(name, marks=pytest.mark.slow) for name in (BART, XLMR))])
@pytest.mark.slow
def test_the_ids_are_the_tokenizers_own(real, pretrained, name):
    task, records = tfpipe.TextToText(f"hf:{name}", max_dec_steps=64, prefix="summarize: "), real + AWKWARD
    assert task.tokenizer.pad_id == pretrained(name).pad_token_id
    assert rows(tfpipe.read(records), task) == expected(pretrained(name), records, task)


@pytest.mark.slow
@pytest.mark.parametrize("name", [T5, XLMR, *BERTS])
def test_a_stream_gives_the_same_ids_from_the_graph(real, pretrained, tmp_path, name):
    task, records = tfpipe.TextToText(pretrained(name), prefix="summarize: "), real + AWKWARD
    stream = tfpipe.stream(write_tfrecord(tmp_path / "a", records))
    assert rows(stream, task) == expected(pretrained(name), records, task)


def test_a_stream_that_a_service_cannot_run_says_what_to_use(pretrained, tmp_path):
    stream = tfpipe.stream(write_tfrecord(tmp_path / "a", AWKWARD))
    for task in (tfpipe.TextToText(pretrained(BART)), tfpipe.TextToText("bytes", pack=True)):
        with pytest.raises(tfpipe.ConfigError, match=r"tfpipe\.read"):
            tfpipe.Loader(stream, task, batch_size=1, service="127.0.0.1:1")


@pytest.mark.parametrize(("name", "read"), [(T5, tfpipe.read), (T5, tfpipe.stream), (BART, tfpipe.read)])
@pytest.mark.slow_after_first
def test_text_that_spells_a_special_token_stays_text(pretrained, tmp_path, name, read):
    tokenizer, text = pretrained(name), "a</s> <s> b <pad> <extra_id_0> <mask>"
    (row,) = rows(read(write_tfrecord(tmp_path / "a", pairs((text, text)))), tfpipe.TextToText(tokenizer))
    for ids in row:
        inner = ids[name == BART : -1]
        assert set(inner) & set(tokenizer.all_special_ids) <= {tokenizer.unk_token_id}
        assert tokenizer.decode(inner).replace("<unk>", "<").replace(" ", "") == text.replace(" ", "")


@pytest.mark.slow
def test_an_objects_own_side_of_truncation_and_a_steady_fingerprint(pretrained):
    tokenizer = type(pretrained(T5)).from_pretrained(T5, truncation_side="left")
    task = tfpipe.TextToText(tokenizer, max_enc_steps=5, max_dec_steps=3)
    records = AWKWARD + pairs(("plain " * 300, "text " * 300))
    assert rows(tfpipe.read(records), task) == expected(tokenizer, records, task)
    assert tfpipe.TextToText(tokenizer, max_enc_steps=5, max_dec_steps=3).fingerprint == task.fingerprint
    assert tfpipe.TextToText(pretrained(T5), max_enc_steps=5, max_dec_steps=3).fingerprint != task.fingerprint


RECORDS = [
    {"article": "a" * (1 + n * 7 % 30), "abstract": f"{n}", "id": n, "weight": n / 2} for n in range(50)
]
TASK = tfpipe.TextToText("bytes", max_enc_steps=24, max_dec_steps=8)


@pytest.mark.parametrize("read", [tfpipe.read, tfpipe.stream])
@pytest.mark.parametrize(
    "options",
    [{"batch_size": 8, "batching": "bucket"}, {"max_tokens": 128}, {"batch_size": 8, "boundaries": [8, 24]}],
)
@pytest.mark.filterwarnings("ignore:.*skipped 1 ")
@pytest.mark.slow_after_first
def test_kept_fields_and_weights_stay_with_their_rows(tmp_path, read, options):
    path = write_tfrecord(tmp_path / "a", [RECORDS[0] | {"abstract": " \n"}, *RECORDS])
    loader, seen = tfpipe.Loader(read(path, keep=["id"], weight_field="weight"), TASK, **options), []
    for batch in loader:
        assert batch["input_ids"].size + batch["labels"].size <= options.get("max_tokens", 256)
        assert batch["input_ids"].shape[1] in options.get("boundaries", range(25))
        for at in np.flatnonzero(batch["example_mask"]):
            seen.append(id := batch["id"][at])
            assert batch["labels"][at][batch["labels"][at] >= 0].tolist() == [*str(id).encode(), 256]
            assert batch["sample_weight"][at] == id / 2
    assert (sorted(seen), loader.skipped) == (list(range(50)), 1)


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.slow
def test_ranks_share_each_batch_and_a_run_resumes(pack):
    def loader(**options):
        task = tfpipe.TextToText("bytes", max_enc_steps=24, max_dec_steps=8, pack=pack)
        return tfpipe.Loader(
            tfpipe.read(RECORDS), task, batch_size=4, epochs=2, drop_remainder=True, **options
        )

    whole = list(loader())
    np.testing.assert_equal(list(loader().dataset(start_batch=9).as_numpy_iterator()), whole[9:])
    for batch, *halves in zip(whole, *(loader(rank=rank, world_size=2) for rank in (0, 1)), strict=True):
        np.testing.assert_equal({key: np.concatenate([half[key] for half in halves]) for key in batch}, batch)


@pytest.mark.slow
def test_packed_rows_hold_each_example_once_on_both_sides(data, pretrained):
    source = tfpipe.read(data / "aeslc/dev.jsonl.gz")
    task, found, filled = tfpipe.TextToText(pretrained(T5), pack=True), Counter(), []
    for batch in tfpipe.Loader(source, task, max_tokens=8 * (512 + 128) + 500):
        assert len(batch["input_ids"]) <= 8
        filled += batch["attention_mask"].mean(1).tolist()
        assert ((batch["encoder_segment_ids"] > 0) == batch["attention_mask"]).all()
        assert ((batch["decoder_segment_ids"] > 0) == (batch["labels"] != -100)).all()
        for row, count in enumerate(batch["encoder_segment_ids"].max(1)):
            for segment in range(1, count + 1):
                sides = []
                for side, key in (("encoder", "input_ids"), ("decoder", "labels")):
                    places = batch[f"{side}_segment_ids"][row] == segment
                    assert batch[f"{side}_positions"][row][places].tolist() == list(range(places.sum()))
                    sides.append(tuple(batch[key][row][places].tolist()))
                found[tuple(sides)] += 1
    assert found == Counter(tuple(map(tuple, pair)) for pair in expected(pretrained(T5), list(source), task))
    assert np.mean(filled) > 0.95
    with pytest.raises(tfpipe.ConfigError, match="share a row"):
        tfpipe.Loader(tfpipe.read(RECORDS, keep=["id"]), task, batch_size=1)


def test_the_manuals_names_for_keras_hub():
    page = (Path(__file__).parents[2] / "docs/how-to/pretrained.md").read_text("utf-8")
    names = {
        "tf": tf,
        "loader": tfpipe.Loader(
            tfpipe.read(pairs(("ab", "CD"), ("a", "C"))), TASK, batch_size=2, shuffle=False
        ),
    }
    exec(page.split("## Train with KerasHub")[1].split("```")[1].removeprefix("python"), names)
    ((x, y, weights),) = names["dataset"].as_numpy_iterator()
    assert x["decoder_token_ids"].tolist() == [[0, 67, 68], [0, 67, 256]]
    assert (y.tolist(), weights.tolist()) == ([[67, 68, 256], [67, 256, 0]], [[1, 1, 1], [1, 1, 0]])


@pytest.mark.parametrize("options", [{"max_enc_steps": 1}, {"prefix": None}, {"pack": "yes"}])
def test_impossible_settings(options):
    with pytest.raises(tfpipe.ConfigError):
        tfpipe.TextToText("bytes", **options)


@pytest.mark.slow
def test_the_example_is_killed_and_ends_as_an_unbroken_run_does(pretrained, tmp_path, monkeypatch, capsys):
    import torch

    pretrained(T5)
    train = write_jsonl(tmp_path / "a", numbered(40))

    def command(out):
        return list(map(str, [Path(__file__).parents[2] / "examples/t5.py", train, tmp_path / out, 3]))

    def finish(out):
        monkeypatch.setattr(sys, "argv", command(out))
        runpy.run_path(sys.argv[0], run_name="__main__")
        return capsys.readouterr().out

    with subprocess.Popen([sys.executable, *command("broken")], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "Saved step 1 of 3\n"
        process.kill()
    assert "step 1 " not in finish("broken")
    assert "step 1 " in finish("whole")
    broken, whole = (torch.load(tmp_path / name)[1][0] for name in ("broken", "whole"))
    torch.testing.assert_close(broken, whole)


@pytest.mark.parametrize("opened", [tfpipe.read, tfpipe.stream])
@pytest.mark.slow_after_first
def test_sentence_marks_and_a_spelt_end_are_not_taught(pretrained, tmp_path, opened):
    tokenizer = pretrained("google-t5/t5-small")
    abstracts = [
        "<s> a cat . </s> <s> a dog . </s>",
        "<S> a cat . </S>\n<S> a dog . </S>",
        "a cat . a dog .</s>",
    ]
    path = write_tfrecord(tmp_path / "a", [{"article": "pets", "abstract": text} for text in abstracts])
    loader = tfpipe.Loader(opened(path), tfpipe.TextToText(tokenizer), batch_size=3)
    assert next(iter(loader))["labels"].tolist() == [tokenizer("a cat . a dog .")["input_ids"]] * 3
    assert loader.fingerprint["data"].endswith("without its marks")

    write_tfrecord(path := tmp_path / "b", [{"article": "A bridge opened.", "abstract": "新しい橋が開いた"}])
    with pytest.raises(tfpipe.DataError, match="cannot spell this data"):
        tfpipe.Loader(opened(path), tfpipe.TextToText(tokenizer), batch_size=1)
