"""The `init` command."""

import asyncio
from importlib.resources import files
from pathlib import Path

from tallyward._errors import InvalidInput
from tallyward.cli._process import out, out_json

_FILES = ("tallyward.toml", "shop.py")
_NEXT = """\
Start it with `tallyward up`. Then, in another terminal in the same folder:

  tallyward run buyer coffee --budget EUR=20"""


async def init(folder: Path, as_json: bool) -> None:
    written = await asyncio.to_thread(_write, folder)
    out_json({"files": written}) if as_json else out(f"Wrote {' and '.join(written)}.\n{_NEXT}")


def _write(folder: Path) -> list[str]:
    paths = [folder / name for name in _FILES]
    if taken := [str(path) for path in paths if path.exists()]:
        raise InvalidInput(f"{taken[0]} already exists, so nothing was written. Give init an empty folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.write_bytes(files("tallyward.demos").joinpath("starter", path.name).read_bytes())
    except OSError as error:
        raise InvalidInput(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from None
    return [str(path) for path in paths]
