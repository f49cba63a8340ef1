"""The loop detector, run over recorded traces and scored against their labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tallyward._loops import Detector, Thresholds
from tallyward.evaluation._traces import Trace


@dataclass(frozen=True, slots=True)
class Verdict:
    id: str | int | None
    source: str | None
    label: str | None
    step: int | None = None
    """The index of the first step with a finding."""
    kind: str | None = None

    @property
    def flagged(self) -> bool:
        return self.step is not None


@dataclass(frozen=True, slots=True)
class Share:
    flagged: int
    of: int

    def __str__(self) -> str:
        return f"{self.flagged}/{self.of} ({self.flagged / self.of:.1%})" if self.of else "-"


def judge(trace: Trace) -> Verdict:
    """What a live task with the default thresholds would have been told."""
    detector = Detector(Thresholds())
    for index, step in enumerate(trace.steps):
        if finding := detector.feed(step.as_move()):
            return Verdict(trace.id, trace.source, trace.label, index, finding.kind)
    return Verdict(trace.id, trace.source, trace.label)


def share(verdicts: Iterable[Verdict], label: str) -> Share:
    """Recall for the label `loop`, and false alarms for `healthy`."""
    flags = [verdict.flagged for verdict in verdicts if verdict.label == label]
    return Share(sum(flags), len(flags))


def by_source(verdicts: Sequence[Verdict]) -> dict[str, list[Verdict]]:
    groups: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        groups.setdefault(verdict.source or "(none)", []).append(verdict)
    return dict(sorted(groups.items()))
