"""Looking into JSON whose shape nobody has promised."""

import re
from functools import cache
from typing import Any, TypeAlias

from tallyward._text import brief

Object: TypeAlias = dict[str, Any]

_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text", int: "a number", float: "a number"}


def member(holder: object, *names: str) -> Any:
    """The first of `names` that is set. As in ProtoJSON, snake_case counts too and null means absent."""
    if isinstance(holder, dict):
        for name in names:
            for spelling in (name, _snake_case(name)):
                if holder.get(spelling) is not None:
                    return holder[spelling]
    return None


def as_list(value: object) -> list[Any]:
    """People write a lone item where a list of one is due."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def kind_of(value: object) -> str:
    return _KINDS.get(type(value)) or ("null" if value is None else str(value).lower())


def quoted(value: object) -> str:
    """`value` for use in a message: short, and with nothing in it that a terminal would obey."""
    return repr(brief(value)) if isinstance(value, str) else kind_of(value)


@cache
def _snake_case(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower()
