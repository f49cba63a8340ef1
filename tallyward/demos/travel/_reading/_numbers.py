"""Numbers in words, and in digits with any country's separators."""

import re
from decimal import Decimal

_SMALL = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split(), 1)}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "k": 1000, "thousand": 1000, "grand": 1000, "m": 10**6, "million": 10**6}

_WORD = rf"(?:{'|'.join(_VALUES)})\b"
_SCALE = r"(?:hundred|thousand|million|grand)\b"

COUNT = rf"(?:(?<!\d[.,])\b\d{{1,4}}(?![.,]?\d)|\b{_WORD}(?:[ -]{_WORD})?)"
"""A small whole number, such as 7 or twenty-one."""
NUMBER = (
    # Digits grouped by spaces, or by anything else; then words.
    rf"(?:(?<![\d.,])(?:\d{{1,3}}(?: \d{{3}})+(?:[.,]\d\d?)?(?![.,]?\d)|\d+(?:[.,']\d+)*)"
    rf"(?: ?(?:[km]\b|{_SCALE}))?"
    rf"|\b(?:a {_SCALE}|{_WORD})(?:(?:[ -]| and )(?:{_WORD}|{_SCALE}))*)"
)
"""Anything that may be an amount of money, such as 1.500, 1 200, 2k or two thousand."""


def read_count(written: str) -> int:
    """The value of a `COUNT`, or of "a"."""
    return int(written) if written.isdecimal() else _read_words(written)


def read_number(written: str) -> Decimal | None:
    """The value of a `NUMBER`, or None if its separators make no sense."""
    if not (match := re.fullmatch(r"([\d.,' ]*\d) ?([a-z]*)", written)):
        return Decimal(_read_words(written))
    digits, scale = match.groups()
    if scale and re.fullmatch(r"\d+[.,]\d{1,3}", digits):
        return Decimal(digits.replace(",", ".")) * _SCALES[scale]
    # No currency here has three decimals, so three digits after a separator are thousands.
    parts = re.fullmatch(r"(\d+|[1-9]\d{0,2}(?:[.,' ]\d{2,3})*[.,' ]\d{3})(?:[.,](\d\d?))?", digits)
    if not parts:
        return None
    whole = re.sub(r"\D", "", parts[1])
    return Decimal(f"{whole}.{parts[2]}" if parts[2] else whole) * _SCALES.get(scale, 1)


def _read_words(written: str) -> int:
    total = group = 0
    for word in re.split(r"[ -]", written):
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = total + (group or 1) * _SCALES[word], 0
        else:
            group += _VALUES.get(word, 0)
    return total + group or 1
