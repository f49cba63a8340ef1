"""Finding agents for what the planner cannot do, and making sure from their cards that it can call them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from tallyward import Context, Match, NoAgent
from tallyward.demos.travel._messages import (
    Confirmation,
    FlightOffer,
    FlightQuery,
    RoomCount,
    RoomOffer,
    RoomQuery,
)

_JSON = "application/json"


@dataclass(frozen=True)
class Need:
    """A capability, with the message that the planner would send and the one that it must get back."""

    text: str
    tags: tuple[str, ...]
    sends: type[BaseModel]
    expects: type[BaseModel]


@dataclass(frozen=True)
class Team:
    search_flights: Match
    search_rooms: Match
    book_flight: Match
    book_room: Match


NEEDS = (
    Need("search return flights", ("flight", "search"), FlightQuery, FlightOffer),
    Need("search hotel rooms", ("hotel", "search"), RoomQuery, RoomCount),
    Need("book flight tickets", ("flight", "booking"), FlightOffer, Confirmation),
    Need("book hotel rooms", ("hotel", "booking"), RoomOffer, Confirmation),
)
"""In the order of `Team`'s fields."""


async def find_team(ctx: Context[Any]) -> Team:
    await ctx.emit(f"I need others to {', '.join(need.text for need in NEEDS[:-1])} and {NEEDS[-1].text}.")
    found = [await ctx.discover(need.text, tags=list(need.tags)) for need in NEEDS]
    names = [_name(match) for matches in found for match in matches]
    await ctx.emit(f"Discovered by their cards: {', '.join(names) or 'nobody'}.")
    chosen = [choose(need, matches) for need, matches in zip(NEEDS, found, strict=True)]
    await ctx.emit(f"Read their schemas and modes: I can call {', '.join(map(_name, chosen))}.")
    return Team(*chosen)


def choose(need: Need, matches: list[Match]) -> Match:
    """The best match that can really be called."""
    obstacles = []
    for match in matches:
        if not (obstacle := _obstacle(need, match)):
            return match
        obstacles.append(f" {_name(match)} {obstacle}.")
    raise NoAgent(
        f"No agent can {need.text}.{''.join(obstacles)}",
        suggestion=f"Start a worker with a skill tagged {' and '.join(need.tags)}.",
    )


def _obstacle(need: Need, match: Match) -> str | None:
    if not match.online:
        return "is offline"
    if _JSON not in match.input_modes or _JSON not in match.output_modes:
        return "does not take and give JSON"
    if match.input_schema is None or match.output_schema is None:
        return "publishes no schemas"
    takes, gives = _object_in(match.input_schema), _object_in(match.output_schema)
    if missing := set(takes.get("required", ())) - set(need.sends.model_fields):
        return f"requires {', '.join(sorted(missing))}"
    if unread := set(need.sends.model_fields) - set(takes.get("properties", ())):
        return f"does not take {', '.join(sorted(unread))}"
    if absent := set(need.expects.model_fields) - set(gives.get("properties", ())):
        return f"does not give {', '.join(sorted(absent))}"
    return None


def _object_in(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """The schema of the object itself, or of the objects in a list."""
    inner = schema.get("items", schema)
    if isinstance(inner, Mapping) and "$ref" in inner:
        inner = schema.get("$defs", {}).get(inner["$ref"].removeprefix("#/$defs/"))
    return inner if isinstance(inner, Mapping) else {}


def _name(match: Match) -> str:
    return f"{match.agent}/{match.skill}"
