"""A text, reduced to what the detector compares: a checksum of all of it, and the words of a sample.

Nothing here knows a language. There is no list of stop words and no stemmer: short words weigh little, and
words are compared by their first letters.
"""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from tallyward._loops.checksum import checksum, without_stamps

_END = 300
"""Characters kept from each end of a long text."""
_STEM = 6

_FIELD_NAME = re.compile(r'"[\w -]{1,64}" ?:')
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
# Thai, Lao, Burmese, Khmer, kana and ideographs are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+")
_LETTERS = r"[\w\u0300-\u036f\u0900-\u0963\u0966-\u0eff]++"  # `\w` leaves out accents and Indic vowel signs.
_WORD = re.compile(rf"{_LETTERS}(?:[./@]{_LETTERS})*+")
_NOT_SPELLING = re.compile(r"[\d_./@]")
_QUOTED_WORD = re.compile(r'"(\w++)"')
_CAPITAL = "[A-ZÀ-ÞΑ-ΩЁ-Я]"
# A capitalised word inside a sentence, or several anywhere.
_NAME = re.compile(rf"{_CAPITAL}(?:(?<=[\w,] .)\w++(?: {_CAPITAL}\w++)*|\w++(?: {_CAPITAL}\w++)+)")
_FULL_STOP = re.compile(r"[.!?](?!\w)|[\u3002\u0964]")
_LITERALS = frozenset(["true", "false", "null"])


class Text:
    """Keeps only the two ends of a long text, and works out everything else when it is first needed."""

    def __init__(self, text: str, *, ignore_stamps: bool = False) -> None:
        self._ignore_stamps = ignore_stamps
        self.sample = text
        self.is_cut = len(text) > 2 * _END
        if self.is_cut:
            self.sample = f"{text[:_END]} {text[-_END:]}"
            self.checksum = checksum(text, ignore_stamps=ignore_stamps)

    @cached_property
    def checksum(self) -> int:
        return checksum(self._unstamped)

    @cached_property
    def words(self) -> list[str]:
        return _WORD.findall(self._content.lower())

    @cached_property
    def sentences(self) -> int:
        return len(_FULL_STOP.findall(self._content))

    @cached_property
    def identifiers(self) -> frozenset[str]:
        """Words that name one thing: numbers, codes, paths, addresses, and values of one word."""
        if len(self.words) == 1:
            return self.vocabulary
        codes = [word for word in self.words if not word.isalpha() and _NOT_SPELLING.search(word)]
        return (_LITERALS & self.vocabulary).union(codes, _QUOTED_WORD.findall(self._content.lower()))

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(_NAME.findall(self._content))

    @cached_property
    def prose(self) -> list[str]:
        return self.without(self.identifiers)

    @cached_property
    def stems(self) -> frozenset[str]:
        return self.identifiers.union([word[:_STEM].removesuffix("s") for word in self.prose])

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self.words)

    @cached_property
    def phrases(self) -> frozenset[tuple[str, str]]:
        """Every two neighbouring words."""
        return frozenset(pairwise(self.words))

    def without(self, words: frozenset[str]) -> list[str]:
        return [word for word in self.words if word not in words]

    def share_in(self, others: Iterable["Text"]) -> float:
        """How much of this text's vocabulary is in `others`, with words weighed by their length."""
        new = self.stems.difference(*[other.stems for other in others])
        return 1 - sum(map(len, new)) / sum(map(len, self.stems)) if new else 1.0

    @cached_property
    def _unstamped(self) -> str:
        return without_stamps(self.sample) if self._ignore_stamps else self.sample

    @cached_property
    def _content(self) -> str:
        """The sample without the syntax of JSON, which any two calls of a tool have in common."""
        text = _FIELD_NAME.sub(" ", self._unstamped)
        if "\\" in text:
            text = _ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text)
        if not text.isascii():
            text = _UNSPACED.sub(_in_pairs, text)
        return text


def _in_pairs(found: re.Match[str]) -> str:
    """Where no spaces mark the words, every two neighbouring characters stand in for one."""
    return f" {' '.join(map(''.join, pairwise(found[0]))) or found[0]} "
