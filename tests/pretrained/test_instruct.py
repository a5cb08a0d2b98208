import json
from collections import Counter

import numpy as np
import pytest

import tfpipe
from examples.language_model import transformer
from tests.support import stacked, write_jsonl

CALL = {"name": "f", "arguments": {}}


def rows_of(source, task, **options):
    return stacked(tfpipe.Loader(source, task, batch_size=64, **{"shuffle": False} | options).dataset())


def shown(ids):
    return bytes(ord("$") if id == 256 else id or ord(".") for id in ids.tolist()).decode()


@pytest.mark.parametrize(
    ("record", "tokens", "counted"),
    [
        ({"input": "ab", "output": "CD"}, "abCD$...", "CD$"),
        ({"prompt": "", "completion": "CD"}, "$CD$....", "CD$"),
        ({"input": "abcdefgh", "output": "CD"}, "abcdefCD", "CD$"),
        ({"input": "ab", "output": "<s> C </s> <s> D </s>"}, "abC D$..", "C D$"),
        ({"input": "ab", "output": "CD<|endoftext|>\n"}, "abCD$...", "CD$"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*samples exceed")
@pytest.mark.slow_after_first
def test_the_loss_is_on_the_answer_and_the_end_of_the_prompt_is_cut(record, tokens, counted):
    rows = rows_of(tfpipe.read([record]), tfpipe.Instruct("bytes", 8))
    assert (shown(rows["tokens"][0]), shown(rows["labels"][rows["loss_mask"] > 0])) == (tokens, counted)


def test_every_answer_of_a_conversation_counts(tmp_path):
    turns = [("system", "s"), ("user", "a"), ("assistant", "B"), ("user", "c"), ("assistant", "D")]
    path = write_jsonl(
        tmp_path / "a", [{"messages": [{"role": role, "content": text} for role, text in turns]}]
    )
    rows = rows_of(tfpipe.read(path), tfpipe.Instruct("bytes", 64))
    assert shown(rows["tokens"][0]).rstrip(".") == "system: s\nuser: a\nassistant: B$\nuser: c\nassistant: D$"
    assert shown(rows["labels"][rows["loss_mask"] > 0]) == "B$D$"
    mapped = tfpipe.read(path).map_fields(str.lower, ["abstract"])
    rows = rows_of(mapped, tfpipe.Instruct("bytes", 64))
    assert shown(rows["labels"][rows["loss_mask"] > 0]) == "b$d$"
    write_jsonl(path, [{"messages": [{"role": "user", "content": "a"}]}])
    with pytest.raises(tfpipe.DataError, match=r" 1: .*assistant"):
        tfpipe.read(path)


@pytest.mark.filterwarnings("ignore:.*(samples exceed|cannot fit)")
def test_packed_rows_are_full_and_hold_each_sample_once(data):
    path = data / "sft/lean_val.jsonl"
    rows = rows_of(tfpipe.read(path), tfpipe.Instruct("bytes", 1024, pack=True), shuffle=True)
    found = Counter()
    for labels, counts, segments, positions in zip(
        *(rows[key] for key in ("labels", "loss_mask", "segment_ids", "position_ids")), strict=True
    ):
        for segment in np.unique(segments[counts > 0]):
            assert positions[segments == segment].tolist() == list(range((segments == segment).sum()))
            found[tuple(labels[(segments == segment) & (counts > 0)].tolist())] += 1
    answers = (json.loads(line)["output"] for line in path.read_text("utf-8").split("\n") if line)
    assert found == Counter((*answer.encode(), 256) for answer in answers if len(answer.encode()) < 1024)
    assert (rows["tokens"] > 0).mean() > 0.95


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(samples exceed|cannot fit)")
def test_packing_does_not_change_the_loss(data):
    source = tfpipe.read(list(tfpipe.read(data / "sft/lean_val.jsonl"))[::8])
    model, means, batch_counts = transformer(257, 1024, 16, 1), [], []
    model.set_weights([weights * 5 for weights in model.get_weights()])  # So that context matters.
    for pack in (True, False):
        loader = tfpipe.Loader(source, tfpipe.Instruct("bytes", 1024, pack=pack), batch_size=4)
        batches = loader.dataset(as_supervised=True)
        losses, counts = [], []
        for x, labels, mask in batches:
            model.reset_metrics()
            losses.append(model.test_on_batch(x, labels, mask))
            counts.append(mask.numpy().sum())
        means.append(np.average(losses, weights=counts))
        batch_counts.append(len(losses))
    assert batch_counts[0] < 0.8 * batch_counts[1]
    assert means[0] == pytest.approx(means[1], rel=1e-5)


def test_a_spelt_end_token_is_the_end_token(data, gpt2):
    from tokenizers import Tokenizer

    rows = rows_of(tfpipe.read(data / "sft/samsum.jsonl"), tfpipe.Instruct(gpt2, 1024))
    assert ((rows["labels"] == 50256).sum(1) == 1).all()
    answers = rows["labels"][rows["loss_mask"] > 0].tolist()
    assert "endoftext" not in Tokenizer.from_file(str(gpt2)).decode(answers, skip_special_tokens=True)


def chat(*turns):
    return {
        "messages": [
            {"role": ("user", "assistant")[n % 2], "content": "x"} | turn for n, turn in enumerate(turns)
        ]
    }


@pytest.mark.parametrize(
    ("record", "prompt", "counted"),
    [
        ({"instruction": "Do", "input": "it", "output": "A"}, "Do\n\nit\n\n", "A$"),
        ({"instruction": "Do", "context": "", "response": "A"}, "Do\n\n", "A$"),
        (
            {"conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "A"}]},
            "user: q\nassistant: ",
            "A$",
        ),
        (chat({}, {"content": None, "tool_calls": [CALL]}), "user: x\nassistant: ", f"[{json.dumps(CALL)}]$"),
        ({"system": "s", "prompt": "q", "completion": "A"}, "system: s\nuser: q\nassistant: ", "A$"),
        (chat({}, {"weight": 0}, {}, {}), "user: x\nassistant: x\nuser: x\nassistant: ", "x$"),
        (chat({"content": "long " * 9}, {}, {}, {"content": "A"}), "user: x\nassistant: ", "A$"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*samples exceed")
@pytest.mark.slow_after_first
def test_the_usual_layouts(tmp_path, record, prompt, counted):
    rows = rows_of(tfpipe.read(write_jsonl(tmp_path / "a", [record])), tfpipe.Instruct("bytes", 64))
    assert shown(rows["tokens"][0]).rstrip(".") == prompt + counted
    assert shown(rows["labels"][rows["loss_mask"] > 0]) == counted


def test_a_second_start_reads_no_record_and_other_turns_are_other_rows(tmp_path, monkeypatch):
    task, first = tfpipe.Instruct("bytes", 64), chat({}, {"content": "A"}, {}, {})
    path = write_jsonl(tmp_path / "a", [first])
    before = rows_of(tfpipe.read(path), task)
    with monkeypatch.context() as patch:
        patch.setattr(type(tfpipe.read(path)), "record", None)
        np.testing.assert_equal(rows_of(tfpipe.read(path), task), before)
    write_jsonl(path, [chat({}, {"content": "A", "weight": 0}, {}, {})])
    rows = rows_of(tfpipe.read(path), task)
    assert shown(rows["labels"][rows["loss_mask"] > 0]) == "x$"


def test_a_long_sample_keeps_its_system_prompt_its_markers_its_instruction_and_its_answer():
    system = {"system": "Be brief"}
    records = [
        chat({"content": "old"}, {}, {"content": "0123456789" * 9}, {"content": "A"}) | system,
        chat({}, {"content": "B" * 30}) | system,
        {"instruction": "Sum it up", "input": "0123456789" * 9, "output": "C"},
        {"instruction": "A long order " * 4, "input": "it", "output": "D"},
    ]
    with pytest.warns(tfpipe.DataWarning) as caught:
        loader = tfpipe.Loader(
            tfpipe.read(records), tfpipe.Instruct("bytes", 40), batch_size=4, shuffle=False
        )
    rows = stacked(loader.dataset())
    assert list(map(shown, rows["tokens"])) == [
        "system: Be brief\nuser: 0123\nassistant: A",
        "Sum it up\n\n01234567890123456789012345\n\nC",
    ]
    assert (shown(rows["labels"][rows["loss_mask"] > 0]), loader.skipped) == ("A$C$", 2)
    assert "skipped 2 of 4 records" in str(caught[0].message)
    assert "2 of 4 samples exceed" in str(caught[1].message)
