import copy
import pickle
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyward._budget import (
    Budget,
    budget_of,
    describe,
    limits_of,
    read_amounts,
    read_limits,
    read_seconds,
    write_amounts,
)
from tallyward._errors import InvalidInput

NOON = datetime(2030, 3, 1, 12, tzinfo=UTC)


def refusal(**limits):
    with pytest.raises(InvalidInput) as caught:
        read_limits(limits)
    return caught.value


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (0.1, "0.1"),
        (1e-7, "0.0000001"),
        (" 19.90 ", "19.90"),
        ("1_500", "1500"),
        ("1.5e3", "1500"),
        (-0.0, "0.0"),
        (Decimal("1e-12"), "0.000000000001"),
        ("1e-13", "0.000000000001"),
        ("999999999999999.999999999999", "999999999999999.999999999999"),
    ],
)
def test_amounts_are_exact_and_round_only_up(given, written):
    assert write_amounts(read_amounts({"EUR": given})) == {"EUR": written}


@pytest.mark.parametrize(
    "value",
    [
        -1,
        "-0.01",
        10**15,
        "1,500",
        "1.500,00",
        "€5",
        "",
        True,
        None,
        [1],
        float("nan"),
        float("inf"),
        "1e999",
    ],
)
def test_what_is_not_a_plain_amount_is_refused(value):
    error = refusal(EUR=value)
    assert (error.field, error.message[:11]) == ("EUR", "EUR must be")


@pytest.mark.parametrize("name", ["EUR", "time", "deadline"])
def test_enormous_values_are_refused_at_once(name):
    for value in (10**5000, [10**5000], "9" * 1_000_000 + "x"):
        assert len(str(refusal(**{name: value}))) < 200


def test_a_refused_number_is_shown_as_it_was_written():
    assert refusal(cost=Decimal("Infinity")).message.endswith("not Infinity.")


def test_counts_are_whole():
    assert read_limits({"steps": 3.0, "tokens": "1e3", "depth": 100}) == {
        "steps": 3,
        "tokens": 1000,
        "depth": 100,
    }
    assert "whole number" in refusal(steps=2.5).message
    assert "at most 100" in refusal(depth=101).message


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        (90, "90"),
        ("90", "90"),
        (0.1, "0.1"),
        ("250ms", "0.25"),
        ("1h30m", "5400"),
        (" 1.5 Hours ", "5400"),
        ("2 days 1 s", "172801"),
        ("36500d", "3153600000"),
        (timedelta(minutes=2), "120"),
    ],
)
def test_durations_become_seconds(given, seconds):
    assert read_seconds("time", given) == Decimal(seconds)


@pytest.mark.parametrize(
    "given",
    ["", "soon", "-5m", "1h30", "1,5h", "1.2.5h", "3 months", "1:30", "36500d1s", timedelta(seconds=-1)],
)
def test_what_is_not_clearly_a_duration_is_refused(given):
    assert refusal(time=given).field == "time"


@pytest.mark.parametrize("given", [NOON, "2030-03-01T12:00Z", "2030-03-01T21:00+09:00", "1898596800"])
def test_a_deadline_is_unix_time(given):
    assert read_limits({"deadline": given}) == {"deadline": 1898596800}


@pytest.mark.parametrize("given", [NOON.replace(tzinfo=None), "2030-03-01", "60", "1e99", "tomorrow"])
def test_a_deadline_must_be_a_moment_with_a_zone(given):
    assert "with its zone" in refusal(deadline=given).message


def test_a_misspelt_meter_is_never_taken_for_a_new_one():
    assert "Did you mean 'steps'?" in refusal(step=1).message
    assert "lower case" in refusal(Steps=1).message
    assert "capital" in refusal(eur=1).suggestion
    assert "not a named meter" in refusal(meters={"steps": 1}).message
    assert "must map meters" in refusal(meters=5).message


def test_a_meters_name_may_have_64_characters():
    assert read_limits({"M" * 64: 1}) == {"M" * 64: 1}
    assert "is not a meter" in refusal(**{"M" * 65: 1}).message


def test_a_step_cannot_spend_time():
    with pytest.raises(InvalidInput, match="'time' is not a meter"):
        read_amounts({"time": 1})


def test_a_budget_has_typed_fields_and_survives_the_wire():
    budget = Budget(steps=0, cost="0.50", risk=1, time="90s", deadline=NOON, meters={"EUR": 1500})
    assert (budget.steps, budget.cost, budget.risk, budget.tokens) == (0, Decimal("0.50"), 1, None)
    assert (budget.time, budget.deadline, budget.meters) == (timedelta(seconds=90), NOON, {"EUR": 1500})
    assert budget_of(read_limits(write_amounts(limits_of(budget)))) == budget


def test_a_budget_is_a_value():
    budget = Budget(steps=5, meters={"EUR": 10})
    assert {budget, copy.deepcopy(budget), pickle.loads(pickle.dumps(budget))} == {budget}
    assert repr(budget) == "Budget(steps=5, meters={'EUR': Decimal('10')})"
    assert describe(limits_of(budget)) == "steps 5, EUR 10"
    with pytest.raises(AttributeError):
        budget.steps = 6


def test_only_a_budget_gives_limits():
    assert limits_of(None) == limits_of(Budget()) == {}
    with pytest.raises(InvalidInput, match="must be a Budget"):
        limits_of({"steps": 5})


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.sampled_from(["steps", "cost", "time", "deadline", "EUR"]),
    st.text("019._-+ehms ", max_size=8) | st.floats() | st.decimals() | st.integers(),
)
def test_whatever_is_accepted_reads_back_the_same(name, value):
    try:
        limits = read_limits({name: value})
    except InvalidInput as error:
        assert error.field == name
    else:
        assert limits[name] >= 0
        assert read_limits(write_amounts(limits)) == limits
