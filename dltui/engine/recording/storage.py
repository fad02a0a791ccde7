"""The thread that does a recorder's file work, so that storage which hangs holds up nothing else."""

from __future__ import annotations

import contextlib
import errno
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from dltui.session.budget import MIB, Budget, free_bytes
from dltui.session.engines import full_disk_mark
from dltui.session.log import open_private
from dltui.session.store import beside, event_logs

_MOST_BACKLOG_BYTES = 16 * MIB
_MOST_RESERVED_BYTES = MIB // 2
_FREE_UNTIL_KNOWN = 256 * MIB
_SYNC_EVERY_S = 1.0
_COUNT_MACHINES_EVERY = 20


class _Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.descriptor: int | None = None
        self.is_synced = True

    def write(self, data: bytearray) -> None:
        """Raises OSError on a full disk. What was not written stays in `data`, so a later try mends a torn line."""
        if self.descriptor is None:
            self.descriptor = open_private(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        while data:
            del data[: os.write(self.descriptor, data)]
            self.is_synced = False

    def sync(self) -> None:
        if self.descriptor is not None and not self.is_synced:
            self.is_synced = True
            with contextlib.suppress(OSError):
                os.fsync(self.descriptor)

    def close(self) -> None:
        if self.descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self.descriptor)


class Storage:
    """Does its tasks in order. One that raises OSError is tried again in the next round, and the others wait."""

    def __init__(self, log: Path) -> None:
        self.budget = Budget.of(_FREE_UNTIL_KNOWN)
        self.error: OSError | None = None
        self._log, self._reserve = log, beside(log, "reserve", ".bin")
        self._events, self._calls = _Log(log), _Log(beside(log, "calls"))
        self._tasks: deque[tuple[Callable[[], None], int]] = deque()
        self._added_bytes = self._done_bytes = 0
        self._changed = threading.Condition()
        self._rounds_asked = self._rounds_done = 0
        self._last_sign_of_life = time.monotonic()
        self._is_closing = self._has_given_up_calls = self._has_reserved = False
        self._syncing: threading.Thread | None = None
        self._sync_due = 0.0
        self.machines, self._looks = 1, 0
        threading.Thread(target=self._work, name="storage", daemon=True).start()

    @property
    def is_behind(self) -> bool:
        return self.error is not None or self._added_bytes - self._done_bytes > _MOST_BACKLOG_BYTES

    @property
    def is_idle(self) -> bool:
        return self._rounds_done == self._rounds_asked

    @property
    def silent_s(self) -> float:
        """For how long the file system has not answered."""
        if self.is_idle:
            return 0
        return time.monotonic() - self._last_sign_of_life

    def add(self, task: Callable[[], None], size: int = 0) -> None:
        """`size` is the memory that the task holds while it waits."""
        self._added_bytes += size
        self._tasks.append((task, size))

    def add_events(self, data: bytes) -> None:
        if data:
            left = bytearray(data)
            self.add(lambda: self._events.write(left), len(data))

    def add_calls(self, data: bytes) -> None:
        left = bytearray(data)

        def write() -> None:
            if not self._has_given_up_calls:
                self._calls.write(left)

        if data or self._rounds_asked == 0:
            self.add(write, len(data))

    def start_round(self, is_last: bool = False) -> None:
        with self._changed:
            if self.is_idle:
                self._last_sign_of_life = time.monotonic()
            self._rounds_asked += 1
            self._is_closing = is_last
            self._changed.notify_all()

    def wait(self, patience_s: float | None = None) -> bool:
        """Whether the rounds that were started have ended in that time."""
        with self._changed:
            return self._changed.wait_for(lambda: self.is_idle, patience_s)

    def _work(self) -> None:
        is_last = False
        while not is_last:
            with self._changed:
                self._changed.wait_for(lambda: not self.is_idle)
                asked, is_last = self._rounds_asked, self._is_closing
            self._do_tasks()
            if is_last:
                self._finish()
            else:
                self._look_at_disk()
                self._sync_in_background()
            with self._changed:
                self._rounds_done, self._last_sign_of_life = asked, time.monotonic()
                self._changed.notify_all()

    def _do_tasks(self) -> None:
        while self._tasks:
            task, size = self._tasks[0]
            try:
                task()
            except OSError as error:
                self.error = error
                return
            self._tasks.popleft()
            self._done_bytes += size
            self._last_sign_of_life = time.monotonic()
        self.error = None

    def _look_at_disk(self) -> None:
        if self._looks % _COUNT_MACHINES_EVERY == 0:  # listing a shared folder is slow
            self.machines = len(event_logs(self._log.parent))
        self._looks += 1
        with contextlib.suppress(OSError):
            self.budget = Budget.of(free_bytes(self._events.descriptor or self._log), self.machines)
            if not self._has_reserved:
                # It is given back at the end, so that the last totals fit on a disk that has filled up meanwhile.
                self._has_reserved = True
                with open(self._reserve, "wb", opener=open_private) as file:
                    file.write(bytes(min(_MOST_RESERVED_BYTES, self.budget.recent // 4)))

    def _sync_in_background(self) -> None:
        """An NFS client keeps appends to itself until they are synced. That is slow on a busy disk."""
        if time.monotonic() >= self._sync_due and not (self._syncing and self._syncing.is_alive()):
            self._sync_due = time.monotonic() + _SYNC_EVERY_S
            self._syncing = threading.Thread(target=self._sync, daemon=True)
            self._syncing.start()

    def _sync(self) -> None:
        self._calls.sync()
        self._events.sync()

    def _finish(self) -> None:
        with contextlib.suppress(OSError):
            self._reserve.unlink()
        self._has_given_up_calls = True
        self._do_tasks()
        if self.error and self.error.errno in (errno.ENOSPC, errno.EDQUOT):
            with contextlib.suppress(OSError):
                os.close(open_private(full_disk_mark(self._log), os.O_WRONLY | os.O_CREAT))
        if self._syncing:
            self._syncing.join(_SYNC_EVERY_S)
        self._events.close()
        self._calls.close()
