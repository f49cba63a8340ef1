"""Recorded runs, read from JSON lines."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import msgspec

from tallyward._errors import InvalidInput
from tallyward._json import MIB, check_size, dumps
from tallyward._loops import Move
from tallyward._text import decode, read_bytes

MAX_FILE = 256 * MIB
"""After unpacking."""
_GZIP = b"\x1f\x8b"


class Step(msgspec.Struct, frozen=True):
    input: Any
    """Text, or any other JSON value. So is `observation`."""
    observation: Any = None
    agent: str | None = None
    to: str | None = None
    kind: Literal["tool", "message"] | None = None
    action: str | None = None
    failed: bool | None = None
    input_hash: str | None = None
    observation_hash: str | None = None

    def as_move(self) -> Move:
        asked, observed = _text(self.input), _text(self.observation)
        is_tool = self.kind == "tool" if self.kind else bool(self.action)
        return Move(
            agent=self.agent or "agent",
            to=self.to,
            action=(self.action or "tool") if is_tool else None,
            input=asked,
            result=observed,
            failed=bool(self.failed),
            identity=_what_was_cut(asked, self.input_hash) + _what_was_cut(observed, self.observation_hash),
        )


class Trace(msgspec.Struct, frozen=True):
    steps: list[Step]
    id: str | int | None = None
    source: str | None = None
    label: Literal["loop", "healthy"] | None = None


def read_traces(path: Path) -> Iterator[Trace]:
    """A trace without an id is named by its line."""
    # Not `splitlines`: JSON strings may hold separators that it would split at.
    for number, line in enumerate(decode(_unpacked(path), str(path)).split("\n"), 1):
        # Files that were joined keep their byte order marks.
        if not (line := line.removeprefix(codecs.BOM_UTF8.decode()).strip()):
            continue
        try:
            trace = msgspec.json.decode(line, type=Trace)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InvalidInput(
                f"{path}, line {number} is not a trace: {error}.",
                suggestion='Write each trace on one line, as a JSON object with a list of "steps".',
            ) from None
        yield msgspec.structs.replace(trace, id=f"line {number}") if trace.id is None else trace


def _unpacked(path: Path) -> bytes:
    data = read_bytes(path, MAX_FILE)
    if data.startswith(_GZIP):
        try:
            with gzip.open(io.BytesIO(data)) as archive:
                data = archive.read(MAX_FILE + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidInput(f"{path} is a damaged gzip file: {error}. Copy or pack it again.") from None
        check_size(len(data), f"{path}, unpacked,", MAX_FILE)
    return data


def _text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else dumps(value)


def _what_was_cut(text: str, recorded: str | None) -> str:
    """The recorded hash, unless it is just that of `text`: it would then make every timestamp count."""
    return "" if not recorded or sha256(text.encode()).hexdigest().startswith(recorded) else f"{recorded} "
