import random

import tensorflow as tf

from tfpipe.data.example_parser import all_utf8


def is_utf8(text):
    return text.decode(errors="ignore").encode() == text


def test_against_pythons_decoder():
    rng, outcomes = random.Random(0), set()
    pieces = [b"a" * 31, b"b", b"\n", b"\0", *map(str.encode, "é語😀")] * 20 + [
        b"\xe9",
        b"\x80",
        b"\xf0\x9f",
        b"\xc0\x80",
    ]
    for _ in range(300):
        texts = [b"".join(rng.choices(pieces, k=rng.randint(0, 20))) for _ in range(rng.randint(0, 4))]
        outcomes.add(expected := all(map(is_utf8, texts)))
        assert bool(all_utf8(tf.constant(texts, tf.string))) == expected, texts
    assert outcomes == {True, False}
    assert not all_utf8(tf.constant([b"\xc3", b"\xa9"]))
