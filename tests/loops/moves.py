"""Moves as the controller makes them, in prose and in JSON."""

import json
from collections.abc import Callable, Iterable

import pytest

from tallyward._loops import Detector, Finding, Move, Thresholds

Form = Callable[[str], str]


def as_prose(text: str) -> str:
    return text


def as_json(text: str) -> str:
    return json.dumps({"content_of_the_request": text + "\n", "maximum_results": 10, "language": "en"})


in_both_forms = pytest.mark.parametrize("form", [as_prose, as_json])


def call(action: str, input: str, result: str, *, agent: str = "clerk", failed: bool = False) -> Move:
    return Move(agent, None, action, input, result, failed)


def message(agent: str, to: str | None, text: str, *, failed: bool = False, identity: str = "") -> Move:
    return Move(agent, to, None, text, "", failed, identity)


def delegations(pairs: Iterable[tuple[str, str]], child: str = "helper") -> list[Move]:
    return [
        move for ask, reply in pairs for move in (message("lead", child, ask), message(child, "lead", reply))
    ]


def calls(pairs: Iterable[tuple[str, str]]) -> list[Move]:
    return [call("work", ask, answer) for ask, answer in pairs]


def over_the_board(pairs: Iterable[tuple[str, str]]) -> list[Move]:
    return [
        move for ask, reply in pairs for move in (message("lead", "out", ask), message("helper", "in", reply))
    ]


by_every_route = pytest.mark.parametrize("route", [calls, delegations, over_the_board])
Route = Callable[[Iterable[tuple[str, str]]], list[Move]]


def verdicts(moves: Iterable[Move], thresholds: Thresholds | None = None) -> list[Finding | None]:
    detector = Detector(thresholds or Thresholds())
    return [detector.feed(move) for move in moves]


def findings(moves: Iterable[Move], thresholds: Thresholds | None = None) -> list[Finding]:
    return [finding for finding in verdicts(moves, thresholds) if finding]
