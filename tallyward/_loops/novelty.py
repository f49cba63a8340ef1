"""Whether a step brings new information.

Shared words prove little, because healthy work is the most alike of all: a batch fills one template with
different values, and a draft differs from the last by a sentence. But such work keeps its wording and changes
its matter, while an agent that is stuck keeps the matter and changes the wording. So a step is a rewording
only if its words are known and none of the likenesses of healthy work explains why.

A step is compared with its peers: the recent calls of the same tool, or the recent messages.
"""

from collections.abc import Sequence
from enum import Enum, auto

from tallyward._loops import likeness
from tallyward._loops.steps import Step

_SEVERAL = 3
"""So many new names or identifiers are news in any text. One or two are often just a place to look."""
_RECEIPT = 4
"""Words. An answer this short may only acknowledge what was sent."""
_BRIEF = 12
"""Words. In an answer this short, one new number is the news."""
_LONG = 60
"""Words. Answers this long have many in common, whatever they say."""
_LENIENCE = 2 / 3
"""With less than this part of the threshold known, an answer is plainly new."""


class Novelty(Enum):
    NEW = auto()
    VARIED = auto()
    """A near copy: the next of a draft or a batch, or a text that was hardly reworded."""
    UNCLEAR = auto()
    """No evidence of a loop, and none of progress."""
    REWORDED = auto()
    REPEATED = auto()


def novelty(step: Step, recent: Sequence[Step], similarity: float) -> Novelty:
    """The cheapest tests come first: most steps are new, and should not pay for the rest."""
    peers = [each for each in recent if each.action == step.action]
    if any(step.mark == peer.mark for peer in peers):
        return Novelty.REPEATED
    parties = {party for peer in peers for party in (peer.agent, peer.to)}
    if step.to not in parties:
        return Novelty.NEW
    if asked_before := [peer for peer in peers if peer.ask.checksum == step.ask.checksum]:
        if _turns_a_page(step, asked_before):
            return Novelty.NEW
    elif not step.is_reply and _asks_anew(step, peers, similarity):
        return Novelty.NEW

    known = 1.0
    if not _has_old_answer(step, peers):
        if _answers_anew(step, peers) or (known := _known(step, peers)) < similarity * _LENIENCE:
            return Novelty.NEW
        if _edits_the_answer(step, peers):
            return Novelty.VARIED
    if not asked_before and _varies_the_ask(step, peers):
        return Novelty.VARIED
    is_prose = step.action is None or len(step.answer.words) >= _LONG
    if step.agent not in parties or (known < similarity and is_prose):
        return Novelty.UNCLEAR
    return Novelty.REWORDED


def _turns_a_page(step: Step, asked_before: Sequence[Step]) -> bool:
    """Whether a question that was asked before has another answer, and not the old one in other words."""
    answer, earlier = step.answer, [each.answer for each in asked_before]
    return (
        step.action is not None  # A tool does not reword.
        or any(answer.checksum == each.checksum for each in earlier)  # Other agents, or other work behind it.
        or likeness.has_new_identifiers(answer, earlier)
        or likeness.count_new_names(answer, earlier) >= _SEVERAL
    )


def _asks_anew(step: Step, peers: Sequence[Step], similarity: float) -> bool:
    ask, earlier = step.ask, [peer.ask for peer in peers]
    if likeness.has_new_identifiers(ask, earlier) or likeness.differs_in_data(ask, earlier):
        return True
    # A question is known too if it spells out the last one at greater length.
    needed = similarity * _LENIENCE if _fails_alike(step, peers[-1]) else similarity
    if ask.share_in(earlier) < needed and not (earlier[-1].words and earlier[-1].share_in([ask]) >= needed):
        return True
    return (
        likeness.count_new_names(ask, earlier) >= _SEVERAL
        or likeness.shrinks(ask, earlier)
        or (_may_be_a_draft(step, peers[-1]) and likeness.grows(ask, earlier))
        or (likeness.differs_in_names(ask, earlier[-1]) and _only_quotes(step, peers[-1]))
        or (likeness.is_next_of_batch(ask, earlier) and not _finds_the_same(step, peers))
    )


def _may_be_a_draft(step: Step, last: Step) -> bool:
    """A query that gains words in each round is no progress, but a text that gains a sentence is."""
    return len(step.answer.words) <= _RECEIPT or step.ask.sentences > last.ask.sentences > 0


def _answers_anew(step: Step, peers: Sequence[Step]) -> bool:
    answer, earlier = step.answer, [peer.answer for peer in peers]
    told = [step.ask, *earlier]
    return (
        likeness.differs_in_data(answer, earlier)
        or (len(answer.words) <= _BRIEF and likeness.has_new_identifiers(answer, told))
        or (step.action is not None and likeness.count_new_identifiers(answer, told) >= _SEVERAL)
        or (likeness.count_fills(answer, earlier) >= 2 and not _only_quotes(step, peers[-1]))
    )


def _varies_the_ask(step: Step, peers: Sequence[Step]) -> bool:
    ask, earlier = step.ask, [peer.ask for peer in peers]
    if likeness.may_begin_batch(ask, earlier) and not _finds_the_same(step, peers):
        return True
    last = _last_of_the_pair(step, peers)
    if not likeness.is_edit(ask, last.ask, likeness.ASK_EDIT) or _fails_alike(step, last):
        return False
    # A short query that is edited again and again for the very same answer is no draft.
    unmoved = len(peers) > 1 and all(step.answer.checksum == peer.answer.checksum for peer in peers[-2:])
    return not (step.action and unmoved and len(step.answer.words) > _RECEIPT and len(ask.words) < _LONG)


def _edits_the_answer(step: Step, peers: Sequence[Step]) -> bool:
    if step.action is not None and len(step.answer.words) <= 2 * _BRIEF:
        return False  # From a tool, so few words are a status and not a draft.
    last = _last_of_the_pair(step, peers)
    return likeness.is_edit(step.answer, last.answer, likeness.ANSWER_EDIT) and not _only_quotes(step, last)


def _last_of_the_pair(step: Step, peers: Sequence[Step]) -> Step:
    """The last step between the same two parties, which holds the draft before this one."""
    return next(
        (peer for peer in reversed(peers) if (peer.agent, peer.to) == (step.agent, step.to)), peers[-1]
    )


def _finds_the_same(step: Step, peers: Sequence[Step]) -> bool:
    """Whether a search with a synonym in it found what another did. Only the result tells it from a batch."""
    if step.action is None or step.failed or len(step.answer.words) <= _BRIEF:
        return False
    if likeness.count_new_names(step.ask, [peer.ask for peer in peers]):
        return False
    # A long receipt is as constant as a search result, but it names nothing.
    answer = step.answer
    is_known = any(answer.vocabulary <= peer.answer.vocabulary for peer in peers)
    return is_known and len(answer.names | answer.identifiers) >= _SEVERAL


def _has_old_answer(step: Step, peers: Sequence[Step]) -> bool:
    """No answer at all is an old one too."""
    return not step.answer.sample or any(step.answer.checksum == peer.answer.checksum for peer in peers)


def _known(step: Step, peers: Sequence[Step]) -> float:
    return step.answer.share_in([step.ask, *(text for peer in peers for text in (peer.ask, peer.answer))])


def _only_quotes(step: Step, last: Step) -> bool:
    """Whether two answers differ only where they quote their questions."""
    quoted = step.ask.vocabulary | last.ask.vocabulary
    return step.answer.without(quoted) == last.answer.without(quoted)


def _fails_alike(step: Step, last: Step) -> bool:
    """However an attempt was changed, the same error says that it made no difference."""
    return step.failed and last.failed and step.answer.checksum == last.answer.checksum
