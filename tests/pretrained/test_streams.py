"""Tasks that tokenise a stream as it passes give the ids that they give of a source."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.support import numbered, stacked, write_jsonl

RECORDS = [record | {"article": f"{record['id']} {record['article']}"} for record in numbered(5000)]
CHATS = [
    {"messages": [{"role": role, "content": f"{role} {n}"} for role in ("user", "assistant") * (1 + n % 3)]}
    for n in range(300)
]


@pytest.fixture(autouse=True)
def small_splits(monkeypatch):
    monkeypatch.setattr("tfpipe.data.file_stream.SPLIT_BYTES", 20_000)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("streams") / "a.jsonl", RECORDS)


def in_order(records, task):
    return stacked(tfpipe.Loader(records, task, batch_size=64, shuffle=False).dataset())


def samples(rows):
    """Each sample's labels that count, from rows of any packing."""
    return Counter(
        tuple(labels[(segments == segment) & (mask > 0)])
        for labels, segments, mask in zip(rows["labels"], rows["segment_ids"], rows["loss_mask"], strict=True)
        for segment in set(segments[mask > 0])
    )


def test_a_language_model_cuts_the_texts_end_to_end(path):
    stream = np.array([id for record in RECORDS for id in (*record["article"].encode(), 256)])
    rows = in_order(tfpipe.stream(path, source_field="article"), tfpipe.LanguageModel(100, tokenizer="bytes"))
    count = (len(stream) - 1) // 100 * 100
    np.testing.assert_array_equal(rows["tokens"].ravel(), stream[:count])
    np.testing.assert_array_equal(rows["labels"].ravel(), stream[1 : count + 1])


@pytest.mark.parametrize(
    "options",
    [
        {"reset_position_ids": True, "eod_mask_loss": True},
        {"drop_last_partial_validation_sequence": False},
        {"drop_last_partial_validation_sequence": False, "add_extra_token_to_sequence": False},
    ],
)
@pytest.mark.filterwarnings("ignore:.*skipped.*no text")
@pytest.mark.slow
def test_a_language_model_has_the_ids_of_gpt2_on_a_stream_and_a_source(data, gpt2, tmp_path, options):
    from tokenizers import Tokenizer

    texts = [record["article"] for record in tfpipe.read(data / "formats/highlights.parquet")][:100]
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in [" ", *texts, ""]])
    task = tfpipe.LanguageModel(8191, tokenizer=gpt2, **options)  # Longer than a split.
    rows = in_order(tfpipe.stream(path, source_field="text"), task)
    np.testing.assert_equal(rows, in_order(tfpipe.read(path, source_field="text"), task))
    ids = [id for each in Tokenizer.from_file(str(gpt2)).encode_batch(texts) for id in (*each.ids, 50256)]
    assert rows["tokens"][:-1].ravel().tolist() == ids[: rows["tokens"][:-1].size] != []


@pytest.mark.slow
def test_instruct_has_a_conversations_turns_in_every_kind_of_stream(pretrained, tmp_path):
    path = write_jsonl(tmp_path / "chats.jsonl", CHATS)
    task = tfpipe.Instruct(pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"), 128)
    expected = in_order(source := tfpipe.read(path), task)
    tfpipe.write(source, shard := tmp_path / "chats.tfrecord")
    unchanged = tfpipe.stream(path).filter(lambda it: it["abstract"] != "").map(lambda it: dict(it))
    for records in (unchanged, tfpipe.stream(shard), tfpipe.stream(tf.data.TFRecordDataset(str(shard)))):
        np.testing.assert_equal(in_order(records, task), expected)
    lowered = tfpipe.stream(path).map(lambda it: it | {"article": tf.strings.lower(it["article"])})
    with pytest.raises(tfpipe.ConfigError, match="map cannot change a conversation"):
        list(tfpipe.Loader(lowered, task, batch_size=8))


@pytest.mark.slow
def test_text_to_text_takes_a_tokenizer_that_the_graph_lacks(pretrained, data):
    path, task = (
        data / "sft/samsum.jsonl",
        tfpipe.TextToText(pretrained("facebook/bart-base"), max_enc_steps=90),
    )
    found, expected = (
        list(tfpipe.Loader(opened(path), task, batch_size=16, shuffle=False))
        for opened in (tfpipe.stream, tfpipe.read)
    )
    np.testing.assert_equal(found, expected)


@pytest.mark.slow
def test_packing_a_stream_keeps_each_sample_and_pads_about_as_little(data, gpt2):
    path, task = data / "aeslc/train.jsonl.gz", tfpipe.Instruct(gpt2, 2048, pack=True)
    with pytest.warns(tfpipe.DataWarning, match="exceed 2,048 tokens"):
        expected = stacked(tfpipe.Loader(tfpipe.read(path), task, batch_size=8).dataset())
    found = stacked(tfpipe.Loader(tfpipe.stream(path), task, batch_size=8).dataset())
    assert samples(found) == samples(expected)
    assert len(found["tokens"]) < 1.02 * len(expected["tokens"])


@pytest.mark.slow
def test_a_conversation_that_the_template_refuses_is_a_bad_record(gpt2, tmp_path):
    template = (
        "{% for m in messages %}{% if m.content == 'user 7' %}{{ raise_exception('No sevens') }}{% endif %}"
        "{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    path, task = (
        write_jsonl(tmp_path / "a.jsonl", CHATS[:20]),
        tfpipe.Instruct(gpt2, 99, chat_template=template),
    )
    with pytest.raises(tfpipe.DataError, match=r"No sevens.*ends 'assistant 7'"):
        list(tfpipe.Loader(tfpipe.stream(path), task, batch_size=32))
    with pytest.warns(tfpipe.DataWarning, match=r"(?i)skipped 1"):
        (batch,) = tfpipe.Loader(records := tfpipe.stream(path, on_error="skip"), task, batch_size=32)
    assert (len(batch["tokens"]), records.skipped) == (19, 1)


def test_unusable_records_are_counted_and_fields_are_kept(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [*RECORDS[:50], RECORDS[50] | {"abstract": " "}])
    loader = tfpipe.Loader(tfpipe.stream(path, keep="id"), tfpipe.Instruct("bytes", 128), batch_size=64)
    with pytest.warns(tfpipe.DataWarning, match="skipped 1 record with an answer that is empty"):
        (batch,) = loader
    assert loader.skipped == 1
    assert [
        bytes(row[: len(str(id))].tolist()) for row, id in zip(batch["tokens"], batch["id"], strict=True)
    ] == [str(id).encode() for id in batch["id"]]


def test_what_cannot_work_is_refused(path, tmp_path):
    language_model = tfpipe.LanguageModel(16, tokenizer="bytes")
    with pytest.raises(tfpipe.ConfigError, match="Documents share a row"):
        tfpipe.Loader(tfpipe.stream(path, source_field="article", keep="id"), language_model, batch_size=2)
    with pytest.raises(tfpipe.DataError, match="Give LanguageModel a tokenizer"):
        tfpipe.Loader(tfpipe.stream(path), tfpipe.LanguageModel(16), batch_size=2)
    with pytest.raises(tfpipe.DataError, match="it holds pairs of texts, and a document is one field"):
        tfpipe.Loader(tfpipe.stream(path), language_model, batch_size=2)
    tfpipe.write(RECORDS[:9], shard := tmp_path / "a.tfrecord")
    records = tfpipe.stream(shard, source_field="article")
    with pytest.raises(tfpipe.ConfigError, match="LanguageModel tokenises this stream in Python"):
        tfpipe.Loader(records, language_model, batch_size=2, service="127.0.0.1:1")


TASKS = {
    "language model": lambda: tfpipe.LanguageModel(48, tokenizer="bytes"),
    "instruct": lambda: tfpipe.Instruct("bytes", 128),
    "packed instruct": lambda: tfpipe.Instruct("bytes", 128, pack=True),
    "packed text to text": lambda: tfpipe.TextToText("bytes", max_enc_steps=128, max_dec_steps=32, pack=True),
}


@pytest.mark.parametrize(
    ("name", "is_blend"),
    [*((name, False) for name in TASKS), ("language model", True), ("packed instruct", True)],
)
@pytest.mark.slow
def test_a_new_loader_goes_on_from_any_batch(path, name, is_blend):
    def loader():
        records, other = tfpipe.stream(path, source_field="article"), RECORDS[:200]
        if is_blend:
            records = tfpipe.blend([records, tfpipe.read(other, source_field="article")], [4, 1])
        return tfpipe.Loader(records, TASKS[name](), batch_size=8, epochs=None)

    unbroken, batches, states = loader(), [], []
    for batch in itertools.islice(unbroken, 900):
        batches.append(batch)
        states.append(json.loads(json.dumps(unbroken.state_dict())))
    assert len({str(state["place"]["bookmark"][4:]) for state in states}) > 2
    for stop in (290, 700):
        (resumed := loader()).load_state_dict(states[stop - 1])
        np.testing.assert_equal(list(itertools.islice(resumed, 200)), batches[stop : stop + 200])
