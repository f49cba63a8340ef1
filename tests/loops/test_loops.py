"""Loops that must be found."""

import json
from collections.abc import Callable

import pytest

from tallyward._json import MIB
from tallyward._loops import Move, Thresholds
from tests.loops.moves import (
    Form,
    Route,
    by_every_route,
    call,
    calls,
    delegations,
    findings,
    in_both_forms,
    message,
    over_the_board,
    verdicts,
)

BACK_AND_FORTH = [
    (
        "Please confirm the budget for the Lisbon trip.",
        "I need the dates of the trip before I confirm the budget.",
    ),
    (
        "Could you confirm the Lisbon trip budget first?",
        "Before I can confirm a budget, I need the trip dates.",
    ),
    (
        "The budget for Lisbon needs confirming, please.",
        "Send the dates first, then I can confirm the budget.",
    ),
    ("I still need you to confirm the trip budget.", "Without the trip dates I cannot confirm the budget."),
    (
        "First confirm the budget, then I send the dates.",
        "The dates first, please. Then I confirm the budget.",
    ),
    ("Can you please confirm that Lisbon budget?", "I still need dates for the trip to confirm its budget."),
]
QUERIES = {
    "english": [
        "cheap hotels in Lisbon",
        "Lisbon cheap hotel",
        "cheap Lisbon hotels downtown",
        "hotels downtown Lisbon, cheap",
        "best cheap hotel in downtown Lisbon",
        "Lisbon hotels cheap",
    ],
    "russian": [
        "дешёвые гостиницы в Лиссабоне",
        "Лиссабон дешёвые гостиницы",
        "гостиницы в Лиссабоне, дешёвые номера",
        "дешёвые номера, гостиницы, Лиссабон",
        "Лиссабон: дешёвые номера в гостинице",
        "гостиницы Лиссабона, номера дешёвые",
    ],
    "chinese": [
        "里斯本便宜酒店",
        "便宜酒店里斯本",
        "里斯本的便宜酒店",
        "酒店便宜里斯本",
        "便宜的里斯本酒店",
        "酒店里斯本便宜",
    ],
}
HOTELS = ["Casa Azul near the castle", "Pensão Central by the station", "River Lodge with breakfast"]


@in_both_forms
@pytest.mark.parametrize("agents", [1, 3])
@pytest.mark.parametrize("period", [*range(1, 9), 16, 32])
def test_a_cycle_is_found_as_its_third_round_ends(form: Form, agents: int, period: int) -> None:
    cycle = [call("look", form(f"shelf {n}"), form("empty"), agent=f"a{n % agents}") for n in range(period)]
    found = verdicts(cycle * 5)
    assert not any(found[: 3 * period - 1])
    assert all(finding and finding.kind == "cycle" for finding in found[3 * period - 1 :])


@in_both_forms
@by_every_route
@pytest.mark.parametrize("period", range(1, 9))
def test_a_cycle_by_any_route(form: Form, route: Route, period: int) -> None:
    cycle = route((form(f"check shelf {n}"), form("empty")) for n in range(period))
    assert all(verdicts(cycle * 4)[3 * len(cycle) - 1 :])


STAMPED: list[Callable[[int], str]] = [
    lambda n: f"pending as of 2026-05-01T09:30:{n:02}.{n}Z",
    lambda n: f"[9:{n:02}:00] pending",
    lambda n: f"pending, version {n}",
    lambda n: f"pending (v1.{n})",
    lambda n: f"pending, checked in {n / 7:.2f}s",
    lambda n: json.dumps({"state": "pending", "version": n, "updated_at": 1780000000.5 + n}),
    lambda n: json.dumps({"state": "pending", "ts": 1780000000 + n, "took_ms": n}),
    lambda n: json.dumps(
        {"version": n, "log": "größer " * 5000, "timestamp": 1780000000 + n}, ensure_ascii=False
    ),
]


@in_both_forms
@pytest.mark.parametrize("route", [calls, delegations])
@pytest.mark.parametrize("result", STAMPED)
def test_timestamps_and_versions_are_no_news(form: Form, route: Route, result: Callable[[int], str]) -> None:
    wrap = form if result(0)[0] != "{" else str
    assert verdicts(route((form("state of my order"), wrap(result(n))) for n in range(8, 11)))[-1]


def test_a_cycle_with_huge_results() -> None:
    assert findings([call("read", "{}", "x" * MIB)] * 3)


def test_known_moves_in_no_fixed_order() -> None:
    moves = [call("open", f"door {door}", "locked") for door in "1231321312"]
    assert verdicts(moves)[-1]


@in_both_forms
@pytest.mark.parametrize("route", [delegations, over_the_board])
def test_two_agents_hand_one_matter_back_and_forth(form: Form, route: Route) -> None:
    found = verdicts(route((form(ask), form(reply)) for ask, reply in BACK_AND_FORTH))
    assert all(finding and finding.kind == "conversation" for finding in found[7:])


@in_both_forms
def test_one_question_gets_one_answer_in_new_words(form: Form) -> None:
    assert findings(delegations((form(BACK_AND_FORTH[0][0]), form(reply)) for _, reply in BACK_AND_FORTH))


@in_both_forms
@pytest.mark.parametrize("ring", ["ab", "abc"])
def test_a_chain_of_delegations_is_found_within_eight(form: Form, ring: str) -> None:
    texts = [text for pair in BACK_AND_FORTH for text in pair][:8]
    chain = (
        message(ring[n % len(ring)], ring[(n + 1) % len(ring)], form(text)) for n, text in enumerate(texts)
    )
    assert findings(chain)


@in_both_forms
@pytest.mark.parametrize("queries", QUERIES.values(), ids=list(QUERIES))
@pytest.mark.parametrize("results", ["same", "shuffled", "none"])
def test_reworded_searches_that_return_what_is_known(form: Form, queries: list[str], results: str) -> None:
    def result(turn: int) -> str:
        turn = turn % 3 if results == "shuffled" else 0
        return "[]" if results == "none" else json.dumps(HOTELS[turn:] + HOTELS[:turn])

    found = verdicts(calls((form(query), result(turn)) for turn, query in enumerate(queries)))
    assert {finding.kind for finding in found if finding} == {"thrashing"}


@in_both_forms
def test_searches_with_synonyms_that_find_the_same(form: Form) -> None:
    queries = [f"{word} hotels in Lisbon" for word in ["cheap", "budget", "affordable", "low cost", "modest"]]
    assert all(verdicts(calls((form(query), json.dumps(HOTELS)) for query in queries))[3:])


@in_both_forms
@pytest.mark.parametrize("inputs", [["book the room"] * 3, QUERIES["english"][:3]], ids=["same", "reworded"])
def test_the_same_error_again_and_again(form: Form, inputs: list[str]) -> None:
    found = verdicts(call("book", form(each), "The card was declined.", failed=True) for each in inputs)
    assert found[-1] and found[-1].kind == "errors"
    assert "The card was declined." in found[-1].text


def test_a_child_that_keeps_failing() -> None:
    failure = [message("lead", "bank", '"pay"'), message("bank", "lead", "Declined.", failed=True)]
    assert {finding.kind for finding in findings(failure * 5)} == {"errors"}


def test_edits_that_never_change_the_error() -> None:
    run = call("run", "{}", "ImportError: no module named shop", failed=True)
    found = verdicts(move for line in range(6) for move in (call("edit", f"line {line}", "saved"), run))
    assert not any(found[:-1])
    assert found[-1] and found[-1].kind == "errors"


@pytest.mark.parametrize(
    "loop",
    [
        [call("look", "shelf", "empty")] * 6,
        delegations(BACK_AND_FORTH),
        calls((query, "[]") for query in QUERIES["english"]),
    ],
    ids=["cycle", "conversation", "thrashing"],
)
def test_new_information_ends_a_loop(loop: list[Move]) -> None:
    found = verdicts([*loop, call("weather", "Porto", "Rain until Sunday."), loop[0]])
    assert found[-3]
    assert found[-2:] == [None, None]


@pytest.mark.parametrize("repeats", [2, 3, 5, 100])
def test_repeats_sets_the_patience(repeats: int) -> None:
    found = verdicts([call("look", "shelf", "empty")] * repeats, Thresholds(repeats=repeats))
    assert found[-1] and not any(found[:-1])


def test_full_similarity_allows_no_new_word() -> None:
    assert not findings(delegations(BACK_AND_FORTH), Thresholds(similarity=1))
