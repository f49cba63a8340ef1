"""The detector's settings, its wording, and what it holds on to."""

import gc
import sys
import tracemalloc
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyward._errors import InvalidInput
from tallyward._json import MIB
from tallyward._loops import Detector, Move, Thresholds
from tests.loops.moves import call, delegations, findings, verdicts


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("repeats", value) for value in (1, -3, 2.5, "3", True, 1001)),
        *(("similarity", value) for value in (0, 1.1, float("nan"), "0.5", True)),
    ],
)
def test_a_bad_threshold_is_named(field: str, value: Any) -> None:
    with pytest.raises(InvalidInput, match=f"^{field} must be"):
        Thresholds(**{field: value})


def test_a_finding_shows_one_round() -> None:
    cycle = [*delegations([("Is it paid?", "Not yet.")]), call("pay", "{}", "Declined.", failed=True)]
    assert findings(cycle * 3)[0].text.splitlines() == [
        "The same 2 steps came 3 times in a row, with the same results:",
        "  lead to helper: Is it paid? -> Not yet.",
        "  clerk calls pay: {} -> failed: Declined.",
    ]


def test_a_finding_is_short_and_safe_to_print() -> None:
    cycle = [call("read", f"\x1b[2J{number}\n" * 1000, "\ud800" * 1000) for number in range(20)]
    text = findings(cycle * 3)[0].text
    assert len(text.splitlines()) == 10
    assert text.replace("\n", "").isprintable()


def test_a_long_text_is_not_kept() -> None:
    detector, text = Detector(Thresholds()), "word " * MIB
    references = sys.getrefcount(text)
    for _ in range(4):
        detector.feed(call("read", text, text))
        assert sys.getrefcount(text) == references


@pytest.mark.parametrize("period", [3, 10**6], ids=["looping", "healthy"])
def test_memory_does_not_grow(period: int) -> None:
    detector, held = Detector(Thresholds()), {}
    tracemalloc.start()
    try:
        for turn in range(2001):
            number = turn % period
            detector.feed(call(f"tool{number % 500}", f"find {number}", f"no {number}", failed=True))
            if turn in (100, 2000):
                gc.collect()
                held[turn] = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held[2000] < held[100] + 10_000


texts = st.text(st.sampled_from('ab Z1"\\u:{}.世\ud800'), max_size=12)
agents = st.sampled_from("ab")
moves = st.builds(
    Move, agents, st.none() | agents, st.none() | agents, texts, st.just("") | texts, st.booleans()
)


@given(st.lists(moves, max_size=30), st.integers(2, 4))
def test_any_moves_get_a_verdict(sequence: list[Move], repeats: int) -> None:
    assert verdicts(sequence, Thresholds(repeats=repeats))[:1] in ([], [None])
