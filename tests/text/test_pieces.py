"""The pieces of `Summarize`, by themselves."""

import random

import pytest
import tensorflow as tf

import tfpipe
from tests.support import example_bytes, make_vocab, oracle, pairs


@pytest.fixture
def vocab(tmp_path):
    return make_vocab(tmp_path, "abc")


def test_many_texts_in_a_graph_against_the_oracle(vocab):
    rng = random.Random(0)
    texts = [[" ".join(rng.choices("abcxyz", k=rng.randint(0, 9))) for _ in range(50)] for _ in range(2)]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)] * 2)
    def there_and_back(articles, abstracts):
        extended = tfpipe.extend_ids(vocab, vocab.tokenize(articles), vocab.tokenize(abstracts))
        return extended, vocab.decode(extended.source_ids, extended.oovs)

    extended, decoded = there_and_back(*texts)
    expected = [oracle(record, "abc", 99, 99) for record in pairs(*zip(*texts, strict=True))]
    assert list(zip(*(part.to_list() for part in extended), strict=True)) == [
        (ids, target[:-1], unknown) for _, ids, _, target, unknown in expected
    ]
    assert [text.decode() for text in decoded.numpy()] == texts[0]


def test_one_text(vocab):
    ids, target, oovs = tfpipe.extend_ids(
        vocab, vocab.tokenize("a zoë b zoë"), vocab.tokenize("<s> zoë q </s>")
    )
    assert (ids.numpy().tolist(), target.numpy().tolist()) == ([4, 7, 5, 7], [7, 1])
    assert vocab.decode(target, oovs).numpy().decode() == "zoë [UNK]"
    assert vocab.decode([2, 4, 7, 3, 5]) == "a [UNK]"
    assert tfpipe.extend_ids(vocab, ["a", "x"]).target_ids is None


def test_a_batch_decodes_and_needs_no_abstracts(vocab):
    task = tfpipe.Summarize(vocab)
    batch = task.encode({"article": ["x a", "b y z"], "abstract": ["x", "z a b"]})
    assert vocab.decode(batch["target_batch"], batch["art_oovs"]).numpy().tolist() == [b"x", b"z a b"]
    assert task.encode({"article": ["x a"]}).keys() == {
        port.name for port in task.ports if not port.for_training
    }
    with pytest.raises(tfpipe.ConfigError, match="lists of one"):
        task.encode({"article": "x a", "abstract": "x"})


def test_a_vocabulary_from_any_corpus():
    columns = {"text": ["a a b", "c a"], "summary": ["b", "a"], "url": ["u", "u"]}
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    dataset = tf.data.Dataset.from_tensor_slices(columns)
    texts = columns["text"], columns["summary"]
    corpora = [
        list(zip(*texts, strict=True)),
        dataset,
        dataset.batch(2),
        tf.data.Dataset.from_tensor_slices(texts),
        tf.data.Dataset.from_tensor_slices(list(map(example_bytes, records))),
        tfpipe.stream(dataset, keep=["url"]),
    ]
    assert {tfpipe.Vocab.build(corpus).words for corpus in corpora} == {("a", "b", "c")}
    for endless in (dataset.repeat(), tfpipe.stream(dataset.repeat())):
        with pytest.raises(tfpipe.ConfigError, match="max_records"):
            tfpipe.Vocab.build(endless)
        assert tfpipe.Vocab.build(endless, max_records=1).words == ("a", "b")
