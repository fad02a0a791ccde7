"""Ending a job as Ctrl-C would, and more firmly if that is not enough.

The job may share its process group with whatever started dltui, so each of its processes is signalled by itself.
"""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Callable

from dltui.engine.system import procfs
from dltui.engine.system.job_process import JobProcess
from dltui.engine.system.procfs import Stat

GRACE_S = 30
"""For the job to save itself. Slurm allows as long by default."""
_IGNORED_GRACE_S = 2
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)


class Ending:
    def __init__(self, pid: int, say: Callable[[str], None]) -> None:
        self._say = say
        self._members = {JobProcess.of(pid)}
        """They are remembered, as a shell may end and leave behind what it ran in the background."""
        self._ignoring: set[int] = set()
        self._sent: list[signal.Signals] = []
        self._sent_at = 0.0

    @property
    def has_begun(self) -> bool:
        """Whether a signal was sent. If not, the job has ended by itself, just in time."""
        return bool(self._sent)

    def _living(self) -> dict[JobProcess, Stat]:
        return {each: stat for each in self._members if each.is_running() and (stat := procfs.stat(each.pid))}

    def _roots(self) -> dict[JobProcess, Stat]:
        """The members whose parent is no member. `send` reaches all others through them, each once."""
        living = self._living()
        pids = {each.pid for each in living}
        return {each: stat for each, stat in living.items() if stat.parent not in pids}

    def _send(self, number: signal.Signals) -> None:
        """A process with a session of its own is its parent's to end, as it is under Ctrl-C."""
        for root, own in self._roots().items():
            others = procfs.stats(root.others())
            self._members |= {JobProcess.of(each.pid) for each in others if each.session == own.session}
        self._ignoring = {stat.pid for stat in self._living().values() if stat.ignores(number)}
        for root in self._roots():
            with contextlib.suppress(OSError):  # It may run as another user by now.
                root.send(number)
        self._sent.append(number)
        self._sent_at = time.monotonic()

    def press_on(self) -> bool:
        """Sends the next signal if that is due. Returns whether there is still something to wait for."""
        living = {each.pid for each in self._living()}
        if not living or len(self._sent) == len(_SIGNALS):
            return False
        if not self._sent:
            self._send(signal.SIGINT)
            return True
        is_ignored = self._sent[-1] == signal.SIGINT and living <= self._ignoring
        grace_s = _IGNORED_GRACE_S if is_ignored else GRACE_S
        if time.monotonic() - self._sent_at >= grace_s:
            last, following = self._sent[-1], _SIGNALS[len(self._sent)]
            self._send(following)
            self._say(f"the job still ran {grace_s:g} s after {last.name}, and was sent {following.name}")
        return True
