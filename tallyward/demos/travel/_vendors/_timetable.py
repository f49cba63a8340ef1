"""The simulated flights between two real airports on one day."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from tallyward.demos.travel._messages import Leg
from tallyward.demos.travel._vendors._demand import dice, scaled, season
from tallyward.demos.travel._world._airports import Airport, kilometres

_FLIGHTS_A_DAY = 4
_CRUISE_KMH = 830
_TAXI_MINUTES = 35
_LONGEST_NONSTOP_KM = 14_000
_SHORTEST_CONNECTION_KM = 1200
_FIRST_HOUR = 6
"""Nothing leaves or lands between midnight and this hour, so the day of landing is the day of check-in."""


@dataclass(frozen=True)
class Flight:
    leg: Leg
    fare: Decimal
    """Euros for one seat."""
    seats: int

    @property
    def item(self) -> str:
        return f"{self.leg.origin}-{self.leg.destination} {self.leg.number} {self.leg.departs.date()}"


def flights_on(day: date, origin: Airport, destination: Airport, *, seed: str, now: datetime) -> list[Flight]:
    distance = kilometres(origin, destination)
    route = dice(seed, origin.code, destination.code)
    flights = []
    for slot, number in enumerate(route.sample(range(100, 1000), _FLIGHTS_A_DAY)):
        stops = _stops(distance, slot)
        minutes = _TAXI_MINUTES + distance * 60 // _CRUISE_KMH + stops * route.randrange(100, 260)
        departs, arrives = _times(day, origin, destination, minutes, route.randrange(24 * 60))
        if departs <= now:
            continue
        chance = dice(seed, origin.code, destination.code, number, day)
        fare = scaled(
            35 + Decimal("0.045") * distance,
            (season(day, origin.latitude) + season(day, destination.latitude)) // 2,
            100 + max(0, 21 - (day - now.date()).days),  # Dearer by a percent a day in the last three weeks.
            85 if stops else 110,
            chance.randrange(85, 140),
        )
        leg = Leg(
            number=f"ZZ{number}",
            origin=origin.code,
            destination=destination.code,
            departs=departs,
            arrives=arrives,
            stops=stops,
            kilometres=distance,
        )
        flights.append(Flight(leg, fare, seats=chance.randrange(2, 16)))
    return flights


def _stops(distance: int, slot: int) -> int:
    if distance > _LONGEST_NONSTOP_KM:
        return 1
    return slot % 2 if distance >= _SHORTEST_CONNECTION_KM else 0


def _times(
    day: date, origin: Airport, destination: Airport, minutes: int, wanted: int
) -> tuple[datetime, datetime]:
    """Local take-off and landing, as soon after the minute `wanted` as both airports are open."""
    while True:
        hour, minute = divmod(wanted // 5 * 5 % (24 * 60), 60)
        departs = datetime.combine(day, time(hour, minute), ZoneInfo(origin.zone))
        # Adding in UTC, because adding to a local time would miss a change of the clocks on the way.
        arrives = (departs.astimezone(UTC) + timedelta(minutes=minutes // 5 * 5)).astimezone(
            ZoneInfo(destination.zone)
        )
        if min(departs.hour, arrives.hour) >= _FIRST_HOUR:
            return departs, arrives
        wanted += 95
