"""Importing libraries in the fork server without starting CUDA, which no forked process could use afterwards."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator

from dltui.frameworks.discovery import frameworks_in_job
from dltui.frameworks.trial_hooks import trial_hooks_of
from dltui.probe.safety.importing import ImportWatcher
from dltui.probe.safety.patching import Patches
from dltui.protocol.commands import TrialSpec

_ASK_NVML = "PYTORCH_NVML_BASED_CUDA_CHECK"


class _StartsCuda(BaseException):
    """No `except Exception` catches it, so a library cannot conclude that there is no GPU."""


@contextlib.contextmanager
def _without_cuda() -> Iterator[None]:
    """`torch.cuda.is_available()` starts the driver too, unless that variable has it ask NVML."""
    given = os.environ.get(_ASK_NVML)
    patches = Patches()
    imports = ImportWatcher()
    os.environ[_ASK_NVML] = "1"
    server = os.getpid()

    def guard() -> None:
        start = sys.modules["torch.cuda"]._lazy_init

        def start_unless_in_server() -> None:  # A library may keep this function, and call it in a trial.
            if os.getpid() == server:
                raise _StartsCuda
            start()

        patches.set(sys.modules["torch.cuda"], "_lazy_init", start_unless_in_server)

    imports.when_imported("torch.cuda", guard)
    try:
        yield
    finally:
        imports.stop()
        patches.undo()
        if given is None:
            del os.environ[_ASK_NVML]
        else:
            os.environ[_ASK_NVML] = given


def preload(spec: TrialSpec) -> None:
    """What fails here, or would start CUDA, is imported again in the trial."""
    libraries = []
    with _without_cuda():
        for framework in frameworks_in_job(spec["plug_ins"]):
            if framework.trial_hooks:
                with contextlib.suppress(Exception, _StartsCuda):
                    trial_hooks_of(framework)
        with contextlib.suppress(Exception, _StartsCuda):
            libraries = importlib.import_module(spec["body"]).preload(spec["location"], spec["settings"])
        for library in libraries:
            with contextlib.suppress(Exception, _StartsCuda):
                importlib.import_module(library)
    sys.stdout.flush()
