"""Requests that need no question."""

from datetime import date
from decimal import Decimal

import pytest

from tallyward.demos.travel import REQUEST
from tallyward.demos.travel._messages import Wishes


def test_the_default_request(read):
    trip = read(REQUEST)
    assert (trip.origin.airports, trip.destination.airports) == (("BER",), ("HND", "NRT"))
    assert {(day.year, day.month) for day in trip.dates.leave_on} == {(2027, 3)}
    assert (trip.dates.nights, trip.travellers, trip.budget, trip.currency) == (6, 1, 1500, "EUR")
    assert trip.wishes == Wishes()


@pytest.mark.parametrize(
    "request_",
    [
        REQUEST.lower(),
        REQUEST.upper(),
        REQUEST.title(),
        f"\ufeff{REQUEST}\r\n",
        "Within €1,500, book 7 days in Tokyo in March from Berlin.",
        "Berlin to Tokyo, a week in March, 1.500 €",
        "Berlin-Tokyo 7 days March 1500€",
        "berlin tokyo 6 nights mar eur 1500",
        "Berlin → Tokyo, March 2027, one week, EUR 1,500.00",
        "Hotel and flights, Tokyo, 7 days, March, from Berlin, €1500",
        "Tokyo from Berlin for seven days in March 1 500 €",
        "I live in Berlin. May I have a nice week-long trip to sunny Tokyo next March, for 1.5k euros?",
        "origin: Berlin, destination: Tokyo, a 7-day trip in March, budget 1500 in euros",
        "From Berlin, Germany to Tokyo (Japan) and back to Berlin, 7 days/6 nights, 03/2027, €1500",
        "Tokyo to see my sister, leaving Berlin in March for a week, fifteen hundred euros",
    ],
)
def test_order_and_spelling_do_not_matter(read, request_):
    assert read(request_) == read(REQUEST)


@pytest.mark.parametrize(
    ("written", "amount", "currency"),
    [
        ("€1,500", "1500", "EUR"),
        ("1.500 €", "1500", "EUR"),
        ("1.500,50 €", "1500.50", "EUR"),
        ("1500,50 EUR", "1500.50", "EUR"),
        ("1500,- €", "1500", "EUR"),
        ("EUR 900", "900", "EUR"),
        ("900 euros", "900", "EUR"),
        ("2027 euros", "2027", "EUR"),
        ("$2k", "2000", "USD"),
        ("US$ 1,234.56", "1234.56", "USD"),
        ("two thousand five hundred dollars", "2500", "USD"),
        ("$2000 CAD", "2000", "CAD"),
        ("A$3000", "3000", "AUD"),
        ("£1 200", "1200", "GBP"),
        ("£1\u202f200", "1200", "GBP"),
        ("¥300000", "300000", "JPY"),
        ("300,000.75 yen", "300000", "JPY"),
        ("R$ 8.000", "8000", "BRL"),
        ("CHF 2'500", "2500", "CHF"),
        ("₹1,50,000", "150000", "INR"),
        ("2.5m won", "2500000", "KRW"),
        ("6000 zł", "6000", "PLN"),
        ("between €1000 and €1500", "1500", "EUR"),
        ("1000-1500 euros", "1500", "EUR"),
        ("for 3 people, €700 each", "2100", "EUR"),
    ],
)
def test_budgets(read, written, amount, currency):
    for request in (
        f"Berlin to Rome, a week in March {written}",
        f"{written} 7 days from Berlin to Rome in May",
    ):
        trip = read(request)
        assert (trip.budget, trip.currency) == (Decimal(amount), currency)


@pytest.mark.parametrize(
    ("written", "nights"),
    [
        ("7 days", 6),
        ("7 nights", 7),
        ("a week", 6),
        ("a week (7 nights)", 7),
        ("two weeks", 13),
        ("2 weeks and 3 days", 16),
        ("a fortnight", 13),
        ("a couple of weeks", 13),
        ("twenty-one days", 20),
        ("a night", 1),
        ("a month", 29),
        ("a weekend", 2),
        ("a long weekend", 3),
    ],
)
def test_lengths(read, written, nights):
    assert read(f"Berlin to Rome for {written} in March, €900").dates.nights == nights


@pytest.mark.parametrize(
    "written",
    [
        "March 10-15",
        "March 10–15, 2027",
        "10-15 March",
        "10th to 15th of March",
        "from March 10 to March 15",
        "from Mar. 10th until the 15th",
        "between 10 and 15 March 2027",
        "Wednesday 10 March - Monday 15 March",
        "2027-03-10 to 2027-03-15",
        "10.03.2027 - 15.03.2027",
        "10.-15.3.",
        "10/03/2027 to 15/03/2027",
        "3/10 - 3/15",
        "leaving on the 10th of March, returning on the 15th",
        "back on March 15, leaving March 10",
        "March 10-15 for 5 nights",
    ],
)
def test_date_ranges(read, written):
    dates = read(f"Berlin to Rome {written} 900 EUR").dates
    assert (dates.leave_on, dates.return_on) == ((date(2027, 3, 10),), date(2027, 3, 15))


@pytest.mark.parametrize(
    ("written", "first", "last"),
    [
        ("on March 10", "2027-03-10", "2027-03-10"),
        ("on 5 January", "2028-01-05", "2028-01-05"),
        ("on February 29", "2028-02-29", "2028-02-29"),
        ("on 13/04/2027", "2027-04-13", "2027-04-13"),
        ("on 04/04/27", "2027-04-04", "2027-04-04"),
        ("tomorrow", "2027-01-14", "2027-01-14"),
        ("on Friday", "2027-01-15", "2027-01-15"),
        ("in 3 weeks", "2027-02-03", "2027-02-03"),
        ("next week", "2027-01-18", "2027-01-20"),
        ("next month", "2027-02-01", "2027-02-24"),
        ("in January", "2027-01-14", "2027-01-27"),
        ("next January", "2028-01-01", "2028-01-27"),
        ("in May next year", "2028-05-01", "2028-05-27"),
        ("in Sept 2028", "2028-09-01", "2028-09-26"),
        ("in the 2nd week of June", "2027-06-08", "2027-06-10"),
        ("in mid-June", "2027-06-11", "2027-06-16"),
        ("at the end of June", "2027-06-21", "2027-06-26"),
        ("in June or July", "2027-06-01", "2027-07-27"),
        ("between 1 and 20 March", "2027-03-01", "2027-03-16"),
    ],
)
def test_days_to_leave_on(read, written, first, last):
    days = read(f"Berlin to Rome for 3 nights {written}, €900").dates.leave_on
    assert (str(days[0]), str(days[-1])) == (first, last)


def test_a_range_may_cross_the_new_year(read):
    dates = read("Berlin to Rome, 28 December to 4 January 2028, €900").dates
    assert (dates.leave_on, dates.return_on) == ((date(2027, 12, 28),), date(2028, 1, 4))


def test_a_month_too_nearly_over_means_next_year(read):
    assert read(REQUEST, today=date(2027, 3, 28)).dates.leave_on[0] == date(2028, 3, 1)


def test_a_weekend_begins_on_a_friday(read):
    days = read("a weekend in Paris from London in March, £400").dates.leave_on
    assert [day.day for day in days] == [5, 12, 19, 26]


CITIES = (
    "Berlin BER, London LHR, Paris CDG, Sydney SYD, Santiago SCL, Rome FCO, Bali DPS, São Paulo GRU, "
    "Zürich ZRH, München MUC, Köln CGN, Kraków KRK, Reykjavík KEF, Tromsø TOS, İstanbul IST, "
    "New York JFK, NYC JFK, New York City JFK, Los Angeles LAX, San Francisco SFO, Washington D.C. IAD, "
    "St. Louis STL, Toronto YYZ, Mexico City MEX, Buenos Aires EZE, Rio de Janeiro GIG, Lima LIM, "
    "Cape Town CPT, Cairo CAI, Lagos LOS, Dar es Salaam DAR, Dubai DXB, Tel Aviv TLV, New Delhi DEL, "
    "Mumbai BOM, Singapore SIN, Hong Kong HKG, Ho Chi Minh City SGN, Kuala Lumpur KUL, Beijing PEK, "
    "Xi'an XIY, Seoul ICN, Kyoto KIX, Goa GOI, Perth PER, Melbourne MEL, Athens ATH, Dublin DUB, "
    "Venice VCE, Nice NCE, Split SPU, Saint Petersburg LED, the Maldives MLE, Kalamazoo AZO, "
    "Mar del Plata MDQ, Port Moresby POM, NRT NRT, LGW LGW"
)


@pytest.mark.parametrize("city", CITIES.split(", "))
def test_cities_resolve_to_their_main_airport(read, city):
    name, code = city.rsplit(" ", 1)
    there = f"From Oslo to {name} for a week in March, €900"
    back = f"{name} to Oslo for a week in March, €900"
    assert read(there).destination.airports[0] == read(there.lower()).destination.airports[0] == code
    assert read(back).origin.airports[0] == read(back.lower()).origin.airports[0] == code


@pytest.mark.parametrize(
    ("route", "codes"),
    [
        ("from Paris, Texas to Paris, France", ("PRX", "CDG")),
        ("paris tx to london, ontario", ("PRX", "YXU")),
        ("from Portland, OR to Portland, Maine", ("PDX", "PWM")),
        ("from Cincinnati, Ohio to San Jose, Costa Rica", ("CVG", "SJO")),
        ("from Basel, Switzerland to Sydney in Canada", ("BSL", "YQY")),
        ("from Boston, New York", ("BOS", "JFK")),
        ("from London, Singapore", ("LHR", "SIN")),
        ("from London Stansted to Tokyo Narita", ("STN", "NRT")),
        ("from London (LGW) to New York JFK", ("LGW", "JFK")),
        ("Nice, from Berlin,", ("BER", "NCE")),
        ("BER-NRT", ("BER", "NRT")),
        ("from PRX to GOA", ("PRX", "GOA")),
    ],
)
def test_regions_and_codes_tell_namesakes_apart(read, route, codes):
    trip = read(f"{route} for a week in March, €900")
    assert (trip.origin.airports[0], trip.destination.airports[0]) == codes


@pytest.mark.parametrize(
    ("written", "count"),
    [
        ("for two", 2),
        ("for 2 people", 2),
        ("with my wife", 2),
        ("for a couple", 2),
        ("for two adults and a child", 3),
        ("with three friends", 4),
        ("for a family of five", 5),
        ("to visit friends", 1),
    ],
)
def test_travellers(read, written, count):
    trip = read(f"Berlin to Rome for a week in March {written} €4000")
    assert (trip.travellers, trip.budget) == (count, 4000)


@pytest.mark.parametrize(
    ("written", "wishes"),
    [
        ("direct flights only, please", Wishes(direct=True)),
        ("no layovers", Wishes(direct=True)),
        ("a 4-star hotel with breakfast", Wishes(stars=4, breakfast=True)),
        ("three stars, in the city centre", Wishes(stars=3, central=True)),
        ("luxury, without breakfast", Wishes(stars=5)),
    ],
)
def test_wishes(read, written, wishes):
    assert read(f"{REQUEST} {written}").wishes == wishes


def test_wishes_that_no_vendor_models_are_kept_to_be_reported(read):
    assert read(f"{REQUEST} Business class, and a pool.").ignored == ("business class", "pool")
