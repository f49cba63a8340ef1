"""Checking what a person gave against a JSON Schema, so that they hear of a mistake at once."""

from functools import lru_cache

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from referencing import Registry

from tallyward._errors import InvalidInput
from tallyward._json import Json, loads
from tallyward._text import brief
from tallyward.controller._offload import offload

_MAX_CHECKED = 256 * 1024
"""jsonschema takes seconds on more. The worker checks every input itself, so nothing gets past."""


async def check(value: Json, schema: Json, what: str, suggestion: str) -> None:
    if len(value) <= _MAX_CHECKED and (mistake := await offload(len(value), _mistake, value, schema)):
        place = ".".join(map(str, mistake.absolute_path))
        why = (
            mistake.message
            if len(mistake.message) < 200
            else f"{mistake.message[:80]}…{mistake.message[-100:]}"
        )
        raise InvalidInput(
            f"{what} does not fit its schema: {f'{brief(place)}: ' if place else ''}{why}.",
            suggestion=suggestion,
            field=brief(place),
        )


def _mistake(value: Json, schema: Json) -> ValidationError | None:
    try:
        mistake: ValidationError | None = best_match(_validator(schema).iter_errors(loads(value)))
    except Exception:
        # A pattern that only pydantic's regex engine knows, say. The worker has the last word.
        return None
    return mistake


@lru_cache(maxsize=256)
def _validator(schema: Json) -> Draft202012Validator:
    # With an empty registry, `$ref` fetches nothing.
    dates = type(Draft202012Validator.FORMAT_CHECKER)(["date"])
    return Draft202012Validator(loads(schema), registry=Registry(), format_checker=dates)
