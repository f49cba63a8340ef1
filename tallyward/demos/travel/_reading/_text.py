"""The text being read, and the question that results when it does not say enough."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tallyward.demos.travel._world._spelling import unaccented

Topic = Literal["origin", "destination", "length", "dates", "amount", "currency", "travellers", "scope"]

_TAKEN = "¦"


class Text:
    """Text from which each reader takes the phrases that it understands."""

    def __init__(self, written: str) -> None:
        self.cased = " ".join(unaccented(written).split())
        """As written, without accents. Capitals hint at names and codes."""
        self.rest = "".join(letter.lower()[0] for letter in self.cased)
        """In lower case, with taken phrases blotted out. Positions match those in `cased`."""

    def take(self, pattern: str) -> list[re.Match[str]]:
        matches = list(re.finditer(pattern, self.rest))
        for match in matches:
            self.blot(match)
        return matches

    def blot(self, match: re.Match[str]) -> None:
        self.rest = self.rest[: match.start()] + _TAKEN * len(match[0]) + self.rest[match.end() :]

    def written(self, match: re.Match[str]) -> str:
        return self.cased[match.start() : match.end()]


@dataclass(frozen=True)
class Question:
    """What to ask, because a part of the request is missing or has several meanings."""

    topic: Topic
    text: str
    options: Mapping[str, str] = field(default_factory=dict)
    """What is shown, to a phrase that says the same with one meaning only."""

    def __str__(self) -> str:
        listed = [f"  {number}. {label}" for number, label in enumerate(self.options, 1)]
        return "\n".join([self.text, *listed])

    def understand(self, answer: str) -> str:
        """The option that an answer picks by its number or by some of its words; or else the answer."""
        words = _words(answer)
        picked = [phrase for n, phrase in enumerate(self.options.values(), 1) if words == {str(n)}]
        if len(self.options) == 1 and is_yes(answer):
            picked = list(self.options.values())
        picked = picked or [self.options[label] for label in self.options if words and words <= _words(label)]
        return picked[0] if len(picked) == 1 else answer


def is_yes(answer: str) -> bool:
    return bool(re.match(r"\s*(y|yes|yeah|yep|ok|okay|sure|both|go ahead)\b", answer.lower()))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", unaccented(text).lower()))
