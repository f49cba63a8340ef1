"""`tallyward eval loops`."""

import gzip
import json
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import pytest

from tallyward._errors import InvalidInput
from tallyward._json import MIB
from tallyward.cli import _eval
from tallyward.evaluation import _traces


def step(input: Any, observation: Any = "ok", **more: Any) -> dict[str, Any]:
    return {
        "agent": "clerk",
        "kind": "tool",
        "action": "look",
        "input": input,
        "observation": observation,
        **more,
    }


STUCK = {"id": "stuck", "source": "shop", "label": "loop", "steps": [step("première\u2028étagère")] * 4}
BUSY = {"id": "busy", "source": "bank", "label": "healthy", "steps": [step({"id": n}) for n in range(9)]}


def lines(*traces: dict[str, Any]) -> str:
    return "".join(json.dumps(trace, ensure_ascii=False) + "\n" for trace in traces)


@pytest.fixture
def evaluate(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> Any:
    async def evaluate(content: str | bytes, *, as_json: bool = True) -> Any:
        file = tmp_path / "traces"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        await _eval.loops(file, as_json)
        printed = capsys.readouterr().out
        return json.loads(printed) if as_json else printed.splitlines()

    return evaluate


SAVED_AS: dict[str, Callable[[str], bytes]] = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "joined": lambda text: text.replace("\n", "\n\ufeff").encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=list(SAVED_AS))
async def test_each_trace_gets_a_verdict(evaluate: Any, save: Callable[[str], bytes]) -> None:
    assert await evaluate(save(lines(STUCK, BUSY))) == [
        {"id": "stuck", "flagged": True, "step": 2, "kind": "cycle"},
        {"id": "busy", "flagged": False, "step": None, "kind": None},
    ]


async def test_labelled_traces_are_scored_and_others_listed(evaluate: Any) -> None:
    missed, bare = {**BUSY, "label": "loop"}, {"steps": STUCK["steps"]}
    assert await evaluate(lines(STUCK, BUSY, missed, bare), as_json=False) == [
        "SOURCE  RECALL        FALSE ALARMS",
        "bank    0/1 (0.0%)    0/1 (0.0%)",
        "shop    1/1 (100.0%)  -",
        "total   1/2 (50.0%)   0/1 (0.0%)",
        "",
        "Flagged 1 of 1 unlabelled trace.",
        "TRACE   STEP  KIND",
        "line 4  2     cycle",
    ]


async def test_a_hash_tells_cut_texts_apart(evaluate: Any) -> None:
    steps = [step("next", "the same beginning", observation_hash=f"{n:08}") for n in range(9)]
    assert not (await evaluate(lines({"steps": steps})))[0]["flagged"]


async def test_the_hash_of_an_uncut_text_does_not_make_its_timestamp_count(evaluate: Any) -> None:
    results = [f"pending at 09:30:0{n}" for n in range(3)]
    steps = [step("state", each, observation_hash=sha256(each.encode()).hexdigest()[:8]) for each in results]
    assert (await evaluate(lines({"steps": steps})))[0]["flagged"]


async def test_an_empty_file_has_no_verdicts(evaluate: Any) -> None:
    assert await evaluate("\n") == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"steps": [', "truncated"),
        ("[]", "Expected `object`"),
        ('{"id": "x"}', "missing required field `steps`"),
        ('{"steps": [{"agent": "a"}]}', "missing required field `input`"),
        ('{"steps": [], "label": "lop"}', "'lop'"),
        ('{"steps": [{"input": ' + "[" * 100_000, "recursion"),
    ],
    ids=lambda value: value[:30],
)
async def test_a_bad_line_is_named(evaluate: Any, line: str, cause: str) -> None:
    with pytest.raises(InvalidInput, match=f"line 3 is not a trace: .*{cause}"):
        await evaluate(f"{lines(BUSY)}\n{line}\n")


async def test_a_damaged_archive_is_refused(evaluate: Any) -> None:
    with pytest.raises(InvalidInput, match="damaged gzip file"):
        await evaluate(gzip.compress(lines(BUSY).encode())[:-12])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
async def test_a_file_past_the_limit_is_refused(
    evaluate: Any, monkeypatch: pytest.MonkeyPatch, pack: Callable[[bytes], bytes]
) -> None:
    monkeypatch.setattr(_traces, "MAX_FILE", MIB)
    with pytest.raises(InvalidInput, match="larger than the limit of 1 MiB"):
        await evaluate(pack(b"\n" * (MIB + 1)))


async def test_a_missing_file_is_refused(tmp_path: Path) -> None:
    with pytest.raises(InvalidInput, match="Cannot read"):
        await _eval.loops(tmp_path / "absent", as_json=True)
