"""Airports and the distances between them."""

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple, Protocol

_EARTH_RADIUS_KM = 6371

# airportsdata keeps the codes of airports that no longer take passengers. These are the well-known ones.
_CLOSED = {"DKR", "ISL", "MES", "NAY", "TIP", "TXL", "ULN"}


class Airport(NamedTuple):
    code: str
    name: str
    city: str
    region: str
    country: str
    latitude: float
    longitude: float
    zone: str


class Located(Protocol):
    @property
    def latitude(self) -> float: ...
    @property
    def longitude(self) -> float: ...


@cache
def load_airports() -> Mapping[str, Airport]:
    """Every open airport by its IATA code. Reads a file."""
    import airportsdata

    return {
        code: Airport(code, at["name"], at["city"], at["subd"], at["country"], at["lat"], at["lon"], at["tz"])
        for code, at in airportsdata.load("IATA").items()
        if code not in _CLOSED
    }


def kilometres(here: Located, there: Located) -> int:
    """The great-circle distance, by the haversine formula."""
    start, end = math.radians(here.latitude), math.radians(there.latitude)
    across = math.radians(there.longitude - here.longitude)
    haversine = math.sin((end - start) / 2) ** 2 + math.cos(start) * math.cos(end) * math.sin(across / 2) ** 2
    return round(2 * _EARTH_RADIUS_KM * math.asin(min(1, math.sqrt(haversine))))
