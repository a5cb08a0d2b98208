import pytest
import tensorflow as tf

import tfpipe
from tests.support import make_vocab
from tfpipe.summarize.decoding.prose import Prose

FILLERS = [f"w{n}" for n in range(100)]


def written(vocab, *pairs):
    """Each pair is an article, and the tokens of its summary."""
    articles, summaries = zip(*pairs, strict=True)
    texts = Prose(vocab, 60).write(tf.strings.split(list(summaries)), tf.constant(articles))
    return [text.decode() for text in texts.numpy()]


@pytest.fixture(scope="module")
def classic(data):
    return tfpipe.Vocab.load(data / "cnndm" / "vocab", max_size=50_000)


def test_case_and_spaces_come_from_the_article_or_from_rules(tmp_path):
    cases = [
        ("Then McZoë won, at last.", "mczoë won , again !", "McZoë won, again!"),
        ("The U.S. e-mail costs $3.5.", "see the u . s . e - mail ( $ 3.5 )", "See the U.S. e-mail ($3.5)"),
        ("Apple sells an apple pie.", "apple sells apple pie", "Apple sells apple pie"),
        ("plain words", 'he said " it \' s so " - twice', 'he said "it\'s so" - twice'),
        ("open a .csv file", "a . csv file", "a .csv file"),
        ("tokenised , as it is .", "tokenised , it is .", "tokenised, it is."),
        ("Москва и Hà Nội", "москва , hà nội", "Москва, Hà Nội"),
        ("采用MRP参数。", "新 的 mrp 参 数 ， 好", "新的 MRP参数，好"),
        ("anything", "", ""),
        ("#Person2#: It ' s me.", "# person2 # ' s job", "#Person2#'s job"),
        (
            "#Person1#: Hi.\n#Person2#: Ann's in.",
            "# person1 # asks # person2 # ' s age",
            "#Person1# asks #Person2#'s age",
        ),
        ("the players ' s", "the players ' s", "the players ' s"),
    ]
    vocab = make_vocab(tmp_path, ["the", *FILLERS], tokenizer="words")
    assert written(vocab, *(case[:2] for case in cases)) == [case[2] for case in cases]


@pytest.mark.parametrize(
    ("raw", "tokenised"),
    [
        ("(CNN) -- Mr. O'Neil's 3.5% won't do.", "-lrb- cnn -rrb- -- mr. o'neil 's 3.5 % wo n't do ."),
        ('She said, "It\u2019s $1,000!" and left…', "she said , `` it 's $ 1,000 ! '' and left ..."),
        ("The U.S. met J. Götze at 9:30; 'a win'.", "the u.s. met j. götze at 9:30 ; ` a win ' ."),
        ("No. The players' well-known £5 [sic].", "no . the players ' well-known # 5 -lsb- sic -rsb- ."),
    ],
)
def test_raw_text_is_tokenised_like_the_classic_corpus(classic, raw, tokenised):
    assert Prose(classic, 400).conform(tf.constant([raw])).numpy()[0].decode() == tokenised


def test_the_classic_corpus_itself_is_left_alone(data, classic):
    articles = [record["article"] for record in tfpipe.read(data / "cnndm" / "test_011.bin")]
    conformed = Prose(classic, 400).conform(tf.constant(articles)).numpy()
    assert [text.split() for text in conformed] == [article.encode().split() for article in articles]


def test_a_classic_models_summary_is_readable(classic):
    article = 'On Monday, NASA (USA) paid £5. "We can\'t," Zoë said.'
    tokens = "nasa -lrb- usa -rrb- paid # 5 . `` we ca n't , '' said zoë 's boss ."
    assert written(classic, (article, tokens)) == ["NASA (USA) paid £5. \"We can't,\" said Zoë's boss."]


def test_other_tokenised_corpora_keep_their_own_conventions(tmp_path):
    cased = Prose(make_vocab(tmp_path, ["Nam", "(", ",", "thanh_niên"]), 9)
    assert cased.conform(tf.constant(['Nam thanh_niên ("A"), ok'])).numpy()[0].decode() == (
        'Nam thanh_niên ( " A " ) , ok'
    )
    symbols = make_vocab(tmp_path, ["f(x)"])
    assert Prose(symbols, 9).conform(tf.constant(["F(x), y"])).numpy() == [b"F(x), y"]
