"""The kinds of tokenizer that the tests prove: those of GPT-2, BART, SmolLM2, T5, Flan-T5 and XLM-R.

No token of theirs spans a lone space, so a text may be tokenised in parts that are cut before one.
"""

from typing import Any

from tfpipe.text.encoders.library import Rules

CUT = r"[!-~](?= [!-~])"  # The last character of a part.

_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
_DIGITS = {"type": "Digits", "individual_digits": True}
_METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
_NFKC = {"type": "Precompiled"}
_ONE_SPACE = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
_BPE, _UNIGRAM = {"type": "BPE"}, {"type": "Unigram"}

_KINDS = (
    [_BYTES, _BPE],
    [_DIGITS, _BYTES, _BPE],
    [_NFKC, {"type": "WhitespaceSplit"}, _METASPACE, _UNIGRAM],
    [_NFKC, _ONE_SPACE, _METASPACE, _UNIGRAM],
)
_NOT_OF_THE_KIND = ("vocab", "merges", "unk_id", "precompiled_charsmap", "trim_offsets")


def is_usual(rules: Rules) -> bool:
    if not all(token["special"] and not token["rstrip"] for token in rules["added_tokens"]):
        return False
    model = {name: setting for name, setting in rules["model"].items() if setting}
    return [*_steps(rules["normalizer"]), *_steps(rules["pre_tokenizer"]), *_steps(model)] in _KINDS


def _steps(rule: Rules | None) -> list[dict[str, Any]]:
    if rule is None:
        return []
    if rule["type"] == "Sequence":
        members = rule["normalizers"] if "normalizers" in rule else rule["pretokenizers"]
        return [step for each in members for step in _steps(each)]
    return [{name: setting for name, setting in rule.items() if name not in _NOT_OF_THE_KIND}]
