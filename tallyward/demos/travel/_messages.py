"""What the agents say to each other. These types become the JSON Schemas on their cards."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

MAX_TRAVELLERS = 9
MAX_NIGHTS = 90
BEDS_A_ROOM = 2

TRIP = "trip"
"""The key on the run's board of the `Trip` that was asked for."""
CHOICE = "choice"
"""The key on the run's board of the planner's latest `Choice`."""

Currency = Annotated[str, Field(pattern=r"^[A-Z]{3}$")]
Price = Annotated[Decimal, Field(gt=0)]
Travellers = Annotated[int, Field(ge=1, le=MAX_TRAVELLERS)]


class Message(BaseModel):
    # Deferring keeps the import cheap: a process builds only the validators that it uses.
    model_config = ConfigDict(frozen=True, defer_build=True)


class Place(Message):
    """A city, with the airports that serve it."""

    name: str
    label: str
    """The name with enough of its region and country to tell it from its namesakes."""
    country: str
    """ISO 3166 code."""
    airports: Annotated[tuple[str, ...], Field(min_length=1)]
    """IATA codes, the main airport first."""
    latitude: float
    longitude: float


class Dates(Message):
    """When a trip may begin, and either how long it lasts or when it ends."""

    leave_on: Annotated[tuple[date, ...], Field(min_length=1, max_length=366)]
    nights: Annotated[int, Field(ge=1, le=MAX_NIGHTS)] | None = None
    """Counted from the day of landing, which need not be the day of leaving."""
    return_on: date | None = None

    @model_validator(mode="after")
    def _has_one_end(self) -> Self:
        if (self.nights is None) == (self.return_on is None):
            raise ValueError("give either nights or return_on")
        return self

    def last_day(self, landing: date) -> date:
        """The day of the flight home for someone who lands on `landing`."""
        return self.return_on or date.fromordinal(landing.toordinal() + (self.nights or 0))


class Wishes(Message):
    """What the traveller insists on."""

    direct: bool = False
    breakfast: bool = False
    central: bool = False
    stars: int = 0
    """At least this many."""


class Trip(Message):
    """A request with nothing left to ask."""

    origin: Place
    destination: Place
    dates: Dates
    travellers: Travellers
    budget: Price
    currency: Currency
    wishes: Wishes
    ignored: tuple[str, ...] = ()
    """Wishes that were recognised, but that no vendor models."""


class FlightQuery(Message):
    """Return flights between two sets of airports."""

    origins: Annotated[tuple[str, ...], Field(min_length=1, max_length=5)]
    destinations: Annotated[tuple[str, ...], Field(min_length=1, max_length=5)]
    dates: Dates
    travellers: Travellers
    direct: bool
    currency: Currency


class Leg(Message):
    """One way of a return flight. Each time is local to its airport."""

    number: str
    origin: str
    destination: str
    departs: AwareDatetime
    arrives: AwareDatetime
    stops: int
    kilometres: int


class FlightOffer(Message):
    """Return flights for the whole party, at a price that holds for a short while."""

    offer: str
    outbound: Leg
    inbound: Leg
    travellers: Travellers
    price: Price
    currency: Currency

    @property
    def stay(self) -> tuple[date, date]:
        """The local days of landing and of leaving again."""
        return self.outbound.arrives.date(), self.inbound.departs.date()


class RoomQuery(Message):
    """Rooms for a party in one city."""

    place: Place
    check_in: date
    check_out: date
    travellers: Travellers
    wishes: Wishes
    currency: Currency

    @model_validator(mode="after")
    def _lasts_some_nights(self) -> Self:
        if not 1 <= (self.check_out - self.check_in).days <= MAX_NIGHTS + 2:
            raise ValueError(f"check_out must be 1 to {MAX_NIGHTS + 2} days after check_in")
        return self


class RoomOffer(Message):
    """Rooms for the whole party and stay, at a price that holds for a short while."""

    offer: str
    name: str
    stars: int
    breakfast: bool
    central: bool
    check_in: date
    check_out: date
    rooms: int
    price: Price
    currency: Currency


class RoomCount(Message):
    """How many offers a search streamed."""

    found: int


class Choice(Message):
    """The flights and rooms that the planner means to book."""

    flight: FlightOffer
    room: RoomOffer

    @property
    def total(self) -> Decimal:
        return self.flight.price + self.room.price


class Charge(Message):
    """A payment to make."""

    payee: str
    purpose: str
    amount: Price
    currency: Currency


class Confirmation(Message):
    """A booking or a payment that a vendor has accepted."""

    reference: str
    amount: Price
    currency: Currency
