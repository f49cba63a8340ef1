"""The `[mqtt]` table."""

import re
from dataclasses import dataclass
from pathlib import Path

from tallyward._config.table import Table
from tallyward._text import user_path

_ID = r"[A-Za-z0-9_.-]{1,64}"
_PREFIX = re.compile(f"{_ID}/{_ID}")
_SOURCE = re.compile(r"[\w.*-]+/[\w.*-]+/[\w.*-]+", re.ASCII)


@dataclass(frozen=True)
class MqttConfig:
    """What the feed does, once `--mqtt` has named a broker."""

    prefix: str = "tallyward/default"
    """Opens every topic. It is also the org and unit under which cards are announced."""
    events: bool = False
    admit: tuple[str, ...] = ()
    """Patterns of `org/unit/agent`, for discovered cards that need no operator."""
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None


def read_mqtt(table: Table, folder: Path) -> MqttConfig:
    table.allow(("prefix", "events", "admit", "ca", "cert", "key"))
    wanted = 'ORG/UNIT in letters, digits, "_", "." and "-", such as "acme/travel"'
    prefix = table.text("prefix", wanted) or MqttConfig.prefix
    if not _PREFIX.fullmatch(prefix):
        raise table.wrong("prefix", wanted)
    example = '["acme/ops/weather", "acme/labs/*"]'
    admit = table.names("admit", example) or ()
    if not all(map(_SOURCE.fullmatch, admit)):
        raise table.mistake("admit", f"must be a list of ORG/UNIT/AGENT, such as {example}.")
    if "key" in table.values and "cert" not in table.values:
        raise table.mistake("key", "has an effect only beside cert. Add cert, or remove key.")
    ca, cert, key = (_path(table, name, folder) for name in ("ca", "cert", "key"))
    return MqttConfig(prefix, table.flag("events"), admit, ca, cert, key)


def _path(table: Table, name: str, folder: Path) -> Path | None:
    path = table.text(name, "the path of a PEM file")
    return (folder / user_path(path)).absolute() if path else None
