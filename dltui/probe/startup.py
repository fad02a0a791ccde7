"""What every Python process of a watched job runs at its start. It imports nothing more until a loader library is."""

from __future__ import annotations

import _thread
import os

from dltui.probe.faults import ignoring, raise_if_the_jobs
from dltui.probe.importing import ImportWatcher, import_apart_from_project
from dltui.probe.terminal import write_as_to_a_terminal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _hook(install: Callable[[Any], None]) -> None:
    try:
        if own := import_apart_from_project("dltui.probe.job").watcher():
            own.link.guarded(lambda: install(own))
    except Exception as error:
        raise_if_the_jobs(error)
        with ignoring(OSError):
            os.write(2, f"dltui: this process is not watched: {error!a}\n".encode())


def start() -> None:
    if output := os.environ.get("DLTUI_OUTPUT"):
        write_as_to_a_terminal(output)
    # A subinterpreter cannot end while a thread runs in it, and the probe's thread would.
    if not getattr(_thread, "daemon_threads_allowed", lambda: True)():
        return
    imports = ImportWatcher()
    imports.when_imported("torch.utils.data.dataloader", lambda: _hook(lambda own: own.loaders.hook()))
    imports.when_imported("spdl.pipeline", lambda: _hook(lambda own: own.hook_pipelines()))
