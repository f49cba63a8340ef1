"""The `eval` commands."""

from collections.abc import Sequence
from pathlib import Path

from tallyward.cli import _render
from tallyward.cli._process import out, out_json, say
from tallyward.evaluation._loops import Verdict, by_source, judge, share
from tallyward.evaluation._traces import read_traces


async def loops(file: Path, as_json: bool) -> None:
    verdicts = [judge(trace) for trace in read_traces(file)]
    if as_json:
        out_json([{"id": v.id, "flagged": v.flagged, "step": v.step, "kind": v.kind} for v in verdicts])
    elif verdicts:
        parts = []
        if labelled := [verdict for verdict in verdicts if verdict.label]:
            parts.append(_scores(labelled))
        if unlabelled := [verdict for verdict in verdicts if not verdict.label]:
            parts.append(_flags(unlabelled))
        out("\n\n".join(parts))
    else:
        say(f"{file} holds no traces.")


def _scores(verdicts: Sequence[Verdict]) -> str:
    groups = [*by_source(verdicts).items(), ("total", verdicts)]
    rows = ([name, str(share(group, "loop")), str(share(group, "healthy"))] for name, group in groups)
    return _render.table(["SOURCE", "RECALL", "FALSE ALARMS"], rows)


def _flags(verdicts: Sequence[Verdict]) -> str:
    rows = [[str(v.id), str(v.step), str(v.kind)] for v in verdicts if v.flagged]
    summary = f"Flagged {len(rows)} of {len(verdicts)} unlabelled trace{'s' * (len(verdicts) > 1)}."
    return f"{summary}\n{_render.table(['TRACE', 'STEP', 'KIND'], rows)}" if rows else summary
