"""The simulated hotel agency."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from itertools import product

from tallyward import NotDone
from tallyward.demos.travel._messages import BEDS_A_ROOM, Place, RoomOffer, RoomQuery, Wishes
from tallyward.demos.travel._vendors._database import Database
from tallyward.demos.travel._vendors._demand import dice, scaled, season
from tallyward.demos.travel._vendors._inventory import Inventory, Need, Quote
from tallyward.demos.travel._world._money import Rates, rounded

_MOST_OFFERS = 4
_BREAKFAST_EUROS = 9
_CLASSES = {2: ("Inn", 55), 3: ("Hotel", 80), 4: ("Residence", 130), 5: ("Palace", 270)}
"""Stars to what such a house is called, and its euros a night at an average price level."""
_NAMES = ("Garden", "Lantern", "Station", "Market", "Terrace", "Willow", "Orchard", "Bridge")
_PRICE_LEVELS = {
    130: "AU CH DK GB HK IE IL IS LU MC MV NL NO SG US",
    105: "AE AT BE CA DE ES FI FR IT JP KR NZ QA SE",
    60: "BD BO CO EG ID IN KH LA LK MA MY NP PE PH PK TH TN VN",
}
_OTHER_PRICE_LEVEL = 85


@dataclass(frozen=True)
class _Hotel:
    name: str
    stars: int
    central: bool
    breakfast: bool
    euros: Decimal
    """For one room and night, out of any season."""

    def meets(self, wishes: Wishes) -> bool:
        return (
            self.stars >= wishes.stars
            and self.central >= wishes.central
            and self.breakfast >= wishes.breakfast
        )


class Agency(Inventory):
    def __init__(self, database: Database, rates: Rates) -> None:
        super().__init__(database, "HT")
        self._rates = rates

    def search(self, query: RoomQuery) -> list[RoomOffer]:
        """A few hotels that meet the wishes and have rooms on every night, the cheapest first."""
        if query.currency not in self._rates:
            raise NotDone(f"The agency does not sell in {query.currency}.")
        rooms = -(-query.travellers // BEDS_A_ROOM)
        hotels = [hotel for hotel in self._hotels_in(query.place) if hotel.meets(query.wishes)]
        quotes = [[(hotel, self._quote(hotel, rooms, query))] for hotel in hotels]
        return [
            RoomOffer(
                offer=offer,
                name=hotel.name,
                stars=hotel.stars,
                breakfast=hotel.breakfast,
                central=hotel.central,
                check_in=query.check_in,
                check_out=query.check_out,
                rooms=rooms,
                price=quote.price,
                currency=quote.currency,
            )
            for offer, hotel, quote in self.offer(quotes, _MOST_OFFERS)
        ]

    def _hotels_in(self, place: Place) -> list[_Hotel]:
        """One of every kind, so that any wishes can be met at some price."""
        chance = dice(self._database.seed, place.label)
        levels = (level for level, countries in _PRICE_LEVELS.items() if place.country in countries.split())
        level = next(levels, _OTHER_PRICE_LEVEL)
        hotels = []
        for stars, (kind, euros) in _CLASSES.items():
            kinds = list(product((False, True), repeat=2))
            for name, (central, breakfast) in zip(chance.sample(_NAMES, len(kinds)), kinds, strict=True):
                price = scaled(euros, level, 120 if central else 100, chance.randrange(85, 120))
                hotels.append(_Hotel(f"{place.name} {name} {kind}", stars, central, breakfast, price))
        return hotels

    def _quote(self, hotel: _Hotel, rooms: int, query: RoomQuery) -> Quote:
        nights = [query.check_in + timedelta(n) for n in range((query.check_out - query.check_in).days)]
        euros = rooms * sum(_nightly(hotel, night, query.place) for night in nights)
        euros += _BREAKFAST_EUROS * query.travellers * len(nights) * hotel.breakfast
        items = [f"{query.place.label}: {hotel.name} {night}" for night in nights]
        needs = [Need(item, rooms, dice(self._database.seed, item).randrange(5, 14)) for item in items]
        return Quote(rounded(euros * self._rates[query.currency], query.currency), query.currency, needs)


def _nightly(hotel: _Hotel, night: date, place: Place) -> Decimal:
    is_weekend = night.isoweekday() in (5, 6)
    return scaled(hotel.euros, season(night, place.latitude), 112 if is_weekend else 100)
