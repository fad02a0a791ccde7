"""Starts dltui's own processes as forks of the test's process, which has imported their libraries already.

A test module opts in by importing `warm_processes`. The command line, the engine, the guard and the fork server are
still separate processes, with their own streams, signals and exit statuses, but none spends seconds on imports.
A user's job or command is always a new interpreter, and so is everything in a test that is marked `cold` or sets
PYTHONPATH. A fork inherits what the test has imported and patched. It ends through `os._exit`, so it waits for no
thread and runs no `atexit` handler.
"""

import gc
import importlib
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from dltui.model.kept_copy import kept_copy
from dltui.model.resources import python_command, with_dltui

_MAINS = ("dltui.engine.main", "dltui.guard.main", "dltui.trial.fork_server")
_IMPORTED_AHEAD = (
    *_MAINS,
    "dltui.cli.main",
    "dltui.probe.job.startup",
    "dltui.report.exports",
    "dltui.report.tables",
    "dltui.ui.launch",
    "torch.utils.data",
)
_Popen, _execvpe = subprocess.Popen, os.execvpe
_TESTS_PID = os.getpid()
# OpenMP keeps a pool for each thread that has used it, and a fork of such a thread would wait for that pool for ever.
_forking_thread = ThreadPoolExecutor(1)
_USUAL_PATH = os.environ.get("PYTHONPATH")


def cold(test):
    """For a test of start-up, imports, the environment or exit, or of what a process looks like from outside."""
    test.is_cold = True
    return test


@pytest.fixture(autouse=True)
def warm_processes(request, monkeypatch):
    if request.node.get_closest_marker("slow") and not hasattr(request.function, "is_cold"):
        for module in _IMPORTED_AHEAD:
            importlib.import_module(module)
        monkeypatch.setattr(subprocess, "Popen", _ForkingPopen)
        monkeypatch.setattr(os, "execvpe", _exec_in_place)


def _program_of(command, environment):
    """The module whose `main` this command runs, and its arguments; or None if it needs a new interpreter."""
    has_usual_path = with_dltui(environment)["PYTHONPATH"] == with_dltui({"PYTHONPATH": _USUAL_PATH})["PYTHONPATH"]
    if not has_usual_path or threading.current_thread() is not threading.main_thread():
        return None
    words = list(map(str, command))
    if words[:3] == [sys.executable, "-m", "dltui"]:
        return "dltui.cli.main", words[3:]
    for module in _MAINS:
        if words[:3] == python_command(sys.executable, module):
            return module, words[3:]
    return None


def _free_converters():
    """av keeps one for each thread. A fork would free those of the others, and wait for ever for their threads."""
    if frames := sys.modules.get("av.video.frame"):
        frames._thread_local = threading.local()


class _ForkingPopen(_Popen):
    def __init__(self, command, *arguments, **options):
        environment = dict(options.get("env") or os.environ)
        if program := _program_of(command, environment):
            prepare = options.get("preexec_fn")

            def run_instead_of_exec():
                if prepare:
                    prepare()
                _run(*program, environment, lambda descriptor: descriptor in options.get("pass_fds", ()))

            options["preexec_fn"] = run_instead_of_exec
        start = partial(super().__init__, command, *arguments, **options)
        if program and os.getpid() == _TESTS_PID:
            _free_converters()
            _forking_thread.submit(start).result()
        else:
            start()


def _exec_in_place(file, command, environment):
    if program := _program_of(command, environment):
        _run(*program, environment, os.get_inheritable)
    _execvpe(file, command, environment)


def _let_go_of_descriptors(is_kept):
    """They are not closed, since the parent's objects still know their numbers."""
    nothing = os.open(os.devnull, os.O_RDONLY)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        is_open = os.path.lexists(f"/proc/self/fd/{descriptor}")
        if is_open and descriptor not in (0, 1, 2, nothing) and not is_kept(descriptor):
            os.dup2(nothing, descriptor, inheritable=False)


def _reset_signals():
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) == signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN)


def _open_streams():
    options = {"encoding": "utf-8", "errors": "backslashreplace", "closefd": False}
    sys.stdin = sys.__stdin__ = open(0, **options)  # noqa: SIM115
    sys.stdout = sys.__stdout__ = open(1, "w", buffering=1, **options)  # noqa: SIM115
    sys.stderr = sys.__stderr__ = open(2, "w", buffering=1, **options)  # noqa: SIM115


def _forget_the_test():
    """pytest collects warnings and logs, and earlier tests may have left folders in caches."""
    warnings.resetwarnings()
    warnings.simplefilter("ignore", DeprecationWarning)
    warnings.simplefilter("ignore", ResourceWarning)
    warnings.showwarning = lambda *warning: sys.stderr.write(warnings.formatwarning(*warning[:4]))
    logging.root.handlers.clear()
    sys.modules["__main__"] = types.ModuleType("__main__")
    tempfile.tempdir = None
    kept_copy.cache_clear()


def _run(module, arguments, environment, is_kept):
    """Leaves this fork as an exec would, runs the module's `main`, and exits."""
    status = 1
    try:
        gc.freeze()  # The parent's garbage must not be finalized here.
        gc.enable()
        _let_go_of_descriptors(is_kept)
        _reset_signals()
        _open_streams()
        _forget_the_test()
        os.environ.clear()
        os.environ.update(environment)
        sys.argv = ["dltui", *arguments]
        if environment.get("DLTUI_GUARD"):
            sys.modules["dltui.probe.job.startup"].start()  # A new interpreter does this in dltui's sitecustomize.
        status = sys.modules[module].main() or 0
    except SystemExit as ending:
        status = ending.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status)
