"""The engine's own standard error, on its way into the session with secrets hidden."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys
from concurrent.futures import wait
from pathlib import Path

from dltui.model.secret_streams import RedactedStream
from dltui.model.secrets import Redactor
from dltui.model.waiting import in_thread, let_go_of_streams
from dltui.session.log import open_private

_MOST_BYTES = 256 << 10
_PATIENCE_S = 1


class ErrorFile:
    """A thread writes it, as the storage may hang. The lock on it shows that the engine runs."""

    def __init__(self, path: Path, redact: Redactor) -> None:
        self._path, self._stream = path, RedactedStream(redact)
        self._pipe, writes = os.pipe()
        os.dup2(writes, sys.stderr.fileno())
        os.close(writes)
        self._copying = in_thread(self._copy)

    def _copy(self) -> None:
        file, room = None, _MOST_BYTES
        with contextlib.suppress(OSError):
            file = open_private(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            fcntl.flock(file, fcntl.LOCK_EX)
        is_open = True
        while is_open:
            data = os.read(self._pipe, 1 << 16)
            is_open = bool(data)
            text = self._stream.feed(data) if is_open else self._stream.finish()
            if file is not None and text and room > 0:
                with contextlib.suppress(OSError):
                    room -= os.write(file, text)

    def finish(self) -> None:
        let_go_of_streams()
        wait([self._copying], _PATIENCE_S)
