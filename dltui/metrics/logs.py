"""Following the logs that this machine's engines are writing. Other machines' logs in a shared session are not read."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

from dltui.engine.system import procfs
from dltui.engine.system.procfs import Stat
from dltui.metrics.counters import Counts, counts_of
from dltui.model.errors import UsageError
from dltui.model.secrets import Redactor
from dltui.session.node_reader import NodeReader
from dltui.session.reading import Entry
from dltui.session.recent import parts_by_log
from dltui.session.state import Trial
from dltui.session.store import address_file, beside, event_logs, sessions_with_an_engine

SILENT_S = 30
"""An engine writes every few seconds. After this long, its figures no longer stand for the present."""
_PATIENCE_S = 0.5


def is_running(process: Stat) -> bool:
    now = procfs.stat(process.pid)
    return now is not None and now.is_alive and now.start == process.start


def _engine_of(log: Path) -> Stat | None:
    """A pid from another machine or a container may be any process here, but only the engine has this file open."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        pid = int(json.loads(address_file(log).read_bytes())["pid"])
        files = (procfs.link(f"/proc/{pid}/fd/{each}") for each in procfs.numbered(f"/proc/{pid}/fd"))
        if os.path.realpath(beside(log, "engine", ".txt")) in files:
            return procfs.stat(pid)
    return None


def _pid_of(trial: Trial) -> int | None:
    """The consumer's pid. Without a probe, or in a log of an earlier release, only its processes tell it."""
    if trial.pid is None and trial.processes:
        return trial.processes[0].get("pid")
    return trial.pid


class FollowedLog:
    def __init__(self, path: Path, engine: Stat) -> None:
        self.engine = engine
        self.consumers: dict[int, Stat] = {}
        """The living processes that call its loaders, by pid."""
        self.is_unreadable = False
        self._reader = NodeReader(path, Redactor())
        self._is_caught_up = False
        self._latest_t, self._grew_at = 0.0, time.monotonic()
        self._taken: dict[int, Counts] = {}

    @property
    def is_current(self) -> bool:
        """A log that is still being caught up with would show hours of batches as those of a few seconds."""
        is_silent = time.monotonic() - self._grew_at > SILENT_S
        return self._is_caught_up and not is_silent

    def read(self) -> None:
        reader = self._reader
        was_caught_up, self._is_caught_up = self._is_caught_up, False
        parts = parts_by_log(reader.path.parent, os.listdir(reader.path.parent)).get(reader.path.name, [])
        is_done = reader.read(parts, deadline=time.monotonic() + _PATIENCE_S)
        # One slow reading on a crowded machine makes no gap in the figures, unless the reader had to begin again.
        self._is_caught_up = is_done or (was_caught_up and reader.node.t >= self._latest_t)
        if reader.node.t > self._latest_t:
            self._latest_t, self._grew_at = reader.node.t, time.monotonic()
        if self._is_caught_up and reader.node.mode == "run":
            self._find_consumers()

    def _find_consumers(self) -> None:
        """Notes the processes of the trials that go on. The pid of one that has ended may be another's by now."""
        self.consumers = {pid: process for pid, process in self.consumers.items() if is_running(process)}
        pids = {_pid_of(trial) for trial in self._reader.node.trials if not trial.is_over}
        for process in procfs.stats(pid for pid in pids if pid and pid not in self.consumers):
            if process.is_alive:
                self.consumers[process.pid] = process

    @property
    def changes(self) -> int:
        """How many of its trials a change of settings has begun."""
        return sum(trial.promise is not None for trial in self._reader.node.trials)

    def entries_by_consumer(self) -> dict[int, list[Entry]]:
        node = self._reader.node
        entries: dict[int, list[Entry]] = {pid: [] for pid in self.consumers}
        for trial in node.trials:
            if (pid := _pid_of(trial)) is not None and pid in entries:
                entries[pid].append(Entry(trial.id, trial, node))
        return entries

    def take_new_counts(self, trial: Trial) -> Counts:
        """What it has counted since the last call. A reader that had to begin again may know less than it did."""
        taken = self._taken.get(trial.id, Counts())
        now = self._taken[trial.id] = Counts(*map(max, counts_of(trial), taken))
        return Counts(*(after - before for after, before in zip(now, taken, strict=True)))


class RunningLogs:
    def __init__(self, on_problem: Callable[[str], None]) -> None:
        self._on_problem = on_problem
        self._logs: dict[Path, FollowedLog] = {}

    def _find(self) -> None:
        with contextlib.suppress(OSError):
            for folder in sessions_with_an_engine():
                for path in event_logs(folder.resolve()):  # Two links may lead to one session.
                    if path not in self._logs and (engine := _engine_of(path)):
                        self._logs[path] = FollowedLog(path, engine)

    def read(self) -> list[FollowedLog]:
        """Those that are up to date. One whose engine has ended is among them once more, for its last lines."""
        self._find()
        current = []
        for path, log in list(self._logs.items()):
            if not is_running(log.engine):
                del self._logs[path]
            try:
                log.read()
            except (OSError, UsageError) as error:
                if not log.is_unreadable:
                    self._on_problem(f"cannot read {path}, so its job is seen only from outside: {error}")
                log.is_unreadable = True
            if log.is_current:
                current.append(log)
        return current
