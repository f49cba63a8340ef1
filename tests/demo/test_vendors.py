from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from tallyward import NotDone
from tallyward.demos.travel import REQUEST
from tallyward.demos.travel._messages import Dates, FlightQuery, RoomQuery, Wishes
from tallyward.demos.travel._vendors._agency import Agency
from tallyward.demos.travel._vendors._airline import Airline
from tallyward.demos.travel._vendors._bank import Bank
from tallyward.demos.travel._vendors._database import Database
from tallyward.demos.travel._vendors._inventory import OFFER_LASTS, Inventory, Need, Quote
from tallyward.demos.travel._vendors._timetable import flights_on
from tallyward.demos.travel._world._airports import load_airports
from tallyward.demos.travel._world._atlas import load_atlas
from tallyward.demos.travel._world._money import load_rates

NOW = datetime(2027, 1, 13, 12, tzinfo=UTC)
MARCH_10 = date(2027, 3, 10)


@pytest.fixture
def database(tmp_path):
    return lambda seed="0", now=NOW: Database(tmp_path / "vendors.db", seed, lambda: now)


def fares(database, origin="BER", destination="HND", **changes):
    query = {
        "dates": Dates(leave_on=(MARCH_10,), nights=6),
        "travellers": 1,
        "direct": False,
        "currency": "EUR",
    }
    query |= {"origins": (origin,), "destinations": (destination,)} | changes
    return Airline(database, load_airports(), load_rates()).search(FlightQuery(**query))


def rooms(database, check_in=MARCH_10, **changes):
    query = {"place": load_atlas().towns("tokyo")[0], "travellers": 1, "wishes": Wishes(), "currency": "EUR"}
    query |= {"check_in": check_in, "check_out": check_in + timedelta(6)} | changes
    return Agency(database, load_rates()).search(RoomQuery(**query))


def legs(origin, destination, day=MARCH_10):
    route = load_airports()[origin], load_airports()[destination]
    return [flight.leg for seed in "abcdefgh" for flight in flights_on(day, *route, seed=seed, now=NOW)]


def seats(database, stock):
    """An inventory, with an offer of one seat out of `stock` for 10 EUR."""
    inventory = Inventory(database, "FL")
    [(offer, _, _)] = inventory.offer([[("seat", Quote(Decimal(10), "EUR", [Need("seat", 1, stock)]))]], 1)
    return inventory, offer


def refusal(call, *arguments, **keywords):
    with pytest.raises(NotDone) as caught:
        call(*arguments, **keywords)
    return caught.value.facts["reason"]


def test_prices_follow_the_seed(database):
    assert fares(database("a"))[0].price == fares(database("a"))[0].price != fares(database("b"))[0].price
    assert rooms(database("a"))[0].price == rooms(database("a"))[0].price != rooms(database("b"))[0].price


def test_prices_follow_distance_and_season(database):
    assert fares(database(), destination="FCO")[0].price * 2 < fares(database())[0].price
    assert rooms(database(), date(2027, 2, 1))[0].price < rooms(database(), date(2027, 7, 19))[0].price


def test_prices_are_converted_and_rounded(database):
    euros, yen = fares(database())[0].price, fares(database(), currency="JPY")[0].price
    assert yen.as_tuple().exponent == 0
    assert abs(yen - euros * load_rates()["JPY"]) < 2


def test_wishes_narrow_the_offers(database):
    assert {
        leg.stops for offer in fares(database(), direct=True) for leg in (offer.outbound, offer.inbound)
    } == {0}
    assert fares(database(), "LHR", "SYD", direct=True) == []
    offers = rooms(database(), travellers=3, wishes=Wishes(stars=4, breakfast=True, central=True))
    assert [(offer.stars, offer.breakfast, offer.central, offer.rooms) for offer in offers] == [
        (4, True, True, 2),
        (5, True, True, 2),
    ]


def test_the_date_line_moves_the_day_of_landing():
    assert MARCH_10 + timedelta(2) in {leg.arrives.date() for leg in legs("LAX", "SYD")}
    assert MARCH_10 - timedelta(1) in {leg.arrives.date() for leg in legs("AKL", "HNL")}


def test_a_flight_lasts_as_long_on_the_night_that_the_clocks_change():
    def lengths(day):
        return [leg.arrives.timestamp() - leg.departs.timestamp() for leg in legs("JFK", "LHR", day)]

    assert lengths(date(2027, 3, 27)) == lengths(MARCH_10)


def test_no_flight_lands_in_the_small_hours_or_has_already_left():
    today = legs("BER", "HND", NOW.date())
    assert today
    assert all(leg.departs > NOW and leg.arrives.hour >= 6 for leg in today)


@pytest.mark.parametrize("day", ["01-01", "02-28", "03-10", "03-23", "03-24", "03-31", "08-01", "12-31"])
def test_the_default_request_fits_whenever_it_is_made(database, read, day):
    now = datetime.fromisoformat(f"2027-{day}T23:00Z")
    trip = read(REQUEST, today=now.date())
    for seed in "012":
        flight = fares(database(seed, now), dates=trip.dates, destinations=trip.destination.airports)[0]
        assert 700 < flight.price + rooms(database(seed, now), flight.stay[0])[0].price < 1500


def test_the_same_key_gives_the_same_booking_even_after_the_offer_is_gone(database):
    inventory, offer = seats(database(), stock=1)
    booking = inventory.book(offer, Decimal(10), "EUR", key="a")
    later = Inventory(database(now=NOW + 2 * OFFER_LASTS), "FL")
    assert later.book(offer, Decimal(10), "EUR", key="a") == booking
    assert refusal(later.book, "another", Decimal(10), "EUR", key="a") == "key_reused"


def test_an_offer_expires(database):
    _, offer = seats(database(), stock=1)
    later = Inventory(database(now=NOW + OFFER_LASTS), "FL")
    assert refusal(later.book, offer, Decimal(10), "EUR", key="a") == "expired"


def test_an_offer_cannot_be_had_at_another_price(database):
    inventory, offer = seats(database(), stock=1)
    assert refusal(inventory.book, offer, Decimal(1), "EUR", key="a") == "price"


def test_canceling_twice_frees_one_seat(database):
    inventory, offer = seats(database(), stock=1)
    booking = inventory.book(offer, Decimal(10), "EUR", key="a")
    assert refusal(inventory.book, offer, Decimal(10), "EUR", key="b") == "sold_out"
    inventory.cancel(booking.reference)
    inventory.book(offer, Decimal(10), "EUR", key="b")
    inventory.cancel(booking.reference)
    assert refusal(inventory.book, offer, Decimal(10), "EUR", key="c") == "sold_out"


def test_a_rush_gets_exactly_the_seats_there_are(database):
    inventory, offer = seats(database(), stock=3)
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(inventory.book, offer, Decimal(10), "EUR", key=str(n)) for n in range(12)]
    refused = [attempt.exception().facts["reason"] for attempt in tries if attempt.exception()]
    assert refused == ["sold_out"] * 9


def test_the_bank_charges_and_refunds_once(database, vendors):
    bank = Bank(database())
    receipt = bank.charge("Inn", Decimal("9.90"), "EUR", key="a")
    assert bank.charge("Inn", Decimal("9.90"), "EUR", key="a") == receipt
    assert refusal(bank.charge, "Inn", Decimal(99), "EUR", key="a") == "key_reused"
    bank.refund(receipt.reference)
    bank.refund(receipt.reference)
    assert vendors("SELECT amount, refunded FROM charges") == [("9.90", 1)]
