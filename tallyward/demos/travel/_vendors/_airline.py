"""The simulated airline."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date
from functools import cache, partial
from itertools import product

from tallyward import NotDone
from tallyward.demos.travel._messages import FlightOffer, FlightQuery
from tallyward.demos.travel._vendors._database import Database
from tallyward.demos.travel._vendors._inventory import Inventory, Need, Quote
from tallyward.demos.travel._vendors._timetable import Flight, flights_on
from tallyward.demos.travel._world._airports import Airport
from tallyward.demos.travel._world._money import Rates, rounded

_MOST_OFFERS = 5


class Airline(Inventory):
    def __init__(self, database: Database, airports: Mapping[str, Airport], rates: Rates) -> None:
        super().__init__(database, "FL")
        self._airports = airports
        self._rates = rates

    def search(self, query: FlightQuery) -> list[FlightOffer]:
        """The cheapest return flights for each of a few different stays, the cheapest first."""
        if unknown := [code for code in query.origins + query.destinations if code not in self._airports]:
            raise NotDone(f"There is no airport {unknown[0]}.")
        if query.currency not in self._rates:
            raise NotDone(f"The airline does not sell in {query.currency}.")
        by_stay: dict[date, list[tuple[tuple[Flight, Flight], Quote]]] = defaultdict(list)
        for pair in sorted(self._round_trips(query), key=lambda pair: pair[0].fare + pair[1].fare):
            by_stay[pair[0].leg.arrives.date()].append((pair, self._quote(pair, query)))
        return [
            FlightOffer(
                offer=offer,
                outbound=outbound.leg,
                inbound=inbound.leg,
                travellers=query.travellers,
                price=quote.price,
                currency=quote.currency,
            )
            for offer, (outbound, inbound), quote in self.offer(by_stay.values(), _MOST_OFFERS)
        ]

    def _round_trips(self, query: FlightQuery) -> Iterator[tuple[Flight, Flight]]:
        timetable = cache(partial(flights_on, seed=self._database.seed, now=self._database.clock()))
        for start, end, day in product(query.origins, query.destinations, query.dates.leave_on):
            home, away = self._airports[start], self._airports[end]
            for outbound in timetable(day, home, away):
                landing = outbound.leg.arrives.date()
                if (last_day := query.dates.last_day(landing)) <= landing:
                    continue
                for inbound in timetable(last_day, away, home):
                    if not (query.direct and (outbound.leg.stops or inbound.leg.stops)):
                        yield outbound, inbound

    def _quote(self, pair: tuple[Flight, Flight], query: FlightQuery) -> Quote:
        each = rounded((pair[0].fare + pair[1].fare) * self._rates[query.currency], query.currency)
        needs = [Need(flight.item, query.travellers, flight.seats) for flight in pair]
        return Quote(each * query.travellers, query.currency, needs)
