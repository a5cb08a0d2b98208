"""The mistakes that users make most, and what they are told, word for word."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import tfpipe
from tests.support import jack, pairs, write_bin, write_tfrecord

STORED = Path(__file__).parent / "stored"
VOCAB = tfpipe.Vocab({"a": 1}, "whitespace", "default")
TASK = tfpipe.Summarize(VOCAB)

NOT_STREAMED = (
    "jack.json: it is one JSON document, which cannot be streamed.\n"
    "Give it to tfpipe.read or `tfpipe prepare`, or save it as JSON Lines or Parquet."
)
SINCE = {  # What the stored messages lack, or have otherwise.
    "train prepared --out out --negatives 2": "--negatives is not for the pointer-generator. Leave it out.",
    "train questions --out out --beams 2": "--beams is not for a reader. Leave it out.",
    "evaluate reader --beams 2": "--beams is not for a reader. Leave it out.",
    "train missing --out out": "missing: there is no such file or folder.\nCheck the path, from FOLDER.",
    "train jack.json --out out": NOT_STREAMED,
    "tfpipe.stream('jack.json')": NOT_STREAMED,
    "train prepared --out out --val good.csv": "--val is for streamed files, and prepared has its own. "
    "Leave it out.",
    "tfpipe.Loader(tfpipe.read('good.csv'), tfpipe.LanguageModel(8), batch_size=2)": "good.csv: it holds "
    "summaries, and LanguageModel needs tokens.\n"
    "Give LanguageModel a tokenizer, or run `tfpipe prepare --task lm` on it first.",
}

COMMANDS = [
    "cat missing.csv",
    "cat missing/*.csv",
    "cat unclear.csv",
    "cat good.csv --source-field txt",
    "cat ragged.csv",
    "cat null.jsonl",
    "cat broken.jsonl",
    "cat russian.csv",
    "cat cut.jsonl.gz",
    "cat cut.tfrecord",
    "cat cut.bin",
    "cat preferences.jsonl",
    "cat good.csv --encoding klingon",
    "prepare --train splits --out out",
    "prepare --train good.csv --out prepared",
    "prepare --train good.csv --out out --val-share 2",
    "prepare --train good.csv --out out --vocab-size 1",
    "prepare --train good.csv --out out --eod-id 0",
    "prepare --train jack.json --out out --vocab-size 9",
    "prepare --train tokens/train --out out",
    "inspect jack.json --vocab-size 9",
    "inspect good.csv --eod-id 0",
    "train missing --out out",
    "train jack.json --out out",
    "train tokens --out out",
    "train prepared --out out --model bow",
    "train prepared --out out --negatives 2",
    "train prepared --out out --val good.csv",
    "train prepared --out out --batch-size 0",
    "train prepared --out out --dropout 1",
    "train prepared --out out --config typo.yaml",
    "train prepared --out out --config wrong.yaml",
    "train prepared --out out --init-from reader",
    "train questions --out out --beams 2",
    "train prepared --out unfinished --hidden-dim 3",
    "summarize missing",
    "summarize reader",
    "answer run --question q",
    "evaluate run --data good.csv --source-field txt",
    "evaluate reader --data good.csv",
    "evaluate reader --beams 2",
]
CALLS = [
    "tfpipe.read('good.csv', on_error='ignore')",
    "tfpipe.read('good.csv', format='xml')",
    "tfpipe.read('good.csv', keep=['article'])",
    "tfpipe.read('tokens/train', source_field='text')",
    "tfpipe.read(3)",
    "tfpipe.stream('jack.json')",
    "tfpipe.load('prepared')['dev']",
    "tfpipe.load('prepared', keep=['id'])",
    "tfpipe.Summarize('vocab')",
    "tfpipe.Summarize(VOCAB, max_enc_steps=0)",
    "tfpipe.Summarize(VOCAB, word_shapes='yes')",
    "tfpipe.LanguageModel(8, eod_mask_loss=True)",
    "tfpipe.Instruct('gpt2', 8)",
    "tfpipe.Loader('good.csv', TASK, batch_size=2)",
    "tfpipe.Loader(tfpipe.read('good.csv'), VOCAB, batch_size=2)",
    "tfpipe.Loader(tfpipe.read('good.csv'), TASK)",
    "tfpipe.Loader(tfpipe.read('good.csv'), TASK, batch_size=2.5)",
    "tfpipe.Loader(tfpipe.read('good.csv'), TASK, batch_size=2**40)",
    "tfpipe.Loader(tfpipe.read('good.csv'), TASK, batch_size=2, batching='sorted')",
    "tfpipe.Loader(tfpipe.read('good.csv'), TASK, batch_size=2, world_size=2)",
    "tfpipe.Loader(tfpipe.read('jack.json'), TASK, batch_size=2)",
    "tfpipe.Loader(tfpipe.read('good.csv'), tfpipe.LanguageModel(8), batch_size=2)",
    "tfpipe.read('jack.json').map(dict)",
    "tfpipe.models.PointerGenerator(9, dropout=1.5)",
    "tfpipe.train('prepared', 'out', epoch=1)",
]


def write_inputs(folder):
    texts = {
        "good.csv": "article,summary\na b,a\n",
        "unclear.csv": "left,right\nsome words of a long text,more words of a long text\n",
        "ragged.csv": "article,summary\na,b\nc,d,e\n",
        "null.jsonl": '{"article": "a", "summary": null}\n',
        "broken.jsonl": '{"article": "a", "summary": "b"}\n{"article": "a",\n',
        "preferences.jsonl": '{"prompt": "a", "chosen": "b", "rejected": "c"}\n',
        "splits/train.csv": "",
        "splits/test.csv": "",
        "typo.yaml": "batchsize: 2\n",
        "wrong.yaml": "optimizer: lion\n",
    }
    (folder / "splits").mkdir()
    for name, text in texts.items():
        (folder / name).write_text(text)
    (folder / "russian.csv").write_bytes(
        "article,summary\nЗоя выиграла финал,Зоя победила\n".encode("cp1251")
    )
    (folder / "cut.jsonl.gz").write_bytes(gzip.compress(b'{"article": "a", "summary": "b"}\n' * 2)[:-6])
    records = pairs(("a", "b"), ("c", "d"))
    for path in (write_tfrecord(folder / "cut.tfrecord", records), write_bin(folder / "cut.bin", records)):
        path.write_bytes(path.read_bytes()[:-3])
    jack(folder / "jack.json", {"support": "a", "questions": [{"question": "q", "answers": ["a"]}]})
    for name in ("prepared", "questions", "reader", "run", "tokens", "unfinished"):
        shutil.copytree(STORED / "v2" / name, folder / name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_inputs(folder := tmp_path_factory.mktemp("messages"))
    return folder


@pytest.mark.parametrize("mistake", COMMANDS + CALLS)
def test_the_message(cli, folder, monkeypatch, mistake):
    monkeypatch.chdir(folder)
    if mistake in COMMANDS:
        message = cli(*mistake.split(), status=2).err.rpartition("Error: ")[2].strip()
    else:
        with pytest.raises(tfpipe.Error) as caught:
            eval(mistake)
        message = str(caught.value)
    expected = json.loads((STORED / "v9" / "messages.json").read_text("utf-8")) | SINCE
    assert message.replace(str(folder), "FOLDER") == expected[mistake]
