"""The words of a loop that has been found.

Until then, a step that resembles healthy work gets the benefit of the doubt. But an agent that is stuck
soon recombines its own sentences, which looks like a template being filled. What gives it away is that it
has run out of words, whereas a batch brings a new one with every item.
"""

from collections.abc import Hashable, Iterable, Iterator

from tallyward._loops.steps import Step

_MOST_WORDS = 1000
_STEPS_TO_LEAVE = 32


class Rut:
    def __init__(self, steps: Iterable[Step], action: str | None) -> None:
        own = [step for step in steps if step.action == action]
        self._action, self._matter = action, [step.ask for step in own]
        self._known = {word for step in own for word in _words(step)}
        self._away = 0

    @property
    def is_left(self) -> bool:
        return self._away > _STEPS_TO_LEAVE or len(self._known) > _MOST_WORDS

    def holds(self, step: Step, similarity: float) -> bool:
        """Whether the step is about the same matter, in words that have all been used. It learns the rest."""
        held = False
        if step.action == self._action and step.ask.share_in(self._matter) >= similarity:
            before = len(self._known)
            self._known.update(_words(step))
            held = len(self._known) == before
        self._away = 0 if held else self._away + 1
        return held


def _words(step: Step) -> Iterator[Hashable]:
    """With whatever else can make a step new."""
    yield step.to, step.identity
    for text in (step.ask, step.answer):
        yield from text.stems
        yield text.identifiers
        if text.is_cut:
            yield text.checksum
