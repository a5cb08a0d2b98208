"""Which ids of a templated conversation are under the loss."""

import json
import re
import subprocess
import sys

import pytest

import tfpipe
from tests.pretrained.test_chat_templates import SMOL, samples
from tfpipe.files.fields import BadRecordError
from tfpipe.pairs.conversation import Conversation, said
from tfpipe.pretrained.chat_template import ChatTemplate
from tfpipe.text.encoders import get_encoder

ASKED, RED, BLUE = said("user", "Hue?"), said("assistant", "Red."), said("assistant", "Blue.")
CALL = {"id": "call00001", "type": "function", "function": {"name": "wind", "arguments": {"at": "quay"}}}
CALLING = said("assistant", "") | {"tool_calls": [CALL]}
RESULT = said("tool", "Calm") | {"name": "wind", "tool_call_id": "call00001"}
PARAMETERS = {"type": "object", "properties": {"at": {"type": "string", "description": "A place"}}}
TOOLS = [{"type": "function", "function": {"name": "wind", "description": "Wind", "parameters": PARAMETERS}}]
# Templates, and whether each writes tool calls.
FAMILIES = dict.fromkeys(["gemma", "llama3", "phi3"], False) | dict.fromkeys(
    ["gptoss", "qwen2_5", "qwen3"], True
)


def template(body, end="<|im_end|>"):
    return (
        f"{{% for m in messages %}}<|im_start|>{{{{ m.role }}}}\n{body}{end}{{% endfor %}}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def calls(arguments):
    return (
        "{{ m.content }}{% for c in m.tool_calls %}{{ c.function.name }} {{ " + arguments + " }}{% endfor %}"
    )


@pytest.fixture(scope="module")
def answers(pretrained):
    tokenizer = pretrained(SMOL)
    encoder = get_encoder(tokenizer)

    def under_the_loss(source, *messages):
        parts = ChatTemplate(source, encoder).turns(Conversation.parse(list(messages)))
        return list(map(tokenizer.decode, parts[1::2]))

    return under_the_loss


def test_the_loss_starts_where_the_generation_prompt_ends(answers):
    source = template(
        "{{ '<think>' + m.why + '</think>' if m.role == 'assistant' and m.why }}{{ m.content }}"
    )
    assert answers(source, ASKED, RED | {"why": "Look"}) == ["<think>Look</think>Red.<|im_end|>"]
    source = template("{{ 'Well. ' if m.role == 'assistant' }}{{ m.content }}")
    assert answers(source, ASKED, RED, ASKED, BLUE) == ["Well. Red.<|im_end|>", "Well. Blue.<|im_end|>"]


def test_a_template_without_a_stop_token_gets_the_end_token(answers):
    assert answers(template("{{ m.content }}", end=""), ASKED, RED, ASKED, BLUE) == [
        "Red.<|im_start|>",
        "Blue.<|im_end|>",
    ]


def test_generation_tags_decide_but_for_an_answer_that_is_switched_off(answers):
    source = template(
        "{% if m.role == 'assistant' %}Well.{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}"
        "{% else %}{{ m.content }}<|im_end|>{% endif %}",
        end="",
    )
    assert answers(source, ASKED, RED, ASKED, BLUE) == ["Red.<|im_end|>", "Blue.<|im_end|>"]
    assert answers(source, ASKED, RED | {"weight": 0}, ASKED, BLUE) == ["Blue.<|im_end|>"]


@pytest.mark.parametrize(
    "arguments", ["c.function.arguments | tojson", "'' + c.function.arguments", "c.function.arguments"]
)
def test_arguments_are_encoded_once_and_a_result_is_no_answer(answers, arguments):
    as_text = CALLING | {"tool_calls": [{"name": "wind", "arguments": '{"at": "quay"}'}]}
    for calling in (CALLING, as_text):
        found = answers(template(calls(arguments)), ASKED, calling, RESULT, RED)
        assert found == ['wind {"at": "quay"}<|im_end|>', "Red.<|im_end|>"]


def test_what_a_template_cannot_write_is_refused(answers):
    plain = template("{{ m.content if m.role in ('user', 'assistant') }}")
    for messages, part in (
        ([ASKED, RED | {"tool_calls": [CALL]}], "tool calls"),
        ([said("system", "Be brief."), ASKED, RED], "a system prompt"),
        ([ASKED, RESULT, RED], "the results of tools"),
    ):
        with pytest.raises(BadRecordError, match=f"cannot write {part}"):
            answers(plain, *messages)


def test_a_template_for_images_gets_parts(answers):
    source = template("{% for part in m.content %}{{ part.text }}{% endfor %}")
    assert answers(source, ASKED, RED) == ["Red.<|im_end|>"]


@pytest.mark.parametrize("as_files", [False, True])
@pytest.mark.slow_after_first
def test_tools_bring_the_tool_use_template(pretrained, tmp_path, as_files):
    tokenizer = pretrained(SMOL)
    templates = {"default": template("{{ m.content }}"), "tool_use": template("{{ m.content | upper }}")}
    tokenizer.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    listed = [{"name": name, "template": source} for name, source in templates.items()]
    settings = {"eos_token": "<|im_end|>", "chat_template": None if as_files else listed}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    if as_files:
        (tmp_path / "chat_template.jinja").write_text(templates["default"])
        (tmp_path / "additional_chat_templates").mkdir()
        (tmp_path / "additional_chat_templates" / "tool_use.jinja").write_text(templates["tool_use"])
    source = tfpipe.read([{"messages": [ASKED, RED], "tools": tools} for tools in (None, TOOLS)])
    found = [tokenizer.decode(counted) for _, counted in samples(source, tfpipe.Instruct(tmp_path, 32))]
    assert found == ["Red.<|im_end|>", "RED.<|im_end|>"]


def test_a_long_sample_keeps_all_but_the_end_of_the_users_text(pretrained):
    tokenizer, system = pretrained(SMOL), said("system", "Be brief.")
    source = tfpipe.read([{"messages": [system, ASKED, BLUE, said("user", "Sum up: " + "rope " * 99), RED]}])
    with pytest.warns(tfpipe.DataWarning, match="1 of 1 samples exceed"):
        ((ids, _),) = samples(source, tfpipe.Instruct(tokenizer, 32))
    assert len(ids) == 33
    assert re.fullmatch(
        r"<\|im_start\|>system\nBe brief.<\|im_end\|>\n<\|im_start\|>user\nSum up:( rope)+ ?\w*<\|im_end\|>\n"
        r"<\|im_start\|>assistant\nRed.<\|im_end\|>",
        tokenizer.decode(ids),
    )


@pytest.mark.slow
def test_real_templates_against_their_own_marks(tmp_path):
    """Each of trl's training templates marks its answers. They must be found with the marks and without."""
    from transformers import AutoTokenizer

    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, "trl==1.20.0"]
    subprocess.run(pip, check=True)
    folder = tmp_path / "trl" / "chat_templates"
    sources = {name: (folder / f"{name}_training.jinja").read_text() for name in FAMILIES}
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    markers = set(re.findall(r"<\W\w+\W>|<(?:start|end)_of_turn>", "".join(sources.values())))
    tokenizer.add_special_tokens({"additional_special_tokens": sorted(markers)})
    encoder = get_encoder(tokenizer)
    for name, source in sources.items():
        messages = [ASKED, CALLING, RESULT, RED] if FAMILIES[name] else [ASKED, RED, ASKED, BLUE]
        tools = TOOLS if FAMILIES[name] else None
        expected = tokenizer.apply_chat_template(
            messages, tools, chat_template=source, return_assistant_tokens_mask=True
        )
        marked = [
            id for id, mark in zip(expected["input_ids"], expected["assistant_masks"], strict=True) if mark
        ]
        unmarked = re.sub(
            r"(\{%-?\s*)(end)?generation", lambda tag: tag[1] + ("endif" if tag[2] else "if 1"), source
        )
        for each in (source, unmarked):
            parts = ChatTemplate(each, encoder).turns(Conversation.parse(messages, tools))
            found = "".join(map(tokenizer.decode, parts[1::2]))
            assert "".join(found.split()) == "".join(tokenizer.decode(marked).split()), name
    parts = ChatTemplate((folder / "gptoss.jinja").read_text(), encoder).turns(
        Conversation.parse([ASKED, CALLING | {"thinking": "Hm"}, RESULT, RED], TOOLS)
    )
    assert [tokenizer.decode(part[-1:]) for part in parts[1::2]] == ["<|call|>", "<|return|>"]
