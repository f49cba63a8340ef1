from decimal import Decimal
from importlib.resources import files

import pytest

from tallyward.demos.travel._world._airports import kilometres, load_airports
from tallyward.demos.travel._world._money import load_rates, written


def listed_cities():
    lines = files("tallyward.demos.travel._world").joinpath("cities.txt").read_text("utf-8").splitlines()
    rows = [line.split(" | ") for line in lines if line and not line.startswith("#")]
    return [(served_by.split(" in ")[0].split(), names) for served_by, *names in rows]


def test_every_listed_city_has_open_airports_close_together():
    airports = load_airports()
    for codes, names in listed_cities():
        assert set(codes) <= airports.keys(), names
        assert all(kilometres(airports[codes[0]], airports[code]) < 100 for code in codes), names


def test_every_listed_name_is_read_as_its_city(read):
    for codes, names in listed_cities():
        for name in set(names) - {"San Jose", "San José"}:
            trip = read(f"From Kalamazoo to {name} for a week in March, €900")
            assert trip.destination.airports == tuple(codes), name


@pytest.mark.parametrize(("start", "end", "distance"), [("LHR", "JFK", 5540), ("SYD", "LAX", 12060)])
def test_distances_are_great_circles(start, end, distance):
    airports = load_airports()
    assert kilometres(airports[start], airports[end]) == pytest.approx(distance, rel=0.005)


def test_rates_are_decimals_to_the_euro():
    rates = load_rates()
    assert rates["EUR"] == 1
    assert 50 < rates["JPY"] < 500
    assert all(isinstance(rate, Decimal) for rate in rates.values())


def test_yen_have_no_cents():
    assert written(Decimal("1234.5"), "JPY") == "1,235 JPY"
    assert written(Decimal("1234.5"), "EUR") == "1,234.50 EUR"
