"""Work that looks repetitive and must never be flagged."""

import json
import random
import uuid
from collections.abc import Callable, Iterator
from itertools import product

import pytest

from tallyward._json import MIB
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
)

GIVEN_NAMES = "Ada Ben Cleo Dev Eli Fay Gus Hana Ivo Jo Kai Lea Max Nia Omar Pia Raj Sue Tom Uma"
FIRST = GIVEN_NAMES.split()
LAST = [
    f"{start}{end}"
    for start, end in product(["Ash", "Brad", "Stan", "Wood", "Nor"], ["ford", "ley", "ton", "well", "by"])
]
NAMES = [f"{first} {last}" for first, last in product(FIRST, LAST)]
IDS = {
    "numbers": [str(number) for number in range(500)],
    "uuids": [str(uuid.uuid5(uuid.NAMESPACE_OID, name)) for name in NAMES],
    "names": NAMES,
    "shuffled names": random.Random(1).sample(NAMES, 500),
    "names of any length": [
        " ".join(random.Random(name).sample(FIRST[:12], len(name) % 3)) + f" {name}" for name in NAMES
    ],
    "words": [name.replace(" ", "").lower() for name in NAMES],
    "addresses": [f"{name.replace(' ', '.').lower()}@example.com" for name in NAMES],
    "times": [f"2026-05-01T{minute // 60:02}:{minute % 60:02}:00Z" for minute in range(500)],
    "chinese names": [
        "".join(name) for name in product("王李张刘陈", "伟芳娜敏静丽强磊军洋", "明华平刚英玉兰红梅杰")
    ],
}
INSTRUCTION = (
    "Please review the account of {0} with care. Check the billing address, compare the open invoices with "
    "the payments received, note anything unusual, and reply with a short verdict on {0} when you are done."
)
ESSAY = (
    "Our town should build a second bridge over the river. The old crossing carries twice the traffic that "
    "it was designed for, and every repair closes the only road to the hospital. A new bridge would shorten "
    "the journey to school, bring customers to the shops on the east bank, and let buses keep their "
    "timetable. The cost is high, but the cost of waiting grows with every winter that passes."
)
ADJECTIVES = (
    "really narrow urgent modern daily local busy sturdy quiet safer northern costly public fragile swift "
    "elderly crowded vital distant wooden"
)
ADDITIONS = ADJECTIVES.split()
REMARKS = [
    "Better. Please make the opening more vivid.",
    "Better, but please make the argument about cost more concrete.",
    "Good. The ending is still weak, please make it stronger.",
    "Please make the argument about the hospital stronger.",
    "The opening is good now. Make the ending more vivid.",
]

for_every_kind_of_id = pytest.mark.parametrize("ids", IDS.values(), ids=list(IDS))


@in_both_forms
@for_every_kind_of_id
@pytest.mark.parametrize("template", ["{}", "find the customer record of {}"])
@pytest.mark.parametrize("answer", ["ok", "not found", "No record of {} was found in the customer database."])
def test_a_batch_with_one_answer(form: Form, ids: list[str], template: str, answer: str) -> None:
    assert not findings(calls((form(template.format(each)), form(answer.format(each))) for each in ids))


@in_both_forms
@for_every_kind_of_id
def test_a_batch_in_which_every_call_fails(form: Form, ids: list[str]) -> None:
    assert not findings(call("find", form(f"customer {each}"), "not found", failed=True) for each in ids)


@in_both_forms
@for_every_kind_of_id
@pytest.mark.parametrize("checks", [["status"], ["status", "commit", "status"]])
def test_a_batch_that_checks_its_status(form: Form, ids: list[str], checks: list[str]) -> None:
    after = [call(check, "{}", form("all is well")) for check in checks]
    assert not findings(move for each in ids for move in (call("send", form(each), form("ok")), *after))


@in_both_forms
@for_every_kind_of_id
@pytest.mark.parametrize("length", [1, 10])
def test_delegations_from_a_template(form: Form, ids: list[str], length: int) -> None:
    padding = ESSAY * (length - 1)
    asks = (form(f"{padding} {INSTRUCTION.format(each)} {padding}") for each in ids)
    assert not findings(delegations((ask, form("ok")) for ask in asks))


@in_both_forms
@by_every_route
def test_a_batch_with_several_templates(form: Form, route: Route) -> None:
    templates = ["send the invoice to {}", "ask {} to pay the invoice", "send {} a reminder to pay"]
    asks = (template.format(name) for name in IDS["shuffled names"][:100] for template in templates)
    assert not findings(route((form(ask), form("done")) for ask in asks))


@in_both_forms
def test_one_question_for_many_agents(form: Form) -> None:
    pair = (form("Do you approve the plan?"), form("I approve the plan."))
    assert not findings(move for name in FIRST for move in delegations([pair], child=name))


def test_the_same_words_with_different_work_behind_them() -> None:
    ask = message("lead", "helper", '"take the next job"')
    replies = (message("helper", "lead", '"done"', identity=str(job)) for job in range(100))
    assert not findings(move for reply in replies for move in (ask, reply))


@by_every_route
@pytest.mark.parametrize("ask", ['{{"page": {}}}', "next page, please"])
@pytest.mark.parametrize("rows", [1, 3, 50])
@pytest.mark.parametrize("ids", ["numbers", "shuffled names"])
@pytest.mark.parametrize(
    "row", ['{{"who": "{}", "state": "shipped"}}', "The order of {} was shipped on time."]
)
def test_paging(route: Route, ask: str, rows: int, ids: str, row: str) -> None:
    lines = [row.format(each) for each in IDS[ids]]
    pages = (", ".join(lines[start : start + rows]) for start in range(0, len(lines), rows))
    assert not findings(route((ask.format(number), page) for number, page in enumerate(pages)))


def drafts(text: str, rounds: int = 40) -> Iterator[str]:
    words, chance = text.split(), random.Random(2)
    for turn in range(rounds):
        place, word = chance.randrange(len(words)), ADDITIONS[turn % len(ADDITIONS)]
        words[place : place + turn % 3] = [word]
        yield " ".join(words)


@in_both_forms
@by_every_route
@pytest.mark.parametrize("text", [ESSAY[:80], ESSAY, ESSAY * 20], ids=["short", "medium", "long"])
@pytest.mark.parametrize("critic_leads", [False, True])
def test_a_draft_that_keeps_improving(form: Form, route: Route, text: str, critic_leads: bool) -> None:
    pairs = [(form(draft), form(REMARKS[turn % 5])) for turn, draft in enumerate(drafts(text))]
    assert not findings(route(pair[::-1] if critic_leads else pair for pair in pairs))


@in_both_forms
def test_a_note_that_grows_and_is_saved(form: Form) -> None:
    words = ESSAY.split()
    assert not findings(calls((form(" ".join(words[:end])), '"saved"') for end in range(3, len(words))))


@in_both_forms
@by_every_route
@pytest.mark.parametrize("buyer_moves", [False, True])
def test_a_negotiation_that_converges(form: Form, route: Route, buyer_moves: bool) -> None:
    bids = ["I can offer {} for the car.", "For the car, my offer is {}.", "{} is what I can offer."]
    asks = ["That is too low, I need {}.", "I need {}, that offer is too low."]
    pairs = (
        (bids[turn % 3].format(500 + turn * buyer_moves), asks[turn % 2].format(900 - turn))
        for turn in range(100)
    )
    assert not findings(route((form(bid), form(ask)) for bid, ask in pairs))


def halves(words: list[str]) -> Iterator[list[str]]:
    yield words
    if len(words) > 1:
        yield from halves(words[: len(words) // 2])
        yield from halves(words[len(words) // 2 :])


SHRINKING = {
    "countdown": [f"Count down from {number}, please." for number in range(100, 0, -1)],
    "list": [json.dumps(FIRST[start:]) for start in range(20)],
    "numbers": [json.dumps(list(range(end))) for end in range(50, 0, -1)],
    "sentence": [" ".join(ESSAY.split()[:end]) for end in range(30, 0, -1)],
    "halves": [f"sort {' '.join(part)}" for part in halves(ADDITIONS)],
}


@in_both_forms
@pytest.mark.parametrize("inputs", SHRINKING.values(), ids=list(SHRINKING))
def test_recursion_on_a_shrinking_input(form: Form, inputs: list[str]) -> None:
    assert not findings(
        message("ab"[depth % 2], "ba"[depth % 2], form(each)) for depth, each in enumerate(inputs)
    )
    assert not findings(message("a", "a", form(each)) for each in inputs)
    assert not findings(calls((form(each), "null") for each in inputs))


def test_the_same_values_in_another_order() -> None:
    squares = (
        json.dumps({"x": x, "y": y, "lit": lit}) for x, y, lit in product(range(3), range(3), [True, False])
    )
    assert not findings(calls((square, '"ok"') for square in squares))


@in_both_forms
@pytest.mark.parametrize("failed", [False, True])
def test_editing_and_running_with_progress(form: Form, failed: bool) -> None:
    moves = []
    for turn, source in enumerate(drafts(ESSAY)):
        moves.append(call("edit", form(source), form("saved")))
        moves.append(
            call("run", form("pytest"), form(f"{40 - turn} failed, {turn} passed in 0.5s"), failed=failed)
        )
    assert not findings(moves)


@in_both_forms
def test_searches_on_one_subject_that_keep_finding_more(form: Form) -> None:
    queries = ["river bridge cost", "cost of a river bridge", "bridge over river, cost", "the bridge cost"]
    results = ESSAY.split(". ")
    assert not findings(
        calls((form(query), form(result)) for query, result in zip(queries, results, strict=True))
    )


@by_every_route
@pytest.mark.parametrize("filler", ["lorem ipsum ", "größer 世界 "])
@pytest.mark.parametrize(
    "ask", [lambda turn: "read the log", lambda turn: REMARKS[turn % 5]], ids=["same", "reworded"]
)
def test_results_that_differ_only_far_inside(route: Route, filler: str, ask: Callable[[int], str]) -> None:
    half = filler * (MIB // 2 // len(filler))
    assert not findings(route((ask(turn), f"{half}{turn:04}{half}") for turn in range(20)))
