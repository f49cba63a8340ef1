"""Between Python values and JSON, through the types that users declare."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from typing import Any

import msgspec
from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from tallyward._errors import InvalidInput, TallywardError
from tallyward._json import MAX_MESSAGE, MAX_NESTING, Json, checked, digest, dumps
from tallyward._text import brief

_MAX_PROBLEMS = 5
_sorted = msgspec.json.Encoder(order="deterministic", enc_hook=to_jsonable_python)


class Codec:
    """For one type. `what` opens the sentence of an error, and `error` is its class."""

    def __init__(self, kind: Any, *, for_unknown_reader: bool = False) -> None:
        self._for_unknown_reader = for_unknown_reader
        try:
            self._adapter: TypeAdapter[Any] = _adapter(kind)
        except PydanticUserError:
            raise InvalidInput(
                f"Values of type {kind!r} cannot be journaled as JSON.",
                suggestion="Use a type that pydantic validates. Pass connections through ctx.deps.",
            ) from None

    def schema(self, *, output: bool = False) -> dict[str, Any]:
        if output:
            return self._adapter.json_schema(mode="serialization", by_alias=self._reads_its_aliases)
        return self._adapter.json_schema()

    def validate(self, value: object, what: str, error: type[TallywardError] = InvalidInput) -> Any:
        with _explained(what, error):
            return self._adapter.validate_python(value)

    def decode(self, text: Json, what: str, error: type[TallywardError] = InvalidInput) -> Any:
        with _explained(what, error):
            return self._adapter.validate_json(text, by_name=True)

    def encode(self, value: object, what: str, limit: int = MAX_MESSAGE) -> Json:
        by_alias = (_codec_of_model(value) or self if self._for_unknown_reader else self)._reads_its_aliases
        try:
            data = self._adapter.dump_json(
                value, by_alias=by_alias, round_trip=self._is_picky, warnings=False
            )
        except ValueError as error:
            if "depth exceeded" in str(error):
                text = f"{what} is nested deeper than the limit of {MAX_NESTING} levels. Flatten it."
                raise InvalidInput(text) from None
            raise InvalidInput(f"{what} cannot be written as JSON: {brief(str(error), 200)}") from None
        return checked(data.decode(), what, limit)

    @cached_property
    def _reads_its_aliases(self) -> bool:
        """A field that is written under a name which it does not read would come back as its default."""
        parts: list[Any] = [self._adapter.core_schema]
        for part in parts:
            if isinstance(part, dict):
                if (alias := part.get("serialization_alias")) and alias != part.get("validation_alias"):
                    return False
                parts += (inner for name, inner in part.items() if name != "default" or "type" not in part)
            elif isinstance(part, list | tuple):
                parts += part
        return True

    @cached_property
    def _is_picky(self) -> bool:
        """Whether the reader may refuse the usual form, with computed fields and unpacked `Json` ones."""
        if self._for_unknown_reader:
            return True
        with suppress(PydanticUserError):
            schema = dumps(self.schema())
            return '"additionalProperties":false' in schema or '"contentSchema"' in schema
        return False


@lru_cache(maxsize=1024)
def _cached(kind: Any, spelling: str) -> Codec:
    return Codec(kind)


def codec_for(kind: Any) -> Codec:
    try:
        # `int | str` equals `str | int`, but pydantic tries the members in order.
        return _cached(kind, repr(kind))
    except TypeError:
        return Codec(kind)


def _codec_of_model(value: object) -> Codec | None:
    sample = value[0] if isinstance(value, list | tuple) and value else value
    return codec_for(type(sample)) if isinstance(sample, BaseModel) else None


def _adapter(kind: Any) -> TypeAdapter[Any]:
    try:
        # By default NaN would quietly become null. Written out, it is refused as not JSON.
        return TypeAdapter(kind, config=ConfigDict(ser_json_inf_nan="constants"))
    except PydanticUserError:
        return TypeAdapter(kind)  # Models and dataclasses bring their own configuration.


ANY = Codec(Any, for_unknown_reader=True)


def fingerprint(value: object, text: Json) -> str:
    """A hash of `value`, whose JSON is `text`, that is the same in every process.

    The JSON alone will not do: a set is written in an order that changes from one process to the next.
    """
    try:
        return digest(_sorted.encode(ANY._adapter.dump_python(value, warnings=False)).decode())
    except (TypeError, ValueError):
        return digest(text)


@contextmanager
def _explained(what: str, kind: type[TallywardError]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problems = [(".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()]
        told = "; ".join(f"{place}: {why}" if place else why for place, why in problems[:_MAX_PROBLEMS])
        more = f"; and {len(problems) - _MAX_PROBLEMS} more" if len(problems) > _MAX_PROBLEMS else ""
        raise kind(f"{what} does not fit its type. {told}{more}.", field=problems[0][0]) from None
