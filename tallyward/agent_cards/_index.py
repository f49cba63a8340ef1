"""Finding skills by id, by tag and by ranked free text.

Each skill is one document, ranked by BM25F: a term's occurrences are weighted by field, discounted in long
fields, and saturate. Lengths are compared with a fixed typical length, not the collection's average. So a
term's weight in a skill is settled when its card is added, and a search only has to multiply and add.
"""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from tallyward.agent_cards._card import Card, Skill
from tallyward.agent_cards._terms import fold, terms

_SATURATION = 1.2  # BM25's k1.
_LENGTH_DISCOUNT = 0.75  # BM25's b.
_FIELDS = {
    # field: (weight, typical number of terms)
    "id": (3.0, 2),
    "name": (2.0, 3),
    "tags": (3.0, 4),
    "description": (1.5, 15),
    "examples": (0.75, 15),
    "agent name": (1.5, 2),
    "agent description": (0.75, 15),
}
_MAX_QUERY_TERMS = 64
_MAX_SHARED_TERMS = 100_000
"""An agent's own terms are filed once for each of its skills. This bounds the product for one card."""


@dataclass(frozen=True, slots=True)
class Hit:
    """A skill that matches a search."""

    card: Card
    skill: Skill
    score: float
    """Higher is better. Scores compare only within one search."""


@dataclass(frozen=True, slots=True)
class _Entry:
    card: Card
    skill: Skill
    terms: tuple[str, ...]


class _Postings:
    """An inverted index: for each key, the slots that have it and how strongly."""

    def __init__(self) -> None:
        self._weights: dict[str, dict[int, float]] = {}

    def __getitem__(self, key: str) -> dict[int, float]:
        return self._weights.get(key, {})

    def add(self, slot: int, weights: dict[str, float]) -> None:
        for key, weight in weights.items():
            self._weights.setdefault(key, {})[slot] = weight

    def remove(self, slot: int, keys: Iterable[str]) -> None:
        for key in keys:
            del self._weights[key][slot]
            if not self._weights[key]:
                del self._weights[key]


class Index:
    """The skills of a changing set of cards."""

    def __init__(self) -> None:
        # Skills sit in numbered slots, so that scores add up in a list: about twice as fast as a dict.
        self._entries: dict[int, _Entry] = {}
        self._free: list[int] = []
        self._slots_of: dict[str, list[int]] = {}
        self._order: dict[int, str] = {}
        self._by_term = _Postings()
        self._by_tag = _Postings()
        self._by_id = _Postings()

    def add(self, card: Card) -> None:
        """Add a card, in place of any with the same name."""
        self.remove(card.name)
        shared = _shared_counts(card)
        slots = self._slots_of[card.name] = []
        for skill in card.skills:
            slot = self._free.pop() if self._free else len(self._entries)
            weights = _term_weights(skill, shared)
            slots.append(slot)
            self._entries[slot] = _Entry(card, skill, tuple(weights))
            self._order[slot] = f"{card.name}\0{skill.id}"  # Sorts as the pair would, and faster.
            self._by_term.add(slot, weights)
            self._by_tag.add(slot, _tags(skill))
            self._by_id.add(slot, _ids(card, skill))

    def remove(self, name: str) -> None:
        """Remove the card with this name, if there is one."""
        for slot in self._slots_of.pop(name, ()):
            entry = self._entries.pop(slot)
            del self._order[slot]
            self._by_term.remove(slot, entry.terms)
            self._by_tag.remove(slot, _tags(entry.skill))
            self._by_id.remove(slot, _ids(entry.card, entry.skill))
            self._free.append(slot)

    def search(self, text: str = "", tags: Sequence[str] = (), limit: int = 20) -> list[Hit]:
        """The best matches first; equal scores in order of agent name, then skill id.

        A skill whose id or `agent/skill` is the whole of `text` comes before all others. With `tags`, the
        matches are exactly the skills that have them all, and `text` only ranks those.
        """
        scores = self._scores(text)
        if tags:
            matches = self._tagged([tags] if isinstance(tags, str) else tags)
        else:
            matches = [slot for slot, score in enumerate(scores) if score]
        return [
            Hit(self._entries[slot].card, self._entries[slot].skill, scores[slot])
            for slot in self._best(matches, scores, limit)
        ]

    def _scores(self, text: str) -> list[float]:
        scores = [0.0] * (len(self._entries) + len(self._free))
        for term in islice(dict.fromkeys(terms(text)), _MAX_QUERY_TERMS):
            postings = self._by_term[term]
            rarity = math.log(1 + (len(self._entries) - len(postings) + 0.5) / (len(postings) + 0.5))
            for slot, weight in postings.items():
                scores[slot] += rarity * weight
        if named := self._by_id[fold(text)]:
            above_the_rest = max(scores) + 1
            for slot, rank in named.items():
                scores[slot] += rank * above_the_rest
        return scores

    def _tagged(self, tags: Sequence[str]) -> list[int]:
        rarest, *others = sorted((self._by_tag[tag] for tag in set(map(fold, tags))), key=len)
        slots = list(rarest)
        for tagged in others:
            slots = [slot for slot in slots if slot in tagged]
        return slots

    def _best(self, matches: list[int], scores: list[float], limit: int) -> list[int]:
        top = heapq.nlargest(limit, map(scores.__getitem__, matches))
        if not top:
            return []
        # Only the ties for last place can be many, so they alone need a partial sort.
        last = top[-1]
        ahead = [slot for slot in matches if scores[slot] > last]
        tied = [slot for slot in matches if scores[slot] == last]
        ahead.sort(key=lambda slot: (-scores[slot], self._order[slot]))
        return ahead + heapq.nsmallest(limit - len(ahead), tied, key=self._order.__getitem__)


def _shared_counts(card: Card) -> dict[str, float]:
    counts: dict[str, float] = {}
    _count(counts, "agent name", card.name)
    _count(counts, "agent description", card.description)
    return dict(islice(counts.items(), _MAX_SHARED_TERMS // max(1, len(card.skills))))


def _term_weights(skill: Skill, shared: dict[str, float]) -> dict[str, float]:
    counts = dict(shared)
    for field, text in (
        ("id", skill.id),
        # A name that only repeats the id must not count twice.
        ("name", "" if skill.name == skill.id else skill.name),
        ("tags", " ".join(skill.tags)),
        ("description", skill.description),
        ("examples", " ".join(skill.examples)),
    ):
        _count(counts, field, text)
    return {term: count * (_SATURATION + 1) / (count + _SATURATION) for term, count in counts.items()}


def _count(counts: dict[str, float], field: str, text: str) -> None:
    weight, typical = _FIELDS[field]
    found = terms(text)
    each = weight / (1 - _LENGTH_DISCOUNT + _LENGTH_DISCOUNT * len(found) / typical)
    for term in found:
        counts[term] = counts.get(term, 0.0) + each


def _tags(skill: Skill) -> dict[str, float]:
    return dict.fromkeys(map(fold, skill.tags), 1.0)


def _ids(card: Card, skill: Skill) -> dict[str, float]:
    """What names the skill exactly. The full name outranks another agent's id that is spelled the same."""
    return {fold(skill.id): 1.0, fold(f"{card.name}/{skill.id}"): 2.0}
