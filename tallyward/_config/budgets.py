"""The tables that hold limits."""

from tallyward._budget import (
    MAX_DEPTH,
    Amounts,
    is_named,
)
from tallyward._config.table import LIMIT_KEYS, Table


def read_amounts(table: Table, built_in: tuple[str, ...], beside: tuple[str, ...] = ()) -> Amounts:
    """The table's amounts: those of `built_in`, and named meters. The keys in `beside` are read elsewhere."""
    amounts: Amounts = {}
    for name in table.values:
        if name in built_in or is_named(name):
            amounts[name] = table.amount(name)
        elif name == "deadline":
            raise table.mistake(
                name, "cannot be set in this file, which outlives any date. Limit time instead."
            )
        elif name in LIMIT_KEYS:
            raise table.mistake(name, "limits a task and is not a meter. Move it to [budget].")
        elif name not in (*beside, "meters"):
            named = ", or a meter whose name begins with a capital, such as EUR"
            raise table.unknown(name, (*built_in, *beside, "meters"), named)
    meters = table.table("meters")
    for name in meters.values:
        if not is_named(name):
            raise meters.mistake(name, "is not a named meter. Begin its name with a capital, as in EUR.")
        if name in amounts:
            raise meters.mistake(name, f"is also set as {table.key(name)}. Keep one of them.")
        amounts[name] = meters.amount(name)
    return amounts


def read_levels(levels: Table) -> dict[int, Amounts]:
    for name in levels.values:
        if name not in map(str, range(MAX_DEPTH + 1)):
            raise levels.mistake(
                name, f"is not a level from 0 to {MAX_DEPTH}. Write one as [budget.level.2]."
            )
    return {int(name): read_amounts(levels.table(name), LIMIT_KEYS) for name in levels.values}
