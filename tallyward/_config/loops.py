"""The `[loops]` tables."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal, get_args

from tallyward._config.table import Table
from tallyward._loops import Thresholds

Then = Literal["stop", "handoff", "warn"]


@dataclass(frozen=True)
class Ladder:
    """What counts as a loop, and what follows the warning."""

    thresholds: Thresholds = field(default_factory=Thresholds)
    patience: int = 6
    """How many more times a loop may be seen after its warning."""
    then: Then = "stop"


def read_ladder(table: Table, default: Ladder) -> Ladder:
    table.allow(("repeats", "similarity", "patience", "then"))
    thresholds = default.thresholds
    for name in ("repeats", "similarity"):
        if (value := table.values.get(name)) is not None:
            given: dict[str, Any] = {name: float(value) if isinstance(value, Decimal) else value}
            with table.reading(name):
                thresholds = replace(thresholds, **given)
    return Ladder(
        thresholds,
        table.whole_number("patience", default.patience, 0, 1000),
        table.choice("then", get_args(Then), default.then),
    )
