"""The budget: an amount and a currency."""

import re
from dataclasses import dataclass
from decimal import Decimal

from tallyward.demos.travel._reading._numbers import NUMBER, read_number
from tallyward.demos.travel._reading._text import Question, Text, Topic

_NAMES = {
    "EUR": "€, euro",
    "USD": "$, us$, dollar, us dollar, american dollar, buck",
    "GBP": "£, pound, british pound, pounds sterling, sterling, quid",
    "JPY": "¥, jp¥, 円, yen, japanese yen",
    "AUD": "a$, au$, australian dollar",
    "BRL": "r$, real, reais, brazilian real, brazilian reais",
    "CAD": "c$, ca$, canadian dollar",
    "CHF": "franc, swiss franc, sfr",
    "CNY": "cn¥, 元, yuan, rmb, renminbi",
    "CZK": "kc, koruna, czech koruna, czech crown",
    "DKK": "danish krone, danish kroner",
    "HKD": "hk$, hong kong dollar",
    "HUF": "forint",
    "IDR": "rp, rupiah",
    "ILS": "₪, shekel",
    "INR": "₹, rs, rupee, indian rupee",
    "ISK": "icelandic krona, icelandic kronur",
    "KRW": "₩, won, korean won",
    "MXN": "mx$, mexican peso",
    "MYR": "rm, ringgit",
    "NOK": "norwegian krone, norwegian kroner",
    "NZD": "nz$, new zealand dollar",
    "PHP": "₱, philippine peso",
    "PLN": "zl, zloty",
    "RON": "lei",
    "SEK": "swedish krona, swedish kronor",
    "SGD": "s$, singapore dollar",
    "THB": "฿, baht",
    "TRY": "₺, lira, turkish lira",
    "ZAR": "rand",
    # These have no bundled rate. They are known so that the question can say so.
    "AED": "dirham",
    "ARS": "argentine peso",
    "EGP": "egyptian pound",
    "NGN": "₦, naira",
    "RUB": "₽, ruble, rouble",
    "SAR": "riyal",
    "TWD": "nt$, taiwan dollar",
    "UAH": "₴, hryvnia",
    "VND": "₫, dong",
}
_MEANINGS = {name: (code,) for code, names in _NAMES.items() for name in (code.lower(), *names.split(", "))}
_CROWNS = dict.fromkeys(["kr", "krona", "krone", "kroner", "kronor", "crown"], ("DKK", "ISK", "NOK", "SEK"))
_CODES: dict[str, tuple[str, ...]] = {**_MEANINGS, **_CROWNS, "peso": ("MXN", "PHP")}


def _name_pattern(name: str) -> str:
    before = "(?<![a-z])" if name[0].isascii() and name[0].isalpha() else ""
    after = "s?(?![a-z$¥])" if name[-1].isascii() and name[-1].isalpha() else ""
    return before + re.escape(name) + after


_CURRENCY = f"(?:{'|'.join(map(_name_pattern, sorted(_CODES, key=len, reverse=True)))})"
_ORDINARY_WORDS = {"try", "real", "won", "rand", "ron", "crown", "buck", "dong"}
_MONEY = (
    rf"(?:(?P<before>{_CURRENCY})\.? ?(?P<first>{NUMBER})(?: ?(?P<both>{_CURRENCY})(?! ?\d))?"
    rf"|(?P<second>{NUMBER})(?:[.,]-)? ?(?P<after>{_CURRENCY})(?! ?\d))"
)
_EACH = r" ?(?:each|pp|p\.p\.|(?:per |a |/ ?)(?:person|head|adult|travell?er))(?![a-z])"
_DAILY = r" ?(?:per |a |/ ?)(?:day|night|week)\b"

_SMALLEST_BARE = 50
_LARGEST = 10**12

NOT_MONEY = (
    r"(?![.,']\d{3}(?!\d)"
    rf"|(?:[.,]\d\d?)? ?(?:(?:k|m|hundred|thousand|grand|million)\b|{_CURRENCY}(?!\.? ?\d)))"
)
"""Follows a number that is not the start of an amount: the 2027 of "March 2027", but not of "2027 euros"."""


@dataclass(frozen=True)
class Amount:
    value: Decimal
    per_person: bool = False


def take_budget(text: Text, asked: Topic | None) -> tuple[Amount | Question | None, str | Question | None]:
    """The amount and the currency. Call it once all other numbers are taken."""
    matches = text.take(rf"{_MONEY}(?:(?P<each>{_EACH})|(?P<daily>{_DAILY}))?")
    # In "$900 CAD" the code says which dollar.
    names = [match["both"] or match["before"] or match["after"] for match in matches]
    if not matches:
        bare = text.take(rf"(?P<first>{NUMBER})(?P<second>)(?:(?P<each>{_EACH})|(?P<daily>{_DAILY}))?")
        matches = [match for match in bare if asked == "amount" or _is_large(match["first"])]
        if matches or asked in ("amount", "currency"):
            names = [match[0] for match in text.take(_CURRENCY)]
            names = [name for name in names if asked == "currency" or name not in _ORDINARY_WORDS]
    return _amount(text, matches), _currency(names)


def _is_large(written: str) -> bool:
    value = read_number(written)
    return value is None or value >= _SMALLEST_BARE


def _amount(text: Text, matches: list[re.Match[str]]) -> Amount | Question | None:
    amounts: list[Amount] = []
    for match in matches:
        value = read_number(match["first"] or match["second"])
        if match["daily"]:
            return Question("amount", f"{text.written(match)!r} is a rate. What may the whole trip cost?")
        is_negative = re.search(r"(^|[ €$£¥])-$", text.cased[: match.start()])
        if value is None or is_negative or not 1 <= value < _LARGEST:
            return Question(
                "amount", f"I cannot use {text.written(match)!r} as a budget. How much may I spend?"
            )
        amounts.append(Amount(value, per_person=bool(match["each"])))
    if len(matches) == 2 and _is_range(text, *matches):
        return max(amounts, key=lambda amount: amount.value)
    if len(set(amounts)) > 1:
        listed = " and ".join(text.written(match) for match in matches)
        return Question("amount", f"The request names {listed}. What may the whole trip cost?")
    return amounts[0] if amounts else None


def _is_range(text: Text, low: re.Match[str], high: re.Match[str]) -> bool:
    joint = text.rest[low.end() : high.start()].strip()
    return joint in ("-", "to") or (joint == "and" and text.rest[: low.start()].endswith("between "))


def _currency(names: list[str]) -> str | Question | None:
    codes = sorted({code for name in names for code in _CODES.get(name) or _CODES[name.removesuffix("s")]})
    if len(codes) > 1:
        return Question("currency", "Which currency is the budget in?", {code: code for code in codes})
    return codes[0] if codes else None
