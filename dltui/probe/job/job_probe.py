"""The probe in one process of a user's job. It is made when the job imports a loader framework or calls `watch`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Protocol

from dltui.probe.job.registry import Registry
from dltui.probe.safety.compiling import compiler, stand_aside
from dltui.probe.safety.importing import import_apart_from_project
from dltui.probe.safety.patching import Patches
from dltui.protocol.wire import WATCH_VARIABLE

if TYPE_CHECKING:
    from dltui.probe.safety.installing import Hookable


class FrameworkHooks(Protocol):
    """The part of a framework's `Hooks` that the probe calls."""

    @property
    def are_needed(self) -> bool: ...

    def install(self, module: str, patches: Patches) -> None: ...
    def watches(self, value: object) -> bool: ...
    def rename(self, loader: Any, name: str) -> None: ...
    def let_go(self) -> None: ...


class JobProbe:
    def __init__(self, address: str) -> None:
        self.registry = Registry(address)
        self._hooks: dict[str, FrameworkHooks] = {}

    @property
    def hooks(self) -> list[FrameworkHooks]:
        """Those of the frameworks that the job has imported."""
        return list(self._hooks.values())

    def hooks_of(self, framework: Hookable) -> FrameworkHooks:
        if framework.hooks not in self._hooks:
            module, _, name = framework.hooks.partition(":")
            kind = getattr(import_apart_from_project(module), name)
            self._hooks[framework.hooks] = kind(framework, self.registry)
            if compiler.torch is not None:  # The compiler has yet to be told of these modules.
                stand_aside()
        return self._hooks[framework.hooks]

    def hook(self, framework: Hookable, module: str, patches: Patches) -> None:
        self.hooks_of(framework).install(module, patches)

    def report_fault(self, error: BaseException) -> None:
        self.registry.connection.report_fault(error)


_probe: JobProbe | None = None


def probe_of_this_process() -> JobProbe | None:
    """None outside a `dltui run` session."""
    global _probe
    if _probe is None and os.environ.get(WATCH_VARIABLE):
        _probe = JobProbe(os.environ[WATCH_VARIABLE])
    return _probe
