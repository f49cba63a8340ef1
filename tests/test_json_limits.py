import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyward._errors import InvalidInput
from tallyward._json import MAX_MESSAGE, MAX_NESTING, MIB, checked, digest, dumps, embed, loads


def refusal(text, *limit):
    with pytest.raises(InvalidInput, match=r"^The input ") as caught:
        checked(text, "The input", *limit)
    return str(caught.value)


def test_a_message_may_be_exactly_8_mebibytes():
    text = "1".ljust(MAX_MESSAGE)
    assert checked(text, "The input") is text
    assert "8 MiB" in refusal(text + " ")


def test_size_is_counted_in_bytes():
    text = '"' + "é" * (MIB // 2 - 1) + '"'
    assert checked(text, "The input", MIB) is text
    assert "1 MiB" in refusal(text + " ", MIB)


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}"), ('["]\\\\",', "]")])
def test_nesting_may_be_exactly_64(opening, closing):
    def nested(depth):
        return opening * depth + "1" + closing * depth

    assert checked(nested(64), "The input") == nested(64)
    assert "64 levels" in refusal(nested(65))
    assert "64 levels" in refusal(opening * 500_000)


@pytest.mark.parametrize("value", ["[{" * 100, '\\"' + "[" * 100, ["\\", "[" * 100], [[]] * 100])
def test_brackets_in_strings_or_side_by_side_are_not_nesting(value):
    assert loads(checked(json.dumps(value), "The input")) == value


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.text('[]{}"\\é\n', max_size=6), st.integers(MAX_NESTING - 2, MAX_NESTING + 2))
def test_strings_never_change_the_depth(noise, depth):
    value = noise
    for level in range(depth):
        value = [noise, value] if level % 2 else {noise: value}
    text = json.dumps(value, ensure_ascii=False)
    if depth > MAX_NESTING:
        assert "64 levels" in refusal(text)
    else:
        assert checked(text, "The input") is text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "it is empty"),
        ('{"a": [1', "it ends too early"),
        ('{\n "é": x}', "line 2, column 7"),
        ("[1,]", "trailing comma"),
        ("{} {}", "trailing characters"),
        ("NaN", "not valid JSON"),
        ("1e999", "out of range"),
        ("9" * 5000, "out of range"),
        ('"\\udc00"', "not valid JSON"),
        ('"\ud800"', "not valid Unicode"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_broken_json_is_refused_with_the_cause(text, cause):
    assert cause in refusal(text)


def test_numbers_pass_through_untouched():
    text = "[0.10000000000000000001,18446744073709551617,1.50]"
    assert dumps({"value": embed(checked(text, "The input"))}) == f'{{"value":{text}}}'
    assert loads(text)[1] == 2**64 + 1


def test_a_digest_ignores_spacing_and_the_order_of_keys():
    assert digest('{"a": [1, 2.5], "b": {"y": "é", "x": 0}}') == digest(
        '{"b":{"x":0,"y":"\\u00e9"},"a":[1,2.5]}'
    )


def test_a_digest_tells_apart_what_a_double_would_not():
    texts = [
        "0.1",
        "0.10000000000000000001",
        '"0.1"',
        "9007199254740992",
        "9007199254740993",
        "[1,2]",
        "[2,1]",
    ]
    assert len(set(map(digest, texts))) == len(texts)


@pytest.mark.parametrize("text", ["1e-99999999999999999999", "0e99999999999999999999"])
def test_whatever_is_accepted_has_a_digest(text):
    assert digest(checked(text, "The input")) != digest("1")
