"""The same matter, handed down a chain of delegations.

A chain has no replies yet and only a few links, so it is judged whole, by its inputs.
"""

from collections.abc import Sequence

from tallyward._loops import findings, likeness
from tallyward._loops.checksum import ends
from tallyward._loops.steps import Step, step_of
from tallyward._loops.texts import Text
from tallyward._loops.values import Finding, Move, Thresholds

_SENTENCE = 4
"""Different words. Fewer are data, however they are arranged."""


def judge_chain(links: Sequence[Move], thresholds: Thresholds) -> Finding | None:
    """A finding if the last link is one of too many in a row that add nothing."""
    if len(links) <= thresholds.repeats + 1:
        return None
    steps = [step_of(Move(link.agent, link.to, None, ends(link.input), ""), None) for link in links]
    stale: list[Step] = []
    for at in range(len(steps) - 1, 0, -1):
        ask, earlier = steps[at].ask, [step.ask for step in steps[:at]]
        if _moves_on(ask, earlier, thresholds.similarity):
            break
        # One near copy among rewordings is no draft, but it is no evidence either.
        if _wraps(ask, earlier[-1]) or not likeness.is_edit(ask, earlier[-1], likeness.ASK_EDIT):
            stale.insert(0, steps[at])
        if len(stale) > thresholds.repeats:
            return findings.conversation([findings.Quote.of(step) for step in stale[-3:]], len(stale) + 1)
    return None


def _moves_on(ask: Text, earlier: Sequence[Text], similarity: float) -> bool:
    if len(ask.vocabulary) < _SENTENCE or likeness.has_new_identifiers(ask, earlier):
        return True
    if likeness.differs_in_data(ask, earlier) or likeness.count_new_names(ask, earlier):
        return True
    if _wraps(ask, earlier[-1]):
        return False
    last = earlier[-1:]
    return (
        ask.share_in(earlier) < similarity
        or sorted(ask.words) == sorted(last[0].words)  # A search through the orders of a list.
        or likeness.is_part(ask, last[0])
        or likeness.is_part(last[0], ask)
        or likeness.count_fills(ask, last) > 0
    )


def _wraps(ask: Text, last: Text) -> bool:
    """Whether it is the last input whole, with words in front that were there already."""
    added = len(ask.words) - len(last.words)
    return added > 1 and ask.vocabulary == last.vocabulary and ask.words[added:] == last.words
