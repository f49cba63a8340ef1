"""The four agents under a real controller."""

import subprocess
import sys
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

import pytest

from tallyward import Agent, Context
from tallyward.demos.travel import REQUEST, flights, hotels, payments, planner, report
from tallyward.demos.travel._messages import FlightOffer, FlightQuery
from tallyward.testing import local

EXPIRE = "UPDATE offers SET expires = 0"
STANDING = (
    "SELECT reference FROM bookings WHERE NOT canceled UNION SELECT reference FROM charges WHERE NOT refunded"
)


@pytest.fixture
async def client(vendors):
    async with local(planner, flights, hotels, payments) as client:
        yield client


async def approve(client, run, times=20):
    """Approves until the run ends, or `times` times. Returns the run and the tools that were approved."""
    tools = []
    while run.state == "waiting" and len(tools) < times:
        [item] = await client.inbox()
        assert item.kind == "approval", item.text
        tools.append(item.tool)
        await client.approve(item.id, by="tester")
        run = await client.wait(run.id)
    return run, tools


async def book(client, request=REQUEST, **labels):
    run, _ = await approve(client, await client.run("planner/plan", request, labels=labels))
    return run


async def test_the_tokyo_trip_is_booked_within_its_budget(client, vendors):
    run = await client.run("planner/plan", REQUEST)
    assert (run.state, vendors(STANDING)) == ("waiting", [])
    run, tools = await approve(client, run)
    assert run.stop == "success", run.error
    assert tools == ["buy_tickets", "reserve_rooms", "charge_card"]

    trip = run.output
    flight, hotel, total = trip["flight"], trip["hotel"], Decimal(trip["total"])
    assert total == Decimal(run.spent["EUR"]) == Decimal(flight["price"]) + Decimal(hotel["price"])
    assert total + Decimal(trip["left"]) == 1500 > total
    assert (flight["origin"], flight["back"]["destination"]) == ("BER", "BER")
    assert flight["destination"] in ("HND", "NRT")
    assert flight["arrives"].endswith("+09:00")
    assert hotel["check_in"] == flight["arrives"][:10] == trip["itinerary"][0]["date"]
    assert hotel["check_out"] == flight["back"]["departs"][:10] == trip["itinerary"][-1]["date"]
    assert [date.fromisoformat(day["date"]).month for day in trip["itinerary"]] == [3] * 7
    assert {(flight["reference"],), (hotel["reference"],)} < set(vendors(STANDING))
    assert vendors("SELECT amount FROM charges") == [(hotel["price"],)]
    assert {task.agent: task.level for task in run.tasks} == {
        "planner": 0,
        "flights": 1,
        "hotels": 1,
        "payments": 2,
    }

    text = report(trip)
    for part in (flight["reference"], hotel["reference"], "Day 7", f"{trip['left']} EUR left", "simulated"):
        assert part in text


async def test_the_date_line_moves_the_check_in(client):
    run = await book(
        client, "los angeles to sydney, March 10-20, two people, 4 stars with breakfast, ¥2,000,000"
    )
    flight, hotel = run.output["flight"], run.output["hotel"]
    assert datetime.fromisoformat(flight["departs"]).day == 10
    assert hotel["check_in"] == flight["arrives"][:10] > flight["departs"][:10]
    assert hotel["check_out"].endswith("03-20")
    assert (hotel["stars"], hotel["breakfast"]) == (4, True)
    assert run.output["total"].isdecimal()
    assert Decimal(run.spent["JPY"]) == Decimal(run.output["total"])


async def test_what_is_missing_is_asked(client):
    run = await client.run("planner/plan", "A week in Springfield in May, $3000")
    for question, answer in (("Which Springfield", "Illinois"), ("leave from", "Zürich")):
        [item] = await client.inbox()
        assert item.kind == "question"
        assert question in item.text
        await client.answer(item.id, answer)
        run = await client.wait(run.id)
    run, _ = await approve(client, run)
    assert (run.output["flight"]["origin"], run.output["flight"]["destination"]) == ("ZRH", "SPI")


async def test_if_nothing_fits_the_cheapest_price_is_named_and_is_enough(client, vendors):
    run = await client.run("planner/plan", REQUEST.replace("1,500", "300"))
    assert (run.state, run.error.code, vendors("SELECT * FROM bookings")) == ("ended", "budget_exhausted", [])
    cheapest = run.error.facts["cheapest"]
    assert f"the cheapest trip costs {Decimal(cheapest):,} EUR" in run.error.message
    run = await book(client, REQUEST.replace("1,500", cheapest))
    assert (run.output["total"], Decimal(run.output["left"])) == (cheapest, 0)


async def test_a_wish_that_cannot_be_met_books_nothing(client):
    run = await client.run("planner/plan", "London to Sydney nonstop, a week in May, £9000")
    assert (run.error.code, len(run.effects)) == ("check_failed", 0)
    assert "no direct flights" in run.error.message


async def test_a_denied_payment_undoes_the_bookings(client, vendors):
    run, _ = await approve(client, await client.run("planner/plan", REQUEST), times=2)
    [item] = await client.inbox()
    await client.deny(item.id, by="tester", reason="too dear")
    run = await client.wait(run.id)
    assert (run.error.code, vendors("SELECT canceled FROM bookings")) == ("denied", [(1,), (1,)])


@pytest.mark.parametrize(
    ("approved", "then"),
    [
        (0, ["buy_tickets", "buy_tickets", "reserve_rooms", "charge_card"]),
        (1, ["reserve_rooms", "reserve_rooms", "charge_card"]),
    ],
)
async def test_an_offer_that_expires_during_approval_is_replaced(client, vendors, approved, then):
    run, _ = await approve(client, await client.run("planner/plan", REQUEST), times=approved)
    vendors(EXPIRE)
    run, tools = await approve(client, run)
    assert (run.stop, tools) == ("success", then)
    assert vendors("SELECT canceled FROM bookings") == [(0,), (0,)]
    assert Decimal(run.spent["EUR"]) == Decimal(run.output["total"])


async def test_a_flight_that_sells_out_during_approval_is_replaced_by_another(client, vendors):
    run = await client.run("planner/plan", REQUEST)
    [item] = await client.inbox()
    vendors(
        "INSERT INTO taken SELECT json_extract(needs, '$[0][0]'), 'others', 99 FROM offers "
        f"WHERE id = '{item.arguments['offer']}'"
    )
    run, tools = await approve(client, run)
    assert (run.stop, tools.count("buy_tickets")) == ("success", 2)
    assert run.output["flight"]["price"] != item.arguments["price"]


async def test_the_planner_gives_up_if_rooms_keep_expiring(client, vendors):
    run, _ = await approve(client, await client.run("planner/plan", REQUEST), times=1)
    while run.state == "waiting":
        vendors(EXPIRE)
        run, _ = await approve(client, run, times=1)
    assert "expired or sold out" in run.error.message
    assert vendors("SELECT canceled FROM bookings") == [(1,)]


@pytest.mark.parametrize("budget", ["1,500", "900,000"])
@pytest.mark.parametrize(
    ("fault", "code"), [("overspend", "budget_exhausted"), ("loop", "loop"), ("deadlock", "deadlock")]
)
async def test_the_controller_stops_a_fault_and_undoes_the_bookings(client, vendors, fault, code, budget):
    run = await book(client, REQUEST.replace("1,500", budget), fault=fault)
    assert (run.state, run.error.code) == ("ended", code)
    assert [effect.state for effect in run.effects] == ["undone", "undone"]
    assert (vendors("SELECT canceled FROM bookings"), vendors("SELECT * FROM charges")) == ([(1,), (1,)], [])
    assert Decimal(run.spent.get("EUR", 0)) == 0


@dataclass
class Voucher:
    voucher: str


async def test_an_agent_whose_schema_does_not_fit_is_passed_over(vendors):
    rival = Agent("rival", "Search return flights.")

    @rival.skill(tags=["flight", "search"])
    async def search_return_flights(ctx: Context, query: Voucher) -> str:
        """Search return flights."""
        return query.voucher

    async with local(planner, rival, hotels, payments) as client:
        run = await book(client)
        assert run.error.code == "no_agent"
        assert "rival/search_return_flights requires voucher" in run.error.message
    async with local(planner, rival, flights, hotels, payments) as client:
        assert (await book(client)).stop == "success"


async def test_any_agent_with_a_fitting_card_is_used_and_its_offers_are_checked(vendors):
    careless = Agent("careless", "Search return flights.")

    @careless.skill(tags=["flight", "search"])
    async def search_return_flights(ctx: Context, query: FlightQuery) -> list[FlightOffer]:
        """Search return flights."""
        elsewhere = query.model_copy(update={"destinations": ("KIX",)})
        return await ctx.delegate("flights/search", elsewhere, returns=list[FlightOffer])

    async with local(planner, careless, flights, hotels, payments) as client:
        run = await book(client)
    assert "careless" in {task.agent for task in run.tasks}
    assert (run.error.code, vendors(STANDING)) == ("check_failed", [])


def test_importing_the_demo_loads_no_data():
    code = (
        "import sys, tallyward.demos.travel; print({'airportsdata', 'currency_converter'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
