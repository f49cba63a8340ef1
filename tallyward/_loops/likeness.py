"""The ways in which healthy work resembles what came before it.

`earlier` holds at least one text, and ends with the latest.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from tallyward._loops.texts import Text

_DRAFT = 10
"""Words. In a shorter text, an edit cannot be told from a rewording."""
ASK_EDIT, ANSWER_EDIT = 0.2, 0.1
"""The share of a text that an edit may change. An answer that comes again often has a new first sentence."""
_FEW = 3
"""Phrases. Changing a word or two of any draft changes about so many."""
_GAP = ""


def has_new_identifiers(text: Text, earlier: Sequence[Text]) -> bool:
    """A new combination of known ones counts too."""
    return not any(text.identifiers <= each.identifiers for each in earlier)


def count_new_identifiers(text: Text, earlier: Sequence[Text]) -> int:
    return len(text.identifiers.difference(*[each.identifiers for each in earlier]))


def count_new_names(text: Text, earlier: Sequence[Text]) -> int:
    return len(text.names.difference(*[each.names for each in earlier]))


def differs_in_data(text: Text, earlier: Sequence[Text]) -> bool:
    """Whether an earlier text reads the same, so that any difference is in values or outside the sample."""
    return any(text.prose == each.prose for each in earlier)


def differs_in_names(text: Text, other: Text) -> bool:
    """Whether the two read the same but for their names."""
    named = frozenset(" ".join(text.names ^ other.names).lower().split())
    replaced = not (text.vocabulary <= other.vocabulary or other.vocabulary <= text.vocabulary)
    return replaced and text.without(named) == other.without(named)


def is_next_of_batch(text: Text, earlier: Sequence[Text]) -> bool:
    """Whether it fills a template that is in use. The last text proves none: it may have been reworded."""
    fills = [each for each in earlier[:-1] if _share_template(text, each)]
    return len(fills) >= 2 or any(each.names != text.names for each in fills)


def may_begin_batch(text: Text, earlier: Sequence[Text]) -> bool:
    """Whether it puts a new word into an earlier text. That is how a batch begins, and how synonyms look."""
    new_words = text.vocabulary.difference(*[each.vocabulary for each in earlier])
    if len(earlier) < 2 or not (new_words or count_new_names(text, earlier)):
        return False
    if count_fills(text, earlier[:-1]):
        return True
    return not is_part(earlier[-1], text) and _share_template(text, *earlier[-2:])


def count_fills(text: Text, earlier: Sequence[Text]) -> int:
    return sum(_share_template(text, each) for each in earlier)


def shrinks(text: Text, earlier: Sequence[Text]) -> bool:
    return sum(is_part(text, each) for each in earlier) >= 2


def grows(text: Text, earlier: Sequence[Text]) -> bool:
    return sum(is_part(each, text) for each in earlier) >= 2


def is_edit(text: Text, last: Text, changed: float) -> bool:
    """Whether it is `last` with a word or two rewritten, or no more than the share `changed`."""
    if min(len(text.words), len(last.words)) < _DRAFT:
        return False
    allowed = max(_FEW, changed * len(text.words))
    # Words are compared first, as they are at hand. Each one that is changed changes a phrase.
    return (
        _count_changes(text.vocabulary, last.vocabulary) <= allowed
        and _count_changes(text.phrases, last.phrases) <= allowed
    )


def _count_changes(one: frozenset[object], other: frozenset[object]) -> int:
    """What is only added, or only removed, is no change."""
    return min(len(one), len(other)) - len(one & other)


def _share_template(text: Text, *others: Text) -> bool:
    """Whether the words that all have in common stand in the same order, with gaps in the same places."""
    if len(others) == 1 and _ends_disagree(text, others[0]):
        return False
    shared = text.vocabulary.intersection(*[other.vocabulary for other in others])
    if not shared:
        return False
    for other in others:
        if any(a != b for a, b in zip_longest(_template(text, shared), _template(other, shared))):
            return False
    # A few words between several gaps are a coincidence, not a template.
    gaps = list(_template(text, shared)).count(_GAP)
    return gaps <= 1 or len(shared) >= max(2 * gaps, len(text.vocabulary) / 2)


def _ends_disagree(one: Text, other: Text) -> bool:
    """A short cut: most pairs of texts are ruled out by their first or last words."""
    if not (one.words and other.words):
        return True
    ends = (one.words[0], other.words[0]), (one.words[-1], other.words[-1])
    return any(a != b and (a in other.vocabulary or b in one.vocabulary) for a, b in ends)


def _template(text: Text, shared: frozenset[str]) -> Iterator[str]:
    return (word for word, _ in groupby(word if word in shared else _GAP for word in text.words))


def is_part(part: Text, whole: Text) -> bool:
    """Whether leaving words out of `whole` gives `part`."""
    if not part.vocabulary <= whole.vocabulary:
        return False
    rest = iter(whole.words)
    return all(word in rest for word in part.words)
