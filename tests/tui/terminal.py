"""A program in a real pseudo-terminal."""

import os
import pty
import select
import subprocess
import termios
import time
from contextlib import suppress

from sagaflow.domain.text import plain


class Terminal:
    def __init__(self, command, env=None, cwd=None, size=(120, 36)):
        self._fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, size[::-1])
        environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "", "LINES": ""} | (env or {})
        self.output = b""
        self.process = subprocess.Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment, cwd=cwd, start_new_session=True
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)

    def send(self, keys):
        """What was printed before is forgotten."""
        self.output = b""
        os.write(self._fd, keys.encode())

    def read(self, timeout):
        with suppress(OSError):
            if select.select([self._fd], [], [], timeout)[0]:
                self.output += os.read(self._fd, 1 << 16)
                return True
        return False

    def expect(self, text, timeout=60):
        deadline = time.monotonic() + timeout
        while text not in (seen := plain(self.output.decode(errors="replace"))):
            assert time.monotonic() < deadline, f"no {text!r} in: {seen[-3000:]}"
            assert self.read(0.1) or self.process.poll() is None, f"it ended with no {text!r} in: {seen[-3000:]}"

    def exit_code(self, timeout=60):
        deadline = time.monotonic() + timeout
        while self.read(0.02) or self.process.poll() is None:
            assert time.monotonic() < deadline, "it did not end"
        return self.process.returncode
