"""The `[boards.NAME."PREFIX"]` tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import msgspec

from tallyward._config.table import Table
from tallyward._json import MAX_BOARD_VALUE, Json, checked
from tallyward._text import brief, read_text, user_path
from tallyward._values import RUN_BOARD, check_board_name

_RULE_KEYS = ("read", "write", "schema", "mqtt")
_numbers_as_numbers = msgspec.json.Encoder(decimal_format="number")


@dataclass(frozen=True)
class BoardRule:
    """For the keys of one board that begin with `prefix`. Where several rules match, all of them apply."""

    prefix: str
    read: tuple[str, ...] | None = None
    """The agents that may. None allows any."""
    write: tuple[str, ...] | None = None
    schema: Json | None = None
    mqtt: bool = False
    """Whether the broker's clients may write here."""


def read_boards(boards: Table, folder: Path) -> dict[str, tuple[BoardRule, ...]]:
    rules = {}
    for name in boards.values:
        if name != RUN_BOARD:
            with boards.reading(name):
                check_board_name(name)
        board = boards.table(name)
        for prefix, value in board.values.items():
            # An inline schema is a table too, but with other keys than a rule's.
            if not isinstance(value, Mapping) or (
                prefix == "schema" and value and value.keys().isdisjoint(_RULE_KEYS)
            ):
                raise board.mistake(
                    prefix, f'needs a prefix. Put it under [{board.path}."PREFIX"]; "" stands for every key.'
                )
        rules[name] = tuple(_rule(board.table(prefix), name, prefix, folder) for prefix in board.values)
    return rules


def _rule(rule: Table, board: str, prefix: str, folder: Path) -> BoardRule:
    rule.allow(_RULE_KEYS)
    if rule.flag("mqtt") and board == RUN_BOARD:
        raise rule.mistake("mqtt", "is for named boards. Nothing outside a run writes to the run's board.")
    agents = '["planner", "hotels"]'
    return BoardRule(
        prefix,
        rule.names("read", agents),
        rule.names("write", agents),
        _schema(rule, folder),
        rule.flag("mqtt"),
    )


def _schema(rule: Table, folder: Path) -> Json | None:
    if (given := rule.values.get("schema")) is None:
        return None
    # Loading jsonschema takes a tenth of a second, which most commands should not pay.
    from jsonschema import Draft202012Validator, SchemaError

    if isinstance(given, Mapping):
        try:
            schema = _numbers_as_numbers.encode(given).decode()
        except (ValueError, TypeError):
            raise rule.mistake(
                "schema", "holds a value that JSON does not have, such as inf or nan."
            ) from None
    else:
        path = folder / user_path(
            rule.text("schema", "a JSON Schema, as a table or the path of a file") or ""
        )
        with rule.reading("schema"):
            schema = checked(read_text(path, MAX_BOARD_VALUE), str(path))
    try:
        Draft202012Validator.check_schema(msgspec.json.Decoder(float_hook=Decimal).decode(schema))
    except SchemaError as error:
        raise rule.mistake("schema", f"is not a JSON Schema: {brief(error.message, 200)}.") from None
    return schema
