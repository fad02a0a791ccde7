"""Speaking to the guard, from a guarded process or from the engine. `protocol.guarding` explains each message."""

from __future__ import annotations

import json
import os
import signal
import socket
from dataclasses import dataclass
from typing import NoReturn

from dltui.protocol.guarding import GUARD_VARIABLE, SOCKET_NAME, Answer, Message
from dltui.protocol.wire import encode

_PATIENCE_S = 10


@dataclass(frozen=True)
class Guard:
    folder: str | None
    """Without one there is no guard, and nothing is asked."""

    @classmethod
    def of_this_process(cls) -> Guard:
        return cls(os.environ.get(GUARD_VARIABLE))

    def has_written(self) -> bool:
        return self._send({"type": "ask"})["has_written"]

    def hold(self) -> None:
        self._send({"type": "hold", "pid": os.getpid()})

    def seal(self, is_sealed: bool) -> None:
        self._send({"type": "seal", "pid": os.getpid(), "is_sealed": is_sealed})

    def rest(self) -> None:
        self._send({"type": "rest", "pid": os.getpid()})

    def end_group(self, group: int) -> None:
        """Kills those processes, and removes the files that they leave unfinished."""
        self._send({"type": "end_group", "group": group})

    def halt(self, reason: str) -> NoReturn:
        """Ends every guarded process. None of them runs a handler or a next line."""
        try:
            self._send({"type": "halt", "reason": reason})
        finally:
            os.killpg(0, signal.SIGKILL)
            os._exit(1)

    def _send(self, message: Message) -> Answer:
        if self.folder is None:
            return {"has_written": False}
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.settimeout(_PATIENCE_S)
            line.bind("")  # The kernel chooses an address for the answer.
            try:
                line.sendto(encode(message), os.path.join(self.folder, SOCKET_NAME))
                return json.loads(line.recv(4096))
            except OSError:  # The guard has gone, and the kernel now refuses every write.
                return {"has_written": False}
