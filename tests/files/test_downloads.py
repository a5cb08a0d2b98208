"""What people download: archives, workbooks, saved datasets, and every layout of JSON and of Examples."""

import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import warnings
import zipfile
import zlib

import openpyxl
import pandas
import pyarrow.feather
import pytest
import tensorflow as tf

import tfpipe
from tests.support import example_bytes, feature, pairs, scanned, write_bin, write_jsonl, write_tfrecord
from tfpipe.core.progress import log
from tfpipe.files.file import zstd

ROWS = [(f'Zoë said "{n}", and left;\nat once', f"Zoë left {n}") for n in range(3)]
RECORDS = pairs(*ROWS)
FRAME = pandas.DataFrame(ROWS, columns=["Text", "Summary"])
CSV = FRAME.to_csv(index=False).encode()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def saved(tmp_path, content, name="a"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


PACKERS = {
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": zstd.compress,
    "zlib": zlib.compress,
    "zip": lambda data: zipped({"in/a": data, "__MACOSX/in/._a": b"\0\5", "README.md": "About"}),
    "gzip in zip": lambda data: zipped({"a.gz": gzip.compress(data)}),
}


@pytest.mark.parametrize("packer", PACKERS)
def test_every_format_in_every_packing(tmp_path, packer):
    contents = [
        CSV,
        ("A title\n\n" + FRAME.to_csv(sep=";").upper()[:13] + FRAME.to_csv(sep=";")[13:]).encode("utf-16"),
        FRAME.to_json(orient="records", lines=True).encode(),
        FRAME.to_parquet(),
        write_tfrecord(tmp_path / "b", RECORDS).read_bytes(),
        write_bin(tmp_path / "b", RECORDS).read_bytes(),
    ]
    for content in contents[:3] + contents[4:] if packer == "zlib" else contents:
        assert scanned(saved(tmp_path, PACKERS[packer](content))) == RECORDS
    assert list(tfpipe.read(tmp_path / "a")) == RECORDS


@pytest.mark.parametrize("packer", PACKERS)
def test_a_cut_download_is_named(tmp_path, packer):
    with pytest.raises(tfpipe.DataError, match="cut short"):
        scanned(saved(tmp_path, PACKERS[packer](CSV)[:-3]))


@pytest.mark.parametrize("packer", ["bz2", "xz", "zst", "zlib"])
def test_joined_downloads_are_read_to_the_end(tmp_path, packer):
    assert scanned(saved(tmp_path, PACKERS[packer](CSV) * 2)) == RECORDS * 2


def test_a_zip_is_a_folder(tmp_path):
    members = {"d/train.source": "a\nb\n", "d/train.target": "x\ny\n", "d/test.csv": CSV}
    path = saved(tmp_path, zipped(members), "data.zip")
    assert scanned(path) == RECORDS + pairs("ax", "by")
    with pytest.raises(tfpipe.DataError, match="mixes training files"):
        tfpipe.read(path)
    assert scanned(path / "d/test.csv") == RECORDS
    assert scanned(f"{path}/*train*") == scanned(path / "d/train.source") == pairs("ax", "by")
    with pytest.raises(tfpipe.DataError, match="no member matches"):
        scanned(path / "val.csv")


def test_what_cannot_be_opened_is_named(tmp_path):
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        archive.add(saved(tmp_path, CSV), "a.csv")
    with pytest.raises(tfpipe.DataError, match="it is a tar"):
        scanned(tmp_path / "a.tgz")
    with pytest.raises(tfpipe.DataError, match=r"(?s)old .* Office file.*\.xlsx or CSV"):
        scanned(saved(tmp_path, b"\xd0\xcf\x11\xe0" + bytes(600), "a.xls"))


@pytest.mark.parametrize(
    "sheets",
    [
        {"a": [["article", "summary"], *ROWS]},
        {
            "a": [
                ["Report"],
                [],
                [None, "SUMMARY ", "Text"],
                *([n, b, a] for n, (a, b) in enumerate(ROWS)),
                [],
                [" "],
            ]
        },
        {
            "about": [["Made in May"]],
            "empty": [],
            "b": [["text", "summary"], (*ROWS[0], "a note"), *ROWS[1:]],
        },
    ],
    ids=range(3),
)
def test_workbooks(tmp_path, sheets):
    assert scanned(saved(tmp_path, workbook(**sheets))) == RECORDS


def test_the_cells_and_sheets_of_a_workbook(tmp_path):
    header = ["text", "title"]
    path = saved(tmp_path, workbook(train=[header, ["007", 2020]], test=[header, ["a_x000D_\nb"]]))
    with pytest.warns(tfpipe.DataWarning, match="sheets 'train', 'test' are all read"):
        assert scanned(path) == pairs(("007", "2020"), ("a\nb", ""))
    with pytest.raises(tfpipe.DataError, match=r"which of its sheets \('a', 'b'\)"):
        scanned(saved(tmp_path, workbook(a=[["x", "y"]], b=[["x", "y"]])))


def test_a_saved_dataset(tmp_path):
    import datasets

    dataset = datasets.Dataset.from_pandas(FRAME)
    datasets.DatasetDict(train=dataset, test=dataset).save_to_disk(
        tmp_path, num_shards={"train": 2, "test": 1}
    )
    datasets.load_from_disk(tmp_path / "train").map(lambda row: {"Text": "other"})  # It leaves a file there.
    assert list(tfpipe.read(tmp_path / "train")) == RECORDS
    with pytest.raises(tfpipe.DataError, match=r"(?s)splits test, train.*Choose one"):
        tfpipe.read(tmp_path)
    pyarrow.feather.write_feather(FRAME, tmp_path / "a")
    assert scanned(tmp_path / "a") == RECORDS


@pytest.mark.parametrize("orient", ["split", "records", "index", "columns", "values", "table"])
@pytest.mark.parametrize(("rows", "indent"), [(1, 0), (3, 2), (250, 0)])
@pytest.mark.parametrize("ids", [int, "n{}".format])
def test_each_orient_of_pandas(tmp_path, orient, rows, indent, ids):
    frame = pandas.DataFrame([ROWS[n % 3] for n in range(rows)], [ids(n) for n in range(rows)], FRAME.columns)
    path = saved(tmp_path, frame.to_json(orient=orient, indent=indent))
    assert scanned(path) == [RECORDS[n % 3] for n in range(rows)]
    if orient != "values":
        path = saved(tmp_path, frame.set_axis(["x", "y"], axis=1).to_json(orient=orient, indent=indent))
        assert scanned(path, source_field="x", target_field="y") == [RECORDS[n % 3] for n in range(rows)]


def test_json_by_id(tmp_path):
    path = saved(tmp_path, json.dumps({"title": RECORDS[0], "b": RECORDS[1]}))
    assert [record["id"] for record in scanned(path, keep=["id"])] == ["title", "b"]
    path = saved(tmp_path, json.dumps({"text": {"0": "a", "1": "b"}, "summary": {"1": "y", "0": "x"}}))
    assert scanned(path) == pairs("ax", "by")
    with pytest.raises(tfpipe.DataError, match="key 'a' twice"):
        scanned(saved(tmp_path, json.dumps({"a": RECORDS[0], "b": RECORDS[1]}).replace('"b"', '"a"')))


def test_squad(tmp_path):
    qas = [
        {"id": "q1", "question": "Who?", "answers": [{"text": "Ann", "answer_start": 8}]},
        {"id": "q2", "question": "Why?", "answers": [], "is_impossible": True},
    ]
    content = {
        "data": [{"title": "T", "paragraphs": [{"context": "Zoë met Ann.", "qas": qas}]}],
        "version": "2",
    }
    first, second = tfpipe.read(saved(tmp_path, json.dumps(content)), keep=["id", "title"])
    assert (first["question"], first["support"], first["id"], first["title"]) == (
        "Who?",
        ["Zoë met Ann."],
        "q1",
        "T",
    )
    assert (first["answers"], second["answers"]) == ([{"text": "Ann", "span": [8, 11], "doc_idx": 0}], [])


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_all_that_tensorflow_parses(tmp_path, compression):
    joined = example_bytes({"article": "old", "abstract": "x", "n": [1]}) + example_bytes({"article": "a b"})
    steps = {"article": ["c", "d"], "n": [2, 3]}
    sequence = tf.train.SequenceExample(
        context={"feature": {"abstract": feature("y")}},
        feature_lists={"feature_list": {name: {"feature": map(feature, steps[name])} for name in steps}},
    )
    assert (
        tf.io.parse_single_example(joined, {"article": tf.io.FixedLenFeature([], tf.string)})["article"]
        == "a b"
    )
    source = tfpipe.read(
        write_tfrecord(tmp_path / "a", [joined, sequence.SerializeToString()], compression), keep=["n"]
    )
    assert list(source) == [
        {"article": "a b", "abstract": "x", "n": [1]},
        {"article": "c d", "abstract": "y", "n": [2, 3]},
    ]
    assert source.gather(tf.constant([0, 1], tf.int64))["article"].numpy().tolist() == [b"a b", b"c d"]


@pytest.mark.parametrize("escape", ["ud83d", "udc4d", "udca9"])
def test_a_lone_surrogate_is_called_one(tmp_path, escape):
    with pytest.raises(tfpipe.DataError, match=rf"line 1: .*'text'.*lone surrogate.*{escape}"):
        scanned(saved(tmp_path, f'{{"text": "a \\{escape}", "summary": "b"}}\n'))


def test_one_damaged_byte_does_not_garble_the_other_letters(tmp_path):
    with pytest.warns(tfpipe.DataWarning, match="line 8: it is not valid UTF-8"):
        assert scanned(saved(tmp_path, CSV + b"caf\xe9,x\n"), on_error="skip") == RECORDS


def test_damaged_bytes_give_records_or_a_data_error(tmp_path):
    squad = {
        "data": [
            {
                "paragraphs": [
                    {
                        "context": "a b",
                        "qas": [{"question": "c", "answers": [{"text": "a", "answer_start": 0}]}],
                    }
                ]
            }
        ]
    }
    pyarrow.feather.write_feather(FRAME, tmp_path / "b", compression="uncompressed")
    sound = [
        *(pack(CSV) for pack in PACKERS.values()),
        *(FRAME.to_json(orient=orient).encode() for orient in ("split", "index", "columns", "table")),
        (tmp_path / "b").read_bytes(),
        workbook(a=[["article", "summary"], *ROWS]),
        write_tfrecord(tmp_path / "b", RECORDS, "ZLIB").read_bytes(),
        write_tfrecord(tmp_path / "b", RECORDS).read_bytes(),
        write_bin(tmp_path / "b", RECORDS).read_bytes(),
        write_jsonl(tmp_path / "b", [{"instruction": "a", "input": "b", "output": "c"}] * 2).read_bytes(),
    ]
    readers = [(content, lambda path: scanned(path, on_error="skip")) for content in sound]
    readers.append((json.dumps(squad).encode(), tfpipe.read))
    readers += [
        (content, tfpipe.Vocab.load) for content in (b'{"a": 0, "b": 1}', b"a 2\nb 1\n", b'["a", "b"]')
    ]
    chance, outcomes = random.Random(0), set()
    for number in range(1500):
        content, read = chance.choice(readers)
        damaged, at = bytearray(content), chance.randrange(len(content))
        damaged[at : at + chance.choice([0, 1, 1, 1, 9, 9999])] = chance.choice(
            [chance.randbytes(1), b"\xff", b"]", b"1"]
        )
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                outcomes.add(len(read(saved(tmp_path, bytes(damaged), str(number)))) > 0)
        except tfpipe.DataError:
            outcomes.add("error")
    assert outcomes == {True, "error"}


def zip_of(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_splits_in_a_zips_folders_are_not_mixed_in_silence(tmp_path):
    members = {f"d/{split}/data.csv": f"article,summary\n{split},b\n" for split in ("train", "test")}
    path = zip_of(tmp_path / "a.zip", members | {"d/train/README.md": "Hello"})
    for given in (path, path / "d"):
        with pytest.raises(tfpipe.DataError, match=r"(?s)mixes training files.*a.zip/d/train\*/\*'"):
            tfpipe.read(given)
    assert len(tfpipe.read(f"{path}/d/train*/*")) == 1
    assert [record["article"] for record in tfpipe.read(path / "d" / "train")] == ["train"]


def test_a_zip_of_saved_datasets_is_read_as_its_folder_is(tmp_path):
    import datasets

    split = datasets.Dataset.from_dict({"article": ["a"], "summary": ["b"]})
    datasets.DatasetDict(train=split, test=split).save_to_disk(folder := tmp_path / "saved")
    members = {str(file.relative_to(tmp_path)): file.read_bytes() for file in folder.rglob("*.*")}
    members["saved/train/cache-1.arrow"] = members["saved/train/data-00000-of-00001.arrow"]
    path = zip_of(tmp_path / "a.zip", members)
    with pytest.raises(tfpipe.DataError, match="holds the splits test, train"):
        tfpipe.read(path)
    assert len(tfpipe.read(path / "saved" / "train")) == 1


@pytest.mark.parametrize(
    "record",
    [
        {"instruction": "Add.", "input": "1 2", "output": "3"},
        {"instruction": "Add.", "context": "1 2", "response": "3"},
        {"id": "7", "messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]},
    ],
)
def test_instructions_and_conversations_are_the_same_in_any_format(tmp_path, record):
    import pyarrow.feather
    import pyarrow.parquet

    pyarrow.parquet.write_table(table := pyarrow.Table.from_pylist([record]), tmp_path / "a.parquet")
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow")
    if "instruction" in record:
        example = tf.train.Example()
        for name, text in record.items():
            example.features.feature[name].bytes_list.value.append(text.encode())
        with tf.io.TFRecordWriter(str(tmp_path / "a.tfrecord")) as writer:
            writer.write(example.SerializeToString())
    for path in tmp_path.iterdir():
        assert list(tfpipe.read(path)) == list(tfpipe.read([record])), path


def test_naming_only_the_target_keeps_the_instruction(tmp_path):
    (path := tmp_path / "a.csv").write_text("instruction,input,output\nAdd.,1 2,3\n")
    assert scanned(path, target_field="output") == scanned(path)
    assert scanned(path, source_field="input")[0]["article"] == "1 2"


def test_a_file_that_falls_back_on_its_titles_is_named(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("article,summary\na,b\n")
    (tmp_path / "b.csv").write_text("text,title\nc,d\n")
    log.addHandler(caplog.handler)
    tfpipe.read(tmp_path)
    log.removeHandler(caplog.handler)
    assert "b.csv: took 'title' as the abstract, though other files have 'summary'" in caplog.text


@pytest.mark.parametrize("header", ["Instruction,Input,Output", "instruction,input,completion"])
def test_alpacas_layout_under_other_names(tmp_path, header):
    record = tfpipe.read(saved(tmp_path, f"{header}\nTranslate,cat,chat\n", "a.csv"))[0]
    assert (record["article"], record["abstract"]) == ("Translate\n\ncat", "chat")


def test_metadata_does_not_replace_a_prompt_in_silence():
    with pytest.raises(tfpipe.DataError, match="whether 'source' or 'instruction' holds the article"):
        tfpipe.read([{"instruction": "2+2?", "output": "4", "source": "sums"}])
    messages = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]
    records = [{"messages": messages, "source": "sums", "subject": "maths"}]
    with pytest.raises(tfpipe.DataError, match="whether 'source' or 'messages'"):
        tfpipe.read(records)
    assert tfpipe.read(records, source_field="messages")[0]["abstract"] == "a"
    with pytest.raises(tfpipe.DataError, match="whether 'source' or the far longer 'page'"):
        tfpipe.read([{"source": "BBC", "page": "word " * 20, "summary": "a"}])


def test_a_wrappers_metadata_is_not_taken_for_the_only_record(tmp_path):
    wrapper = {"title": "My set", "source": "news", "data": [{"article": "a", "summary": "b"}] * 3}
    with pytest.raises(tfpipe.DataError, match="both an object and a list"):
        tfpipe.read(path := saved(tmp_path, json.dumps(wrapper)))
    assert len(tfpipe.read(path, source_field="article", target_field="summary")) == 3


def test_a_sheet_that_is_left_out_and_a_failed_formula_are_reported(tmp_path):
    rows = [["article", "summary"], ["a", "b"]]
    with pytest.warns(tfpipe.DataWarning, match="sheet 'two' is left out"):
        tfpipe.read(saved(tmp_path, workbook(one=rows, two=[["article", "sumary"], ["c", "d"]])))
    with pytest.raises(tfpipe.DataError, match="'summary' is null"):
        tfpipe.read(saved(tmp_path, workbook(one=[*rows, ["c", "#REF!"]]), "b"))


def test_joined_tables_may_order_and_spell_their_headers_differently(tmp_path):
    path = saved(tmp_path, "article,summary\na,b\nSummary,Article\nd,c\narticle,summary\ne,f\n", "a.csv")
    assert scanned(path) == pairs(("a", "b"), ("c", "d"), ("e", "f"))
