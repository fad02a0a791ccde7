"""What every Python process of a watched job runs at its start. It imports nothing more until a loader library is."""

from __future__ import annotations

import _thread
import os
import sys

from dltui.probe.job.terminal import write_as_to_a_terminal
from dltui.probe.safety.faults import raise_if_the_jobs
from dltui.probe.safety.importing import ImportWatcher, import_apart_from_project
from dltui.probe.safety.installing import LibraryHooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dltui.probe.safety.installing import Hookable, HookOwner


def _serve_lerobot() -> None:
    try:
        import_apart_from_project("dltui.datasets.lerobot.drop_in").serve()
    except Exception as error:
        raise_if_the_jobs(error)
        os.write(2, f"dltui: --fast-lerobot is off: {error!a}\n".encode())


def _frameworks() -> list[Hookable]:
    discovery = import_apart_from_project("dltui.frameworks.discovery")
    return discovery.frameworks_in_job(os.environ.get(discovery.PLUG_INS_VARIABLE, ""))


def _probe() -> HookOwner | None:
    return import_apart_from_project("dltui.probe.job.job_probe").probe_of_this_process()


def _catcher() -> HookOwner:
    return import_apart_from_project("dltui.trial.command").catcher()


def _watch_for_training() -> None:
    """The catcher begins to watch as it is made."""
    _catcher()


def _start_under_guard(folder: str) -> None:
    if os.environ.get("DLTUI_SERVE"):
        LibraryHooks(_frameworks(), _catcher)
        imports = ImportWatcher()  # A watcher keeps one action for a module, and tf.data's hooks wait for one of these.
        for framework in ("jax", "tensorflow"):  # A command may train with these and never import torch.
            imports.when_imported(framework, _watch_for_training)
    if source := os.environ.get("DLTUI_IMPORT"):
        sys.meta_path.insert(0, import_apart_from_project("dltui.guard.scripts").ScriptImport(*source.split(":")))
    import_apart_from_project("dltui.guard.presence").show_presence(folder)
    if os.environ.get("DLTUI_EXAMINE"):
        import_apart_from_project("dltui.trial.held.task").run_at_start()


def start() -> None:
    if output := os.environ.get("DLTUI_OUTPUT"):  # `protocol.wire` names it, but would import `json`
        write_as_to_a_terminal(output)
    if guard := os.environ.get("DLTUI_GUARD"):
        _start_under_guard(guard)
    # A subinterpreter cannot end while a thread runs in it, and the probe's thread would.
    elif getattr(_thread, "daemon_threads_allowed", lambda: True)():
        LibraryHooks(_frameworks(), _probe)
        if os.environ.get("DLTUI_FAST_LEROBOT"):
            ImportWatcher().when_imported("lerobot.datasets.lerobot_dataset", _serve_lerobot)
        if tracker := os.environ.get("DLTUI_REPORT_TO"):
            import_apart_from_project("dltui.probe.trackers").wait_for_tracker(tracker)
        if functions := os.environ.get("DLTUI_FUNCTIONS"):
            import_apart_from_project("dltui.probe.job.functions").watch_functions(functions.splitlines())
