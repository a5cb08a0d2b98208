"""The rules of a `tokenizer.json` as graph code, for the kinds that tensorflow-text can follow."""

import base64
from collections.abc import Callable, Collection
from typing import Any

import tensorflow as tf

from tfpipe.core.errors import ConfigError, import_extra
from tfpipe.text.tokenizers.tokenizer import join_chunks, split_at_spaces, text_library

GraphTokenizer = Callable[[tf.Tensor], tf.RaggedTensor]  # [n] → [n, (ids)] int32
Rules = dict[str, Any]

# SentencePiece adds scores in float32, and `tokenizers` in float64. On this grid the sums are exact in both,
# so they break a tie between two splits of "......" alike. A bonus for each character is the same for
# every split, and keeps the sums small.
_SCORE_STEPS = 2**16
_WHITESPACE = r"[\t-\r\x{85}\pZ]"
_PUNCTUATION = r"\pP!-/:-@\[-`{-~"
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x{9f}\p{Cf}\p{Co}\x{fffd}]"
_CHINESE = (
    r"\x{4e00}-\x{9fff}\x{3400}-\x{4dbf}\x{20000}-\x{2a6df}\x{2a700}-\x{2b81f}\x{2b920}-\x{2ceaf}"
    r"\x{f900}-\x{faff}\x{2f800}-\x{2fa1f}"
)


def graph_tokenizer(rules: Rules, specials: Collection[str]) -> GraphTokenizer:
    """No text gives the id of one of the `specials`. Other kinds of rules are a `ConfigError`."""
    model = rules["model"]
    steps = _kinds(rules["normalizer"]), _kinds(rules["pre_tokenizer"])
    if all(token["content"] in specials for token in rules["added_tokens"]):
        if steps == (["BertNormalizer"], ["BertPreTokenizer"]) and "max_input_chars_per_word" in model:
            return _word_piece(model, rules["normalizer"])
        if steps == (["Precompiled"], ["WhitespaceSplit", "Metaspace"]) and isinstance(model["vocab"], list):
            return _unigram(model, rules["normalizer"], specials)
    raise ConfigError("This tokenizer has no graph code that gives the same ids.")


def _kinds(step: Rules | None) -> list[str]:
    inner = step and step.get("normalizers", step.get("pretokenizers"))
    return [each["type"] for each in inner or [step] if each]


def _word_piece(model: Rules, options: Rules) -> GraphTokenizer:
    text, pieces = text_library("wordpiece"), sorted(model["vocab"], key=model["vocab"].get)
    longest, unknown = model["max_input_chars_per_word"], model["vocab"][model["unk_token"]]
    splitter = text.FastWordpieceTokenizer(
        pieces, model["continuing_subword_prefix"], 4 * longest, tf.int32, model["unk_token"], True
    )
    alone = _PUNCTUATION + _CHINESE * options["handle_chinese_chars"]
    strips_accents = options["lowercase"] if options["strip_accents"] is None else options["strip_accents"]

    def tokenize(texts: tf.Tensor) -> tf.RaggedTensor:
        if options["clean_text"]:
            texts = tf.strings.regex_replace(texts, _CONTROL, "")
        if strips_accents:
            texts = tf.strings.regex_replace(text.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
        if options["lowercase"]:  # The library lowers each letter alone, so it has no final sigma.
            texts = tf.strings.lower(tf.strings.regex_replace(texts, r"\x{3a3}", "\u03c3"), "utf-8")
        texts = tf.strings.regex_replace(
            tf.strings.regex_replace(texts, _WHITESPACE, " "), f"[{alone}]", r" \0 "
        )
        words = split_at_spaces(texts)  # [n, (words)]
        is_long = tf.strings.length(words.values, unit="UTF8_CHAR") > longest
        ids = splitter.tokenize(tf.where(is_long, "a", words.values))  # [words, (ids)]
        return join_chunks(
            words, ids.with_values(tf.where(tf.gather(is_long, ids.value_rowids()), unknown, ids.values))
        )

    return tokenize


def _unigram(model: Rules, normalizer: Rules, specials: Collection[str]) -> GraphTokenizer:
    """A SentencePiece model with the same pieces in the same order."""
    proto = import_extra(
        "sentencepiece.sentencepiece_model_pb2", "hf", "This tokenizer on a stream"
    ).ModelProto()
    kinds = proto.SentencePiece
    for id, (piece, score) in enumerate(model["vocab"]):
        kind = (
            kinds.UNKNOWN if id == model["unk_id"] else kinds.CONTROL if piece in specials else kinds.NORMAL
        )
        proto.pieces.add(
            piece=piece, score=round((score + 2 * len(piece)) * _SCORE_STEPS) / _SCORE_STEPS, type=kind
        )
    proto.normalizer_spec.precompiled_charsmap = base64.b64decode(normalizer["precompiled_charsmap"])
    text, stored = text_library("sentencepiece"), proto.SerializeToString()

    def tokenize(texts: tf.Tensor) -> tf.RaggedTensor:
        words = split_at_spaces(tf.strings.regex_replace(texts, r"\x{85}", " "))  # [n, (words)]
        distinct, which = tf.unique(words.values)
        return join_chunks(words, tf.gather(text.SentencepieceTokenizer(stored).tokenize(distinct), which))

    return tokenize
