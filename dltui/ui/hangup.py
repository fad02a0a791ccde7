"""Leaving when the terminal has gone. Nothing needs saving: the engine records, and sees the lease close."""

from __future__ import annotations

import os
import select
import signal
import threading
from typing import Any

from textual.drivers.linux_driver import LinuxDriver


class _ExitEvent(threading.Event):
    def __init__(self, terminal: int) -> None:
        super().__init__()
        self._terminal = terminal

    def is_set(self) -> bool:
        watch = select.poll()
        watch.register(self._terminal, select.POLLHUP)
        if any(events & (select.POLLHUP | select.POLLERR) for _, events in watch.poll(0)):
            os._exit(128 + signal.SIGHUP)
        return super().is_set()


class HangUpDriver(LinuxDriver):
    """Textual's input thread spins at the end of its input, and on a busy machine keeps the GIL from every other.

    So that thread does the check itself, where it asks whether to stop, and SIGHUP is left to the kernel.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.exit_event = _ExitEvent(self.fileno)
        self.shows_the_app = False
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    def start_application_mode(self) -> None:
        super().start_application_mode()
        self.shows_the_app = True

    def stop_application_mode(self) -> None:
        self.shows_the_app = False
        super().stop_application_mode()
