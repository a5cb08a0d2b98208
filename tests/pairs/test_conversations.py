"""Every layout of a conversation gives the same messages."""

import json

import pandas
import pytest

import tfpipe
from tests.support import scanned, write_jsonl
from tfpipe.pairs.conversation import Conversation, said

ASKED, ANSWERED, SYSTEM = (
    said("user", "Which rope?"),
    said("assistant", "The blue."),
    said("system", "Be brief."),
)
ARGUMENTS = {"place": "quay", "hour": 6}
CALL = {"type": "function", "function": {"name": "wind", "arguments": ARGUMENTS}}
CALLING = said("assistant", "") | {"tool_calls": [CALL]}
AS_TEXT = {"name": "wind", "arguments": json.dumps(ARGUMENTS)}
OFF = {"weight": 0}


def shared(*turns):
    return {"conversations": [{"from": role, "value": text} for role, text in turns]}


@pytest.fixture
def read(tmp_path):
    def conversations(*records, **options):
        return [
            Conversation.of(each) for each in scanned(write_jsonl(tmp_path / "a.jsonl", records), **options)
        ]

    return conversations


@pytest.mark.parametrize(
    ("record", "messages"),
    [
        (
            shared(
                ("human", "Which rope?"),
                ("function_call", json.dumps(CALL["function"])),
                ("observation", "2"),
            ),
            [ASKED, CALLING, said("tool", "2")],
        ),
        ({"messages": [ASKED, {"role": "assistant", "function_call": AS_TEXT}]}, [ASKED, CALLING]),
        ({"messages": [ASKED, CALLING | {"tool_calls": [CALL | {"function": AS_TEXT}]}]}, [ASKED, CALLING]),
        (
            {"messages": [ASKED, CALLING, said("function", {"knots": 2})]},
            [ASKED, CALLING, said("tool", '{"knots": 2}')],
        ),
        (
            {"System": "Be brief.", "prompt": "Which rope?", "completion": "The blue."},
            [SYSTEM, ASKED, ANSWERED],
        ),
        (
            {"system_prompt": "Be brief.", "input": "Which rope?", "output": "The blue."},
            [SYSTEM, ASKED, ANSWERED],
        ),
        (
            {"system": "Be brief.", **shared(("human", "Which rope?"), ("gpt", "The blue."))},
            [SYSTEM, ASKED, ANSWERED],
        ),
        (
            {
                "system": "Be brief.",
                "instruction": "Which rope?",
                "output": "The blue.",
                "history": [["a", "b"]],
            },
            [SYSTEM, said("user", "a"), said("assistant", "b"), ASKED, ANSWERED],
        ),
        (
            {"prompt": [ASKED, ANSWERED, ASKED], "completion": [ANSWERED]},
            [ASKED, ANSWERED | OFF, ASKED, ANSWERED],
        ),
        ({"prompt": "Which rope?", "output": "The blue.", "history": [SYSTEM]}, [SYSTEM, ASKED, ANSWERED]),
        (
            {"system": [{"text": "Be brief."}], "messages": [said("system", ""), ASKED, ANSWERED]},
            [SYSTEM, ASKED, ANSWERED],
        ),
        ({"prompt": [ASKED], "completion": "The blue."}, [ASKED, ANSWERED]),
        (
            {
                "messages": [
                    ASKED | {"content": [{"type": "text", "value": "Which "}, {"text": "rope?"}]},
                    ANSWERED,
                ]
            },
            [ASKED, ANSWERED],
        ),
    ],
)
def test_the_layouts(read, record, messages):
    assert [each.messages for each in read(record)] == [messages]


def test_functions_are_tools(read):
    (found,) = read({"messages": [ASKED, ANSWERED], "functions": [{"name": "wind"}]})
    assert found.tools == [{"type": "function", "function": {"name": "wind"}}]


@pytest.mark.parametrize(
    "flag", [{"loss_mask": 0}, {"weight": 0.0}, {"train": False}, {"loss": "false"}, {"masked": True}]
)
def test_an_answer_that_is_switched_off(read, flag):
    (found,) = read({"messages": [ASKED, ANSWERED | flag, ASKED, ANSWERED | {"loss_mask": 1}]})
    assert found.answers == [3]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (shared(("human", "a"), ("narrator", "b"), ("gpt", "c")), "unknown role 'narrator'"),
        ({"messages": [ASKED, ANSWERED | {"weight": 0.5}]}, "'weight' is '0.5'"),
        ({"messages": [ASKED | {"content": [{"type": "image_url"}]}, ANSWERED]}, "part of type 'image_url'"),
        ({"messages": [ASKED, CALLING | {"tool_calls": [AS_TEXT | {"arguments": "{"}]}]}, "JSON arguments"),
    ],
)
def test_a_bad_record(read, record, message):
    with pytest.raises(tfpipe.DataError, match=f"line 2: .*{message}"):
        read({"messages": [ASKED, ANSWERED]}, record)


@pytest.mark.parametrize(
    "record",
    [
        {"conversations": [ASKED], "chosen": ANSWERED, "rejected": said("assistant", "No.")},
        {"prompt": "Which rope?", "chosen": "The blue.", "rejected": "No."},
        {"prompt": "Which rope?", "chosen": [ASKED, ANSWERED], "rejected": [], "messages": [ASKED, ANSWERED]},
        {"instruction": "Which rope?", "chosen": "The blue.", "rejected": "No."},
    ],
)
def test_preference_data_needs_its_answer_named(read, record):
    with pytest.raises(tfpipe.DataError, match=r"(?s)preference data.*--target-field chosen"):
        read(record)
    assert [each.messages for each in read(record, target_field="chosen")] == [[ASKED, ANSWERED]]


@pytest.mark.parametrize(
    ("record", "answer"),
    [
        ({"prompt": "Which rope?", "completion": "The blue."}, "completion"),
        ({"instruction": "Which rope?", "output": "The blue."}, "output"),
        ({"messages": [ASKED, ANSWERED]}, "messages"),
    ],
)
def test_an_answer_that_is_labelled_bad_is_never_trained_on(read, record, answer):
    records = [record | {"label": label} for label in (True, False)]
    with pytest.raises(tfpipe.DataError, match=f"(?s)preference data.*--target-field {answer}"):
        read(*records)
    assert [each.answers for each in read(*records, target_field=answer)] == [[1], []]
    assert [each.answers for each in read(record | {"label": 0})] == [[1]]  # A number is a class.


def test_a_table_of_conversations_or_instructions(tmp_path):
    pandas.DataFrame({"messages": [json.dumps([ASKED, ANSWERED])] * 2}).assign(n=1).to_csv(
        path := tmp_path / "a.csv"
    )
    assert Conversation.of(scanned(pandas.read_csv(path))[0]).messages == [ASKED, ANSWERED]
    frame = pandas.DataFrame([{"instruction": "Which rope?", "input": float("nan"), "output": "The blue."}])
    assert Conversation.of(scanned(frame)[0]).messages == [ASKED, ANSWERED]


def test_arrows_padding_is_no_part_of_a_call(tmp_path):
    import datasets
    import pyarrow
    import pyarrow.parquet

    other = CALLING | {"tool_calls": [CALL | {"function": {"name": "wind", "arguments": {"place": "pier"}}}]}
    records = [{"messages": [ASKED, CALLING]}, {"messages": [ASKED, other]}]
    pyarrow.parquet.write_table(table := pyarrow.Table.from_pylist(records), path := tmp_path / "a.parquet")
    expected = scanned(write_jsonl(tmp_path / "a.jsonl", records))
    assert scanned(path) == scanned(pandas.read_parquet(path)) == scanned(datasets.Dataset(table)) == expected
