"""`--report-to`: adding the loader's figures to a run that the job has begun in an experiment tracker.

Hooks only note which runs the job has. A thread of its own gets the figures from the engine, and makes every call to
the tracker. Nothing waits for that thread. This module is imported as each Python of the job starts.
"""

from __future__ import annotations

import os

from dltui.probe.safety.faults import ignoring, raise_if_the_jobs
from dltui.probe.safety.importing import ImportWatcher, import_apart_from_project

TRACKER_MODULES = {
    "wandb": ("wandb",),
    "mlflow": ("mlflow.tracking.client",),
    "tensorboard": ("torch.utils.tensorboard.writer", "tensorboardX.writer"),
}


def _hook_when_imported(imports: ImportWatcher, tracker: str, module: str) -> None:
    def hook() -> None:
        try:
            import_apart_from_project(f"dltui.probe.trackers.{tracker}_runs").install(module)
        except Exception as error:
            raise_if_the_jobs(error)
            with ignoring(OSError):
                os.write(2, f"dltui: --report-to cannot follow this {module}: {error!a}\n".encode())

    imports.when_imported(module, hook)


def wait_for_tracker(tracker: str) -> None:
    imports = ImportWatcher()
    for module in TRACKER_MODULES.get(tracker, ()):
        _hook_when_imported(imports, tracker, module)
