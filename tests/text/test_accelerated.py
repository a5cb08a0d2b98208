"""The oracle is `tokenizers` itself, on the published rules or on those that `transformers` builds."""

import json
import random
import re
import sys
import unicodedata
from collections import defaultdict

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import tfpipe
from tfpipe.text.encoders import accelerated, get_encoder

GPT2, BART, SMOL = "openai-community/gpt2", "facebook/bart-large-cnn", "HuggingFaceTB/SmolLM2-135M-Instruct"
T5, FLAN, XLMR = "google-t5/t5-small", "google/flan-t5-small", "FacebookAI/xlm-roberta-base"
BERT = "google-bert/bert-base-uncased"
PLAIN = [
    *"abet'sdmrvlST    \n\n\t\r.,-_=!?\"0123456789*#/",
    "'s",
    "'ll",
    " the",
    "----",
    "   ",
    "....",
    "000",
]
ODD = "\xa0\u200b\u200d\ufeff\u2028\x85\u3000\ufffd\u0301\ufe0f▁\x00\x05\x0b\x7f\u0600\u1100\u1161\xad¨’é中Ⓐⅻ"


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(accelerated, "_WORTHWHILE_CHARACTERS", 0)


@pytest.fixture(scope="module")
def made_up():
    """Short texts from every category of Unicode, runs of one character, and long texts."""
    draw, categories = random.Random(0), defaultdict(list)
    for character in map(chr, range(sys.maxunicode + 1)):
        categories[unicodedata.category(character)].append(character)
    del categories["Cs"]
    pools = [*[PLAIN] * 160, *[ODD] * 20, *categories.values()]
    texts = ["".join(map(draw.choice, draw.choices(pools, k=draw.randrange(14)))) for _ in range(10_000)]
    texts += [f"a {each * size} b" for each in "-=. a1\n" for size in (2, 3, 7, 13, 37, 101, 2390, 11_000)]
    return texts + [
        "".join(draw.choices(PLAIN, k=draw.randrange(20_000))).replace("\t'", "") for _ in range(8)
    ]


@pytest.fixture(scope="module")
def real(data):
    files = [*data.glob("aeslc/*.gz"), *data.glob("cnndm/*.bin"), data / "formats/highlights.parquet"]
    records = [record for file in sorted(files) for record in tfpipe.read(file)]
    for file in sorted(data.glob("scitldr/*.gz")):
        records += tfpipe.read(file, target_list="sentences")
    texts = [record[name] for record in records for name in ("article", "abstract")]
    for name in ("sft/lean_val.jsonl", "sft/samsum.jsonl", "formats/csl_chinese.tsv"):
        texts += (data / name).read_text().splitlines()
    return [re.sub(r"</?s>|<\|endoftext\|>", "", text) for text in texts]  # The oracle makes ids of these.


def own_ids(tokenizer, texts):
    return [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def assert_same(encoder, tokenizer, texts):
    wanted = own_ids(tokenizer, texts)
    for count, found in ((None, encoder(texts)), *((it, encoder.kept_ids(texts, it)) for it in (1, 40))):
        pairs = zip(texts, found, wanted, strict=True)
        assert [text[:80] for text, ids, own in pairs if ids.tolist() != own[:count]] == []


@pytest.mark.parametrize("name", [GPT2, BART, SMOL, T5, XLMR])
@pytest.mark.slow_after_first
def test_made_up_text_has_the_tokenizers_own_ids(pretrained, made_up, name):
    encoder = get_encoder(pretrained(name))
    assert_same(encoder, pretrained(name).backend_tokenizer, made_up)
    assert encoder._engine.agrees_on_vocabulary
    assert sum(bool(encoder._engine.parts(text)) for text in made_up) > 0.9 * len(made_up)


@pytest.mark.slow
@pytest.mark.parametrize("name", [SMOL, FLAN])
def test_published_rules_that_transformers_replaces(made_up, name):
    encoder = get_encoder(f"hf:{name}")
    assert_same(encoder, encoder._original.tokenizer, made_up)  # It has the scores as they were saved.
    assert encoder._engine.agrees_on_vocabulary


@pytest.mark.slow
@pytest.mark.parametrize("name", [GPT2, BART, SMOL, T5, XLMR])
def test_real_text_has_the_tokenizers_own_ids(pretrained, real, name):
    encoder = get_encoder(pretrained(name))
    assert_same(encoder, pretrained(name).backend_tokenizer, real)
    assert encoder._engine.agrees_on_vocabulary
    assert sum(len(text) for text in real if encoder._engine.parts(text)) > 0.9 * sum(map(len, real))


@pytest.mark.slow
def test_another_kind_stays_on_the_library(pretrained, made_up):
    encoder = get_encoder(pretrained(BERT))
    assert not isinstance(encoder._engine, accelerated.Accelerated)
    assert_same(encoder, pretrained(BERT).backend_tokenizer, made_up)


def trained(texts, **split):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(**{"add_prefix_space": False} | split)
    tokenizer.decoder = decoders.ByteLevel()
    options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet(), "special_tokens": ["</s>"]}
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=600, show_progress=False, **options))
    return tokenizer


@pytest.mark.parametrize("split", [{}, {"add_prefix_space": True}, {"use_regex": False}], ids=str)
def test_a_tokenizer_of_ones_own(made_up, split):
    tokenizer = trained(made_up[:2000], **split)
    assert_same(get_encoder(tokenizer), tokenizer, made_up[:3000])


def test_an_added_token_may_span_a_space(made_up):
    tokenizer = trained(made_up[:2000])
    tokenizer.add_tokens(["New York"])
    assert_same(get_encoder(tokenizer), tokenizer, ["New York and New York", "In New York"])
    assert get_encoder(tokenizer).kept_ids(["New York"], 1)[0].tolist() == [600]


def test_a_token_that_no_merge_makes_is_not_given(made_up):
    rules = json.loads(trained(made_up[:2000]).to_str())
    rules["model"]["vocab"]["zebra"] = 600
    encoder = get_encoder(tokenizer := Tokenizer.from_str(json.dumps(rules)))
    assert_same(encoder, tokenizer, ["zebra", "zebra, the zebra"])
    assert not encoder._engine.agrees_on_vocabulary


def test_special_tokens_stay_text_but_for_their_secret_names(made_up):
    encoder = get_encoder(trained(made_up[:2000]))
    spelt, named = encoder(["the </s> end", f"the {encoder.secret_names['</s>']} end"])
    assert encoder.eod_id not in spelt
    assert encoder.eod_id in named


def test_renewal_changes_no_id(made_up, monkeypatch, pretrained):
    monkeypatch.setattr(accelerated, "_RENEWED_CHARACTERS", 100)
    encoder = get_encoder(tokenizer := pretrained(T5).backend_tokenizer)
    engines = []
    for start in (0, 100):
        assert_same(encoder, tokenizer, made_up[start : start + 100])
        engines.append(encoder._engine._tokie)
    assert engines[0] is not engines[1]


def test_an_unproven_version_of_tokie_is_not_used(made_up, monkeypatch):
    monkeypatch.setattr(accelerated, "_PROVEN_VERSION", "0")
    monkeypatch.setitem(sys.modules, "tokie", None)
    tokenizer = trained(made_up[:2000])
    assert_same(get_encoder(tokenizer), tokenizer, made_up[:100])
