"""The JSON writer, against Python's parser."""

import json
import os
import random

import pytest
from harness import program, run


def echo(*words):
    out = run(program("json_echo"), *map(os.fsdecode, words)).stdout
    assert "\ufffd" not in out, "the output is not UTF-8"
    return [next(iter(item.items())) for item in json.loads(out, parse_constant=pytest.fail)]


def test_valid_text_comes_back_unchanged():
    texts = ["", 'a "b" \\ c', "".join(map(chr, range(1, 128))), "é\u0800\uffff\U0010ffff"]
    found = echo(*(text.encode() for text in texts))
    assert [(key, value[0]) for key, value in found] == [(text, text) for text in texts]


@pytest.mark.parametrize(
    "bad", [b"\x80", b"\xc0\xaf", b"\xe2\x82", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xff"]
)
def test_each_byte_that_is_not_utf8_is_replaced(bad):
    replaced = "\ufffd" * len(bad)
    assert echo(b"a" + bad + b"z" + bad)[0][0] == f"a{replaced}z{replaced}"


def test_random_bytes_keep_exactly_their_valid_characters():
    generator = random.Random(1)
    words = [bytes(generator.choices(range(1, 256), k=40)) for _ in range(500)]
    kept = [key.replace("\ufffd", "") for key, _ in echo(*words)]
    assert kept == [word.decode(errors="ignore") for word in words]


def test_numbers_that_json_lacks_become_null():
    found = echo(b"1.5", b"-2e-300", b"1e21", b"7", b"nan", b"inf", b"-inf")
    assert [value[1] for _, value in found] == [1.5, -2e-300, 1e21, 7, None, None, None]


def test_an_empty_array_is_valid():
    assert echo() == []
