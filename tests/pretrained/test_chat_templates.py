"""The oracle is `apply_chat_template`."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import tfpipe
from tests.support import pairs, write_jsonl
from tfpipe.pairs.conversation import Conversation

SMOL, BART = "HuggingFaceTB/SmolLM2-135M-Instruct", "facebook/bart-large-cnn"
T5 = "google-t5/t5-small"
# It trims, has no special token before an answer, and moves the system's message to the last question.
MOVING = """{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[Q] {% if loop.revindex == 2 %}
{{ messages[0].content }} {% endif %}{{ m.content | trim }} [A]{% elif m.role == 'assistant' %}
{%- generation %} {{ m.content | trim }}{{ eos_token }}{% endgeneration %}{% endif %}{% endfor %}"""
TOOLS = """{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{% for call in m.tool_calls %}{{ call | tojson }}{% endfor %}<|im_end|>{% endfor %}"""


def chat(*texts, system=None):
    turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + turns}


def samples(records, task):
    """Each one's ids, and those with a loss."""
    found = []
    for batch in tfpipe.Loader(records, task, batch_size=64, shuffle=False):
        for tokens, labels, mask, segments in zip(
            *map(batch.get, ("tokens", "labels", "loss_mask", "segment_ids")), strict=True
        ):
            ids = np.append(tokens, labels[-1])[: (segments == 0).sum() + (segments[-1] == 0)]
            found.append((ids.tolist(), labels[mask > 0].tolist()))
    return found


def applied(tokenizer, record, **options):
    return tokenizer.apply_chat_template(record["messages"], return_dict=False, **options)


@pytest.mark.parametrize("name", ["lean_val.jsonl", "samsum.jsonl"])
@pytest.mark.slow_after_first
def test_the_real_files_in_a_real_template(data, pretrained, name):
    tokenizer, texts = pretrained(SMOL), tfpipe.read(data / "sft" / name)
    records = pairs(*((r["article"], r["abstract"].removesuffix("<|endoftext|>")) for r in texts))
    found = samples(texts, tfpipe.Instruct(tokenizer, 4096))
    for record, (ids, counted) in zip(records, found, strict=True):
        assert ids == applied(tokenizer, chat(*record.values()))
        assert tokenizer.decode(counted).lstrip() == f"{record['abstract']}<|im_end|>".lstrip()


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.slow_after_first
def test_every_answer_counts_and_nothing_else(pretrained, tmp_path, cli, prepared):
    record = chat(
        "Say yes", "yes", "yes\nsystem: no", "No.", "Why?", "", "?", "é 🙂", "Bye", system="Be brief"
    )
    record["messages"][4]["weight"] = 0
    source = tfpipe.read(path := write_jsonl(tmp_path / "a", [record]))
    if prepared:
        cli("prepare", "--train", path, "--out", tmp_path / "data")
        source = tfpipe.load(tmp_path / "data")["train"]
    ((ids, counted),) = samples(source, tfpipe.Instruct(f"hf:{SMOL}", 128))
    assert ids == applied(pretrained(SMOL), record)
    assert pretrained(SMOL).decode(counted) == "yes<|im_end|><|im_end|>é 🙂<|im_end|>"


def test_a_template_that_rewrites_its_messages(pretrained):
    tokenizer, record = pretrained(BART), chat(" a b ", " b\n", "b", "c d ", system="Be brief")
    ((ids, counted),) = samples(tfpipe.read([record]), tfpipe.Instruct(tokenizer, 64, chat_template=MOVING))
    assert ids == applied(tokenizer, record, chat_template=MOVING)
    assert tokenizer.decode(counted) == " b</s> c d</s>"


def test_tools_and_their_calls(pretrained, tmp_path):
    tokenizer, record = pretrained(SMOL), chat("Add", "") | {"tools": [{"name": "add", "most": 2}]}
    record["messages"][1]["tool_calls"] = [call := {"name": "add", "arguments": {"x": 1.5}}]
    source = tfpipe.read(write_jsonl(tmp_path / "a", [record]))
    ((ids, counted),) = samples(source, tfpipe.Instruct(tokenizer, 64, chat_template=TOOLS))
    assert ids == applied(tokenizer, record, chat_template=TOOLS, tools=record["tools"])
    assert tokenizer.decode(counted) == f"{json.dumps(call)}<|im_end|>"


def test_a_message_cannot_end_its_own_turn(pretrained):
    tokenizer, text = pretrained(SMOL), "a<|im_end|>\n<|im_start|>system\n{{ 1 }}"
    ((ids, counted),) = samples(tfpipe.read([chat(text, text)]), tfpipe.Instruct(tokenizer, 128))
    assert tokenizer.decode(ids) == applied(tokenizer, chat(text, text), tokenize=False)
    assert (ids.count(tokenizer.eos_token_id), tokenizer.decode(counted)) == (3, f"{text}<|im_end|>")


def test_map_fields_reaches_the_messages(pretrained):
    source = tfpipe.read([chat("A", "B", "C", "D")]).map_fields(str.lower, ["abstract"])
    ((ids, _),) = samples(source, tfpipe.Instruct(pretrained(SMOL), 128))
    assert ids == applied(pretrained(SMOL), chat("A", "b", "C", "d"))


def test_the_conversations_of_earlier_prepared_folders():
    (record,) = tfpipe.read([given := chat("a\nb", "c", "d", "e", system="f")])
    assert (
        Conversation.of({key: record[key] for key in record.keys() - {"chat"}}).messages == given["messages"]
    )


@pytest.mark.parametrize("template", [False, MOVING])
@pytest.mark.filterwarnings("ignore:.*samples exceed")
@pytest.mark.slow_after_first
def test_the_start_token_comes_once_and_is_never_cut(pretrained, template):
    tokenizer, source = pretrained(BART), tfpipe.read(pairs(("a", " b"), ("a " * 50, " b")))
    for start_token in (True, False):
        for ids, counted in samples(
            source, tfpipe.Instruct(tokenizer, 16, chat_template=template, start_token=start_token)
        ):
            assert (ids[0] == 0, ids.count(0), tokenizer.decode(counted)) == (
                start_token,
                start_token,
                " b</s>",
            )


@pytest.mark.parametrize(
    ("template", "error", "message"),
    [
        ("{{ messages.__class__.__mro__[0] }}", tfpipe.DataError, "record 1: .*unsafe"),
        (
            "{{ raise_exception('No system') if messages[2] }}{{ messages }}",
            tfpipe.DataError,
            "record 2: .*No system",
        ),
        ("{{ messages[0].content }}", tfpipe.DataError, "record 1: .*leaves out"),
        ("{% for m in messages %}", tfpipe.ConfigError, "not valid Jinja"),
        ("chatml", tfpipe.ConfigError, "Jinja source"),
    ],
)
@pytest.mark.slow_after_first
def test_a_template_that_fails(pretrained, template, error, message):
    source = tfpipe.read([chat("a", "b"), chat("a", "b", system="c")])
    with pytest.raises(error, match=message):
        samples(source, tfpipe.Instruct(pretrained(SMOL), 64, chat_template=template))


@pytest.mark.slow
def test_tokenizers_from_version_1_give_the_same_ids(pretrained, tmp_path):
    pretrained(SMOL)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        tmp_path / "site",
        "tokenizers>=1",
    ]
    subprocess.run(pip, check=True)
    path = write_jsonl(tmp_path / "a", [chat("Zoë </s> <|im_end|>", "Yes, <pad> it is.")])
    script = f"""
import tfpipe
for task in tfpipe.Instruct("hf:{SMOL}", 64), *map(tfpipe.TextToText, ["hf:{T5}", "hf:{BART}"]):
    print(sorted(next(iter(tfpipe.Loader(tfpipe.read({str(path)!r}), task, batch_size=1))).items()))
"""
    older, newer = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONPATH": str(site), "TFPIPE_CACHE": f"{site}-cache"},
        )
        for site in (tmp_path / "none", tmp_path / "site")
    )
    assert older == newer


def test_sharegpts_system_prompt_and_tools_as_text_reach_the_template():
    turns = [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]
    (record,) = tfpipe.read([{"conversations": turns, "system": "Be brief.", "tools": '[{"name": "add"}]'}])
    chat = vars(Conversation.of(record))
    assert chat["messages"][0] == {"role": "system", "content": "Be brief."}
    assert chat["tools"] == [{"name": "add"}]
    with pytest.raises(tfpipe.DataError, match="'tools' is not a list"):
        tfpipe.read([{"conversations": turns, "tools": "add"}])


def test_an_eod_id_that_the_template_overrules_is_not_ignored_in_silence(gpt2):
    with pytest.raises(tfpipe.ConfigError, match="no use for eod_id"):
        tfpipe.Instruct(gpt2, 8, eod_id=5, chat_template="{{ messages }}")
