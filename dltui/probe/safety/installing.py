"""The one way in which hooks get into a framework, in a job and in a trial. It waits until that is imported."""

from __future__ import annotations

import os

from dltui.probe.safety.faults import ignoring, raise_if_the_jobs
from dltui.probe.safety.importing import ImportWatcher, import_apart_from_project

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Protocol

    from dltui.probe.safety.patching import Patches

    class Hookable(Protocol):
        """The part of a framework's declaration that the probe reads."""

        modules: tuple[str, ...]
        hooks: str
        can_join_late: bool

    class HookOwner(Protocol):
        def hook(self, framework: Hookable, module: str, patches: Patches) -> None: ...
        def report_fault(self, error: BaseException) -> None: ...


class LibraryHooks:
    def __init__(self, frameworks: Iterable[Hookable], owner: Callable[[], HookOwner | None]) -> None:
        """`owner` is first called when one of the frameworks has been imported."""
        self.imports = ImportWatcher()
        self._owner = owner
        self._patches: Patches | None = None
        self._awaiting: dict[str, list[Hookable]] = {}
        for framework in frameworks:
            for module in framework.modules:
                self._awaiting.setdefault(module, []).append(framework)
        for module in self._awaiting:
            self._await(module)

    def _await(self, module: str) -> None:
        def install_all() -> None:
            for framework in self._awaiting[module]:
                self._install(framework, module)

        self.imports.when_imported(module, install_all)

    def _install(self, framework: Hookable, module: str) -> None:
        """A library that is not as expected costs its figures, and nothing else."""
        owner = None
        try:
            if owner := self._owner():
                self._patches = self._patches or import_apart_from_project("dltui.probe.safety.patching").Patches()
                owner.hook(framework, module, self._patches)
        except Exception as error:
            raise_if_the_jobs(error)
            if owner:
                owner.report_fault(error)
            else:
                with ignoring(OSError):
                    os.write(2, f"dltui: this process is not watched: {error!a}\n".encode())

    def remove(self) -> None:
        self.imports.stop()
        if self._patches:
            self._patches.undo()
