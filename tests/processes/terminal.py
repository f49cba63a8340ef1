"""A command on a pseudo-terminal, with somebody typing at it."""

import fcntl
import os
import pty
import re
import select
import termios
from contextlib import suppress

from tests.processes.cluster import eventually

_STYLE_OR_CURSOR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    def __init__(self, cluster, *args):
        self._ours, self._theirs = pty.openpty()
        termios.tcsetwinsize(self._ours, (40, 160))
        self._received = b""
        self.process = cluster.spawn(
            *args,
            env={"TERM": "xterm-256color", "COLUMNS": "160", "LINES": "40"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        os.close(self._ours)
        os.close(self._theirs)
        self.process.wait()

    @property
    def raw(self):
        with suppress(OSError):
            while select.select([self._ours], [], [], 0)[0] and (more := os.read(self._ours, 65536)):
                self._received += more
        return self._received.decode(errors="replace")

    @property
    def text(self):
        return _STYLE_OR_CURSOR.sub("", self.raw)

    @property
    def is_as_it_was(self):
        """The shell gets back a terminal that blocks and shows its cursor."""
        return os.get_blocking(self._theirs) and self.raw.rfind("\x1b[?25h") >= self.raw.rfind("\x1b[?25l")

    def expect(self, words, times=1):
        with suppress(AssertionError):
            eventually(lambda: self.process.poll() is not None or self.text.count(words) >= times)
        assert self.text.count(words) >= times, self.text

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def exit_code(self):
        eventually(lambda: self.raw is not None and self.process.poll() is not None)
        assert "Traceback" not in self.text, self.text
        return self.process.returncode
