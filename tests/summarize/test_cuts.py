"""How long an article may be, and that a cut is always told."""

import json
import re
from html import unescape
from pathlib import Path

import pytest

import tfpipe
from tfpipe.summarize.presets import even_sample, measure_lengths, summary_preset
from tfpipe.summarize.spans import spans_of

RUN = Path(__file__).parents[1] / "stored" / "v3" / "run"
LIMIT = json.loads((RUN / "run.json").read_text())["task"]["max_enc_steps"]
SHORT = "Xq beat Yy in the final."


@pytest.mark.parametrize(("place", "length"), [(5, 100), (175, 180), (290, 300)])
@pytest.mark.slow_after_first
def test_the_small_preset_reads_as_far_as_the_copied_words_lie(place, length):
    source = tfpipe.read([("a " * place + f"x{n} " + "a " * (299 - place), f"x{n}") for n in range(20)])
    task = tfpipe.Summarize(tfpipe.Vocab({"a": 1}, "whitespace", "default"))
    assert summary_preset("small", measure_lengths(even_sample(source), task))["max_enc_steps"] == length


def test_the_predictor_marks_exactly_the_articles_that_it_cuts(monkeypatch):
    told = []
    monkeypatch.setattr(tfpipe.core.progress.log, "warning", told.append)
    predictor, articles = tfpipe.Predictor.load(RUN), ["a " * LIMIT, "a " * LIMIT + "!", "", "b" * 1_000_001]
    assert [it["truncated"] for it in predictor.records(articles)] == [False, True, False, True]
    assert not told
    predictor(articles)
    assert [message[:16] for message in told] == ["Article 1 is cut"]


def test_whole_files_keep_their_order_and_the_cut_ones_are_named(cli, tmp_path):
    files = {"z.txt": "Xq beat Yy\r\n\r\nin the final.\r\n", "empty.txt": "", "a.csv": "a,b\n" * LIMIT}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    output = cli("summarize", RUN, *(tmp_path / name for name in files), "--whole-file", "--keep", "file")
    lines = [json.loads(line) for line in output.out.splitlines()]
    assert [(Path(it["file"]).name, it["truncated"]) for it in lines] == [(it, it == "a.csv") for it in files]
    assert [it["summary"] for it in lines[:2]] == ["Xq won the final.", ""]
    assert re.search(r"cut 1 of 3 articles: \S+a.csv", output.err)


@pytest.mark.slow
def test_the_page_has_the_users_own_text_and_shows_the_cut(cli, tmp_path):
    text = "#Person1#: Xq  BEAT <Yy>,\n\n\tin the Zoe\u0308 final." + " More" * LIMIT
    output = cli("summarize", RUN, "--whole-file", "--html", tmp_path / "a.html", stdin=text.encode())
    shown = re.search(r'(?s)<p class="article"[^>]*>(.*?)</p>', (tmp_path / "a.html").read_text())[1]
    assert unescape(re.sub("<b .*</b>|<.*?>", "", shown)) == text
    assert (shown.count("<span>"), shown.count("is cut here"), len(output.out.splitlines())) == (LIMIT, 1, 1)
    assert "article 1" in output.err


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [
        ("Zoë's  İyi\nSTRAßE", "zoë ' s i̇yi straße", "Zoë|'|s|İyi|STRAßE"),
        ("(CNN) He won’t pay £5", "-lrb- cnn -rrb- he wo n't pay # 5", "(|CNN|)|He|wo|n’t|pay|£|5"),
        ("Cafe\u0301s ☃☃ go", "cafe ##s [UNK] go", "Cafe\u0301|s|☃☃|go"),
        ("a ﬁne day, unread", "▁a ▁ fine ▁day", "a||ﬁne|day"),
        ("", "", ""),
    ],
)
def test_the_tokens_of_any_tokenizer_are_found_in_the_text(text, tokens, expected):
    assert "|".join(text[start:end] for start, end in spans_of(tokens.split(), text)) == expected
