"""Putting the probe into a job that already runs, and taking it out again."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from dltui.probe.job.job_probe import JobProbe
from dltui.probe.measure import collector
from dltui.probe.safety import this_process
from dltui.probe.safety.faults import raise_if_the_jobs
from dltui.probe.safety.inspecting import describe_error
from dltui.probe.safety.patching import Patches
from dltui.probe.safety.source import note_fresh_start
from dltui.protocol.wire import WATCH_VARIABLE

if TYPE_CHECKING:
    from dltui.probe.safety.installing import Hookable


class _Guest:
    """One for each process, however often it is attached to."""

    def __init__(self, address: str) -> None:
        self.probe = JobProbe(address)
        self._patches: list[Patches] = []
        """Those of each framework."""
        self._is_hooked = False

    def enter(self, address: str, frameworks: Iterable[Hookable]) -> None:
        registry = self.probe.registry
        for hooks in self.probe.hooks:
            hooks.let_go()
        registry.reconnect(address)
        registry.joins_late, registry.on_lost = True, self.leave
        if not self._is_hooked:
            try:
                self._hook(frameworks)
            except BaseException:
                self._unhook()
                registry.connection.lost = True
                raise
            self._is_hooked = True

    def _hook(self, frameworks: Iterable[Hookable]) -> None:
        """A framework whose hooks fail is left out, unless it is the only one."""
        failure = None
        for framework in frameworks:
            modules = [module for module in framework.modules if module in sys.modules]
            if not (framework.can_join_late and modules):
                continue
            self._patches.append(patches := Patches())
            try:
                for module in modules:
                    self.probe.hook(framework, module, patches)
            except Exception as error:
                raise_if_the_jobs(error)
                self._patches.pop().undo()
                self.probe.report_fault(error)
                failure = describe_error(error)
        if failure and not self._patches:
            raise RuntimeError(failure)

    def _unhook(self) -> None:
        while self._patches:
            self._patches.pop().undo()

    def leave(self) -> None:
        """A changed loader needs the hooks to go on, and so does code that has wrapped them since."""
        registry = self.probe.registry
        registry.on_lost = None
        collector.stop_timing_collections()
        registry.connection.close()
        are_outermost = all(patches.are_outermost for patches in self._patches)
        if are_outermost and not any(hooks.are_needed for hooks in self.probe.hooks):
            self._unhook()
            self._is_hooked = False
            for hooks in self.probe.hooks:
                hooks.let_go()
            registry.forget()


_guest: _Guest | None = None


def attach(address: str, started: float, frameworks: Iterable[Hookable]) -> str | None:
    """Call from within a loader's `next()`. `started` is when the process did. Returns why not, if it refuses."""
    global _guest
    if this_process.is_worker:
        return "it is a loader's worker"
    if os.environ.get(WATCH_VARIABLE):
        return "`dltui run` has put a probe there already"
    if _guest and _guest.probe.registry.connection.is_alive():
        return "another dltui session is inside it"
    note_fresh_start(started)
    _guest = _guest or _Guest(address)
    _guest.enter(address, frameworks)
    return None
