"""JSON documents, Parquet, stories, pairs of files, Python objects, and lists in fields."""

import csv
import gzip
import json
import random
import sys
import warnings

import pyarrow
import pyarrow.parquet
import pytest

import tfpipe
from tests.support import gzipped, pairs, scanned, write_jsonl, write_tfrecord
from tfpipe.files import columnar, file, json_cursor, lines

RECORDS = pairs(*((f'Zoë said "{n}", ]}} twice \\', f"{n:03}") for n in range(5)))
ARRAY = json.dumps(RECORDS, indent=1)


def write_parquet(path, columns, **options):
    pyarrow.parquet.write_table(pyarrow.table(columns), path, **options)
    return path


@pytest.mark.parametrize(
    ("path", "count"),
    [
        ("formats/stories", 10),
        ("formats/cnn_dailymail_sample.csv", 50),
        ("formats/xsum_sample.json", 10),
        ("formats/highlights.parquet", 1840),
        ("formats/csl_chinese.tsv", 1000),
        ("formats/pegasus.tfrecord", 5),
        ("formats/no_abstracts.bin", 81),
        ("formats/vietnamese.bin", 1),
        ("aeslc/train*", 14_436),
        ("aeslc/dev*", 1960),
        ("aeslc/test*", 1906),
        ("scitldr/train*", 1992),
        ("scitldr/dev*", 619),
        ("scitldr/test*", 618),
    ],
)
@pytest.mark.filterwarnings("ignore:.*If that is wrong")
def test_real_counts(data, path, count):
    assert len(tfpipe.read(data / path)) == count


@pytest.mark.filterwarnings("ignore:.*If that is wrong")
def test_real_texts_are_those_that_other_readers_give(data):
    with (data / "formats/cnn_dailymail_sample.csv").open(encoding="utf-8") as text:
        assert scanned(text.name) == pairs(*(row[:2] for row in list(csv.reader(text))[1:]))
    path = data / "formats/csl_chinese.tsv"
    assert scanned(path) == pairs(
        *(line.split("\t")[1:] for line in path.read_text("utf-8").split("\n") if line)
    )
    rows = pyarrow.parquet.read_table(path := data / "formats/highlights.parquet").to_pylist()
    assert scanned(path) == pairs(*((row["Abstract"], row["Highlights"]) for row in rows))
    rows = map(json.loads, gzip.decompress((path := data / "scitldr/dev.jsonl.gz").read_bytes()).splitlines())
    for record, row in zip(tfpipe.read(path), rows, strict=True):
        assert record["article"] == " ".join(row["source"])
        assert [record["abstract"], *record.get("alternatives", [])] == row["target"]


@pytest.mark.parametrize(
    "text",
    [
        ARRAY,
        json.dumps(RECORDS),
        json.dumps({"version": [1], "data": RECORDS, "more": 2}),
        json.dumps({"anything": RECORDS}, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps([list(record.values()) for record in RECORDS]),
        json.dumps([["Summary", "text"], *(list(record.values())[::-1] for record in RECORDS)]),
        json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]}),
        json.dumps({key: dict(enumerate(record[key] for record in RECORDS)) for key in RECORDS[0]}, indent=1),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("chunk_bytes", [3, 2**16])
def test_json_documents(tmp_path, monkeypatch, text, chunk_bytes):
    (tmp_path / "a").write_text(text, "utf-16")
    monkeypatch.setattr(file, "_CHUNK_BYTES", chunk_bytes)
    options = {"format": "json"} if chunk_bytes == 3 else {}
    assert scanned(tmp_path / "a", **options) == scanned(gzipped(tmp_path / "a"), **options) == RECORDS


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"002"', '"002" oops', "not valid JSON"),
        ('"002"', "null", "is null"),
        ('"002"', "[" * 100_000, "nested too deeply"),
        ('"002"', '"\\udc00"', "not valid UTF-8"),
    ],
    ids=range(4),
)
def test_a_bad_element_costs_one_record(tmp_path, old, new, cause):
    (tmp_path / "a").write_text(ARRAY.replace(old, new))
    with pytest.raises(tfpipe.DataError, match=f"record 3: .*{cause}"):
        scanned(tmp_path / "a")
    with pytest.warns(tfpipe.DataWarning, match="Skipped 1 "):
        assert scanned(tmp_path / "a", on_error="skip") == RECORDS[:2] + RECORDS[3:]


@pytest.mark.parametrize(("cut", "kept"), [(1, 5), (20, 4)])
def test_a_cut_array(tmp_path, cut, kept):
    (tmp_path / "a").write_text(ARRAY[:-cut])
    with pytest.warns(tfpipe.DataWarning, match=f"record {kept + 1}"):
        assert scanned(tmp_path / "a", on_error="skip") == RECORDS[:kept]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_of_objects_in_a_long_record_is_not_the_records(tmp_path, indent):
    (record,) = pairs(("x" * 150_000, "y"))
    (tmp_path / "a").write_text((json.dumps({"authors": [{"name": "z"}]} | record, indent=indent) + "\n") * 2)
    assert scanned(tmp_path / "a") == [record] * 2


@pytest.mark.parametrize("start", [b"", b"["])
def test_json_with_one_cut_letter_is_not_taken_for_windows_1252(tmp_path, start):
    (tmp_path / "a").write_bytes(start + b'{"article": "caf\xc3 vu", "abstract": "b"}' + b"]" * len(start))
    with pytest.raises(tfpipe.DataError, match="not valid UTF-8"):
        scanned(tmp_path / "a")


def test_json_in_windows_1252(tmp_path):
    (tmp_path / "a").write_bytes(write_jsonl(tmp_path / "a", RECORDS).read_text("utf-8").encode("cp1252"))
    with pytest.warns(tfpipe.DataWarning, match="Windows-1252"):
        assert scanned(tmp_path / "a") == RECORDS


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("article,abstract\na,b\n", ",y\na,b\n"),
        ('{"article":"a","abstract":"b"}\n' * 2 + '{"article": "', '"}'),
    ],
)
def test_a_line_over_the_limit(tmp_path, monkeypatch, start, end):
    monkeypatch.setattr(lines, "MAX_RECORD_BYTES", 100_000)
    (tmp_path / "a").write_text(start + "x" * 300_000 + end)
    with pytest.warns(tfpipe.DataWarning, match="line 3: it is longer than the limit"):
        assert scanned(gzipped(tmp_path / "a"), on_error="skip") == pairs(("a", "b")) * 2


def test_an_element_over_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(json_cursor, "MAX_RECORD_BYTES", 100_000)
    (tmp_path / "a").write_text(ARRAY.replace("002", "x" * 500_000))
    with pytest.warns(tfpipe.DataWarning, match="record 3: it is longer than the limit"):
        assert scanned(tmp_path / "a", on_error="skip") == RECORDS[:2] + RECORDS[3:]


@pytest.mark.parametrize("write", [write_jsonl, write_tfrecord])
def test_lists(tmp_path, write):
    path = write(tmp_path / "a.jsonl", [{"src": ["A.", "B."], "summary": ["a", "b"], "targets": ["c", "d"]}])
    with pytest.warns(tfpipe.DataWarning, match="taken as sentences"):
        assert list(tfpipe.read(path, target_field="summary")) == pairs(("A. B.", "a\nb"))
    with pytest.warns(tfpipe.DataWarning, match="taken as alternative references"):
        source = tfpipe.read(path, target_field="targets")
    assert list(source) == [{"article": "A. B.", "abstract": "c", "alternatives": ["d"]}]
    assert list(tfpipe.read(tfpipe.write(source, tmp_path / "copy"))) == list(source)
    assert list(tfpipe.read(path, target_field="targets", target_list="sentences")) == pairs(
        ("A. B.", "c\nd")
    )


def test_parquet(tmp_path, monkeypatch):
    columns = {"id": [1.5] * 3, "Document": [b"a", b"\xff", b"c"], "summary": [["NA"], ["x"], None]}
    path = write_parquet(tmp_path / "a", columns)
    with pytest.warns(tfpipe.DataWarning, match=r"(?s)record 2: it is not valid UTF-8.*record 3: .* is null"):
        assert scanned(path, on_error="skip") == pairs(("a", "NA"))
    with pytest.raises(tfpipe.DataError, match="no field 'x', only 'id', 'Document', 'summary'"):
        scanned(path, source_field="x")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(tfpipe.DataError, match="cut short"):
        scanned(path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(tfpipe.ConfigError, match=r"pip install '.\[parquet\]'"):
        scanned(path)


def test_damage_in_parquet_costs_its_row_group(tmp_path):
    columns = {"article": ["first", "second", "third"], "abstract": list("abc")}
    options = {"compression": None, "write_statistics": False, "write_page_checksum": True}
    path = write_parquet(tmp_path / "a", columns, row_group_size=1, **options)
    path.write_bytes(path.read_bytes().replace(b"second", b"sekond"))
    with pytest.warns(tfpipe.DataWarning, match="record 2: it is damaged"):
        assert scanned(path, on_error="skip") == pairs(("first", "a"), ("third", "c"))


@pytest.mark.parametrize(("rows", "cause"), [(1, "longer than the limit"), (50, "up to record 50, unpacks")])
def test_parquet_refuses_a_huge_cell_without_unpacking_it(tmp_path, monkeypatch, rows, cause):
    for name in ("MAX_RECORD_BYTES", "MAX_HELD_BYTES"):
        monkeypatch.setattr(columnar, name, 2**20)
    texts = ["a " * 2**22, *["short"] * rows]
    columns = {"article": texts, "abstract": ["b"] * len(texts), "unused": texts[::-1]}
    path = write_parquet(tmp_path / "a", columns, row_group_size=rows, compression="zstd")
    with pytest.warns(tfpipe.DataWarning, match=f"record 1: .*{cause}"):
        assert scanned(path, on_error="skip") == pairs(("short", "b"))


def test_a_folder_of_stories_shares_one_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("TFPIPE_CACHE", str(tmp_path / ".cache"))
    (tmp_path / "a.story").write_bytes(
        b"One, two.\r\n\r\nThree\r\n\r\n@highlight\r\n\r\nA\r\n\r\n@highlight\r\n\r\nB"
    )
    (tmp_path / "b").write_bytes(gzip.compress(b"Four\n\n@highlight\n\nC\n"))
    (tmp_path / "c.story").write_text("No highlights")
    assert list(tfpipe.read(tmp_path)) == pairs(
        ("One, two.\nThree", "A\nB"), ("Four", "C"), ("No highlights", "")
    )
    assert len(list(tmp_path.glob(".cache/*.data"))) == 1


@pytest.mark.parametrize(
    ("sources", "targets", "options"),
    [
        ("train.source", "train.target", {}),
        ("src-val.txt", "tgt-val.txt", {}),
        ("train.article.txt.gz", "train.title.txt.gz", {}),
        ("test.txt.src", "test.txt.tgt.tagged", {}),
        ("news.long", "news.short", {"source_field": "long", "target_field": "short"}),
        ("z.txt", "other.txt", {"source_field": "z.txt", "target_field": "other.txt"}),
    ],
)
def test_aligned_files(tmp_path, sources, targets, options):
    (tmp_path / sources).write_bytes('{"a", b\rc\u2028d\n\ne, f\n\ng\n\n'.encode())
    (tmp_path / targets).write_bytes("x\r\ny\r\nz\r\n\r\nw".encode("utf-16"))
    expected = pairs(('{"a", b\rc\u2028d', "x"), ("", "y"), ("e, f", "z"), ("g", "w"))
    assert list(tfpipe.read(tmp_path, **options)) == scanned(tmp_path / sources, **options) == expected


def test_faults_in_aligned_files(tmp_path):
    (tmp_path / "a.src").write_text("a\nb\n")
    (tmp_path / "a.tgt").write_bytes(b"x\n\xff\n")
    with pytest.raises(tfpipe.DataError, match=r"a\.tgt, line 2: it is not valid"):
        tfpipe.read(tmp_path)
    (tmp_path / "a.tgt").write_text("x\n")
    with pytest.raises(tfpipe.DataError, match=r"has 2 lines, but .*a\.tgt has 1"):
        tfpipe.read(tmp_path, on_error="skip")


def test_python_objects():
    import datasets

    columns = {"document": [r["article"] for r in RECORDS], "summary": [r["abstract"] for r in RECORDS]}
    dataset = datasets.Dataset.from_dict(columns)
    tuples = [tuple(record.values()) for record in RECORDS]
    for given in (
        RECORDS,
        iter(RECORDS),
        tuples,
        columns,
        dataset,
        dataset.to_iterable_dataset(),
        dataset.to_pandas(),
    ):
        assert list(tfpipe.read(given)) == RECORDS
    with pytest.raises(tfpipe.ConfigError, match=r"dataset\['train'\]"):
        tfpipe.read(datasets.DatasetDict(train=dataset))
    with pytest.raises(tfpipe.DataError, match="the list, record 6: its field 'abstract' is null"):
        tfpipe.read([*tuples, ("a", float("nan"))])


def test_random_damage_gives_records_or_a_data_error(tmp_path):
    parquet = write_parquet(tmp_path / "a", {"article": ["a", "b"], "abstract": ["c", "d"]}).read_bytes()
    sound = [
        ARRAY.encode(),
        json.dumps({"data": RECORDS}).encode(),
        ARRAY.encode("utf-16"),
        b"a\n@highlight\nb",
        parquet,
    ]
    chance, outcomes = random.Random(0), set()
    for _ in range(1500):
        damaged = bytearray(chance.choice(sound))
        if chance.random() < 0.2:
            damaged = bytearray(gzip.compress(damaged, mtime=0))
        at = chance.randrange(len(damaged))
        damaged[at : at + chance.choice([0, 1, 1, 9, 999])] = chance.choice(
            [chance.randbytes(1), *[b"{", b'"', b"]"]]
        )
        (tmp_path / "a").write_bytes(damaged)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                outcomes.add(bool(scanned(tmp_path / "a", on_error="skip")))
        except tfpipe.DataError:
            outcomes.add("error")
    assert outcomes == {True, "error"}
