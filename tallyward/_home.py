"""The folder where a controller keeps its journal, and leaves its address and tokens for those beside it."""

import os
import secrets
from pathlib import Path
from typing import Literal

from tallyward._errors import Unavailable

Role = Literal["operator", "agent"]

_TOKEN_FILES: dict[Role, str] = {"operator": "token", "agent": "agent-token"}


class Home:
    def __init__(self, path: Path | None = None) -> None:
        self.path = (path or Path(os.environ.get("TALLYWARD_HOME") or ".tallyward")).expanduser().absolute()
        self.journal = self.path / "journal.db"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True)
            self._write(".gitignore", "*")
        except OSError as error:
            if not self.path.is_dir():
                raise Unavailable(
                    f"Cannot create {self.path}: {error.strerror}. Check TALLYWARD_HOME."
                ) from None

    def token(self, role: Role) -> str | None:
        return self._read(_TOKEN_FILES[role])

    def ensure_token(self, role: Role) -> str:
        if not (token := self.token(role)):
            token = f"tw_{role}_{secrets.token_urlsafe(32)}"
            self._write(_TOKEN_FILES[role], token)
        return token

    def url(self) -> str | None:
        return self._read("url")

    def leave_url(self, url: str | None) -> None:
        if url:
            self._write("url", url)
        else:
            (self.path / "url").unlink(missing_ok=True)

    def _read(self, name: str) -> str | None:
        try:
            return (self.path / name).read_text("utf-8-sig", errors="replace").strip() or None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise Unavailable(f"Cannot read {self.path / name}: {error.strerror}.") from None

    def _write(self, name: str, text: str) -> None:
        # Renamed into place, so that a reader never sees half of it.
        draft = self.path / f".{name}.{os.getpid()}"
        try:
            with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(f"{text}\n")
            draft.replace(self.path / name)
        except OSError as error:
            raise Unavailable(
                f"Cannot write in {self.path}: {error.strerror}. Check TALLYWARD_HOME."
            ) from None
