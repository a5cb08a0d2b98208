"""CSV and TSV as people save them."""

import csv
import gzip
import io
import random
import warnings

import pytest

import tfpipe
from tests.support import pairs, scanned

ROWS = [
    ['Café “Zoë” said "hi", twice; and left.', "Zoë left"],
    ["Two\nlines and\n\na blank one, of some length", "NA"],
    ['"Quoted" start and a\ttab', "007"],
    ["null", "1.50"],
]
HEADER = ["article", "highlights"]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


CLEAN = table([HEADER, *ROWS])
SAVED = {
    "clean": CLEAN.encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": table([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "UTF-32": CLEAN.encode("utf-32"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CRCRLF": table([HEADER, *ROWS], lineterminator="\r\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "no final line end": CLEAN.rstrip().encode(),
    "semicolons": table([HEADER, *ROWS], delimiter=";").encode(),
    "pipes": table([HEADER, *ROWS], delimiter="|").encode(),
    "all quoted": table([HEADER, *ROWS], delimiter="\t", quoting=csv.QUOTE_ALL).encode(),
    "sep line": ("sep=~\n" + table([HEADER, *ROWS], delimiter="~")).encode(),
    "title rows": ('Summary,\nReport,2024,x\n\nExported today, by us, in full\n"A title"\n' + CLEAN).encode(),
    "header case and spaces": CLEAN.replace("article,highlights", "ARTICLE ,Highlights ").encode(),
    "blank rows": table([HEADER, [], ROWS[0], ["", ""], ["  "], *ROWS[1:], [], ["", ""]]).encode(),
    "index column": table([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]).encode(),
    "index column of R": table([HEADER, *([n, *row] for n, row in enumerate(ROWS))]).encode(),
    "trailing separator": table([[*row, ""] for row in [HEADER, *ROWS]]).encode(),
    "other order": table([row[::-1] for row in [HEADER, *ROWS]]).encode(),
    "joined files": table([HEADER, *ROWS[:2]]).encode() + table([HEADER, *ROWS[2:]]).encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", ["a.csv", "misleading.bin"])
@pytest.mark.parametrize("form", SAVED)
def test_saved_forms(tmp_path, form, name):
    (tmp_path / name).write_bytes(SAVED[form])
    assert scanned(tmp_path / name) == pairs(*ROWS)


@pytest.mark.parametrize(
    ("content", "guess"),
    [
        (CLEAN.encode("cp1252"), "read as Windows-1252"),
        (CLEAN.encode("utf-16-be"), "read as UTF-16-BE"),
        (table(ROWS).encode(), "column 1 as the article and column 2 as the abstract"),
        (table([[n, "x", b, a] for n, (a, b) in enumerate(ROWS)]).encode(), "column 4 as the article"),
        (b"Exported,today\n" + CLEAN.encode(), "header is line 2"),
    ],
    ids=range(5),
)
def test_a_guess_is_announced_also_from_the_cache(tmp_path, content, guess):
    (tmp_path / "a.csv").write_bytes(content)
    for _ in range(2):
        with pytest.warns(tfpipe.DataWarning, match=guess) as caught:
            source = tfpipe.read(tmp_path / "a.csv")
        assert (len(caught), list(source)) == (1, pairs(*ROWS))


def test_a_doubtful_field_is_pointed_out(tmp_path):
    (tmp_path / "a").write_text(f"source,words,title\nCNN,{'long ' * 50},x\n")
    with pytest.raises(tfpipe.DataError, match="whether 'source' or the far longer 'words'"):
        scanned(tmp_path / "a")
    (tmp_path / "a").write_text(f"text,words,title\nHello,{'long ' * 50},x\n")
    with pytest.warns(tfpipe.DataWarning, match="'words' is far longer"):
        assert scanned(tmp_path / "a")[0]["article"] == "Hello"


def test_choices_leave_nothing_to_guess(tmp_path):
    (tmp_path / "a").write_bytes("Мир,x,Привет всем\nДом,y,Дом стоит\n".encode("cp1251"))
    records = scanned(tmp_path / "a", encoding="cp1251", source_field=3, target_field="1", format="csv")
    assert records == pairs(("Привет всем", "Мир"), ("Дом стоит", "Дом"))


@pytest.mark.parametrize("header", ["", "id,article,summary,stars\n"])
def test_column_numbers_are_not_taken_for_names(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}1,one,a,3\n2,two,b,5\n")
    assert scanned(tmp_path / "a.csv", source_field=2, target_field=3) == pairs(("one", "a"), ("two", "b"))


def test_windows_1252_that_shows_late(tmp_path):
    rows = [["plain " * 50, "x"]] * 600 + [["café", "y"]]
    (tmp_path / "a").write_bytes(table([HEADER, *rows]).encode("cp1252"))
    with pytest.warns(tfpipe.DataWarning, match="Windows-1252"):
        assert scanned(tmp_path / "a") == pairs(*rows)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('a 5" disk,b', ['a 5" disk', "b"]),
        ('"Hi" she said,"b"', ['"Hi" she said', "b"]),
        ('"never closed,b', ['"never closed', "b"]),
        ('"He said "hi", and left",b', ['He said "hi", and left', "b"]),
        ('"He said \\"hi\\" twice",b', ['He said "hi" twice', "b"]),
        ('a, "b, c"', ["a", "b, c"]),
    ],
)
def test_bare_quotes(tmp_path, line, expected):
    (tmp_path / "a").write_text(f'article,summary\n{line}\nnext,"row, quoted"\n')
    assert scanned(tmp_path / "a") == pairs(expected, ["next", "row, quoted"])


def test_tabs_without_quoting_keep_every_quote(tmp_path):
    rows = [['"Open', "a"], ['closed"', '"whole"'], ['a "b" c', '""']]
    (tmp_path / "a").write_text("".join("\t".join(row) + "\n" for row in [HEADER, *rows]))
    assert scanned(tmp_path / "a") == pairs(*rows)
    (tmp_path / "a").write_text('article\tsummary\n"Open\ta\nclosed"\tb\n')
    with pytest.warns(tfpipe.DataWarning, match="could be one row"):
        assert scanned(tmp_path / "a") == pairs(['"Open', "a"], ['closed"', "b"])


@pytest.mark.slow
def test_fields_of_several_megabytes(tmp_path):
    rows = [['a "word",\n' * 400_000, "b"], ["c " * 2_000_000, "d"]]
    (tmp_path / "a").write_text(table([HEADER, *rows]))
    assert list(tfpipe.read(tmp_path / "a")) == pairs(*rows)


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (b'article,summary\n"a\nb",c\nd,e,f\ng,h\n', 4, "3 fields, not 2"),
        (b'article,summary\n"a\nb",c\nd\ng,h\n', 4, "1 field, not 2"),
        (b'article,summary\n"a\nb",c\n\xff,e\ng,h\n', 4, "not valid UTF-8"),
        (b'article,summary,x\n"a\nb",c,\xc3\xa9\ncaf\xe9,e,\ng,h,\n', 4, "not valid UTF-8"),
        (b'article,summary\n"a\nb",c\ng,h\nd,"cut, in\nthe mid', 5, "ends inside"),
        (b'article,summary\n"a\nb",c\ng,h\nd,"cut at a\nline, end\n', 5, "ends inside"),
        (b'article,summary,url\n"a\nb",c,\nd, e,f,\ng,h,i\n', 4, "4 fields, not 3"),
        (gzip.compress(b'article,summary\n"a\nb",c\ng,h\n')[:-8], 5, "cut short"),
    ],
    ids=range(8),
)
def test_a_bad_row(tmp_path, content, line, cause):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(tfpipe.DataError, match=f"line {line}: .*{cause}"):
        scanned(tmp_path / "a")
    with pytest.warns(tfpipe.DataWarning, match="Skipped 1 "):
        assert scanned(tmp_path / "a", on_error="skip") == pairs(("a\nb", "c"), ("g", "h"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Nachricht;Betreff\n" + "Ein langer Text, der viel mehr sagt als sein Name;kurz\n" * 3,
            "'Nachricht'",
        ),
        ("text,text,summary\na,b,c\n", r"'text \(column 1\)'.*\nPass --source-field NAME"),
        ("one a,two b,three c\nfour d,five e,six f\n", "columns are unclear.*\n.*--source-field NUMBER"),
        ("a b,c d;e f\ng h,i j;k l\n", "either ',' or ';'"),
        ("Just prose, with commas.\nOr without.\nOr, with, many.\n", "no regular columns"),
        ("article,summary\n", "no records"),
    ],
    ids=range(6),
)
def test_ambiguity_is_named(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(tfpipe.DataError, match=message):
        scanned(tmp_path / "a.csv")


def test_another_code_page_is_not_taken_for_western(tmp_path):
    (tmp_path / "a").write_bytes("article,summary\nПривет всем,Мир\n".encode("cp1251"))
    with pytest.raises(tfpipe.DataError, match=r"(?s)not valid UTF-8.*--encoding"):
        scanned(tmp_path / "a")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_whatever_the_csv_module_writes_comes_back(tmp_path, delimiter):
    chance = random.Random(0)
    for _ in range(150):
        cells = ("x" + "".join(chance.choices('ab "\n,;\t\\é', k=chance.randrange(9))) for _ in range(16))
        rows = [["two\nlines", "first"], *zip(cells, cells, strict=True)]
        (tmp_path / "a").write_text(table([HEADER, *rows], delimiter=delimiter), "utf-8")
        assert scanned(tmp_path / "a") == pairs(*rows)


def test_random_text_gives_records_or_a_data_error(tmp_path):
    chance, outcomes = random.Random(0), set()
    parts = [*'",;\t\n\r a1\\', "article", "summary", "sep=", '""', "\xe9", "\0", "\xff"]
    for _ in range(1500):
        text = chance.choice(["", "article,summary\n"]) + "".join(
            chance.choices(parts, k=chance.randrange(25))
        )
        path = tmp_path / chance.choice(["a.csv", "a.tsv", "a"])
        path.write_bytes(text.encode("latin-1"))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                outcomes.add(bool(scanned(path, on_error="skip")))
        except tfpipe.DataError:
            outcomes.add("error")
    assert outcomes == {True, "error"}
