"""Starts dltui's own processes as forks of a server that has imported their libraries already.

A test module opts in by importing `warm_processes`. The command line, the engine, the guard and the fork server are
still separate processes, with their own streams, signals and exit statuses, but none spends seconds on imports.
A user's job or command is always a new interpreter, and so is everything in a test that is marked `cold` or sets
PYTHONPATH. A fork ends through `os._exit`, so it waits for no thread and runs no `atexit` handler.

The server is a fork of pytest from before the first test, so no test's threads, locks or patches reach it:
see `set_in_forks`. The test's process adopts each fork, and so it is an ordinary child there.
"""

import ctypes
import fcntl
import gc
import importlib
import inspect
import logging
import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import types
import warnings
from contextlib import contextmanager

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
_SET_CHILD_SUBREAPER = 36
_LONGEST_REQUEST, _MOST_DESCRIPTORS = 1 << 17, 32
_ENDS_OF_PIPES = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
_settings = {}
_server = None
_USUAL_PATH = os.environ.get("PYTHONPATH")


def cold(test):
    """For a test of start-up, imports, the environment or exit, or of what a process looks like from outside."""
    test.is_cold = True
    return test


def set_in_forks(monkeypatch, target, value):
    """As `monkeypatch.setattr(target, value)`, in the processes of dltui that this test starts."""
    monkeypatch.setitem(_settings, target, value)


def _is_warm(item):
    return item.get_closest_marker("slow") and not hasattr(item.function, "is_cold")


@pytest.fixture(autouse=True)
def warm_processes(request, monkeypatch):
    if _is_warm(request.node):
        monkeypatch.setattr(subprocess, "Popen", _AskingPopen)


def start_server(items):
    """Call it before any test has run. The server ends with this process."""
    global _server
    if not any("warm_processes" in item.fixturenames and _is_warm(item) for item in items):
        return
    _server, requests = socket.socketpair(type=socket.SOCK_SEQPACKET)
    # OpenMP and av keep a pool for each thread that has used them, and its fork would wait for that pool for ever.
    if frames := sys.modules.get("av.video.frame"):
        frames._thread_local = threading.local()
    forking = threading.Thread(target=lambda: os.fork() or _serve(requests))
    with requests:
        forking.start()
        forking.join()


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


@contextmanager
def _adopting_orphans():
    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class _AskingPopen(_Popen):
    """For the test's process. A `preexec_fn` that cannot be pickled gets a new interpreter."""

    def _execute_child(self, *arguments):
        given = types.SimpleNamespace(**inspect.signature(super()._execute_child).bind(*arguments).arguments)
        environment = dict(given.env or os.environ)
        program = os.getpid() == _TESTS_PID and _program_of(given.args, environment)
        try:
            prepare = pickle.dumps(given.preexec_fn)
        except (pickle.PicklingError, AttributeError):
            program = None
        if program:
            self._ask_the_server(given, program, environment, prepare)
        else:
            super()._execute_child(*arguments)

    def _ask_the_server(self, given, program, environment, prepare):
        streams = enumerate((given.p2cread, given.c2pwrite, given.errwrite))
        descriptors = {number: number if own == -1 else own for number, own in streams}
        descriptors |= {number: number for number in given.pass_fds}
        request = types.SimpleNamespace(
            program=program,
            environment=environment,
            folder=os.path.abspath(given.cwd or "."),
            path=sys.path,
            numbers=list(descriptors),
            is_own_session=given.start_new_session,
            prepare=prepare,
            settings=_settings,
        )
        answers, answering = os.pipe()
        with _adopting_orphans(), open(answers) as answer:
            socket.send_fds(_server, [pickle.dumps(request)], [answering, *descriptors.values()])
            os.close(answering)
            self.pid = int(answer.read())
        self._child_created = True
        self._close_pipe_fds(*(getattr(given, each) for each in _ENDS_OF_PIPES))


def _serve(requests):
    try:
        gc.freeze()
        _let_go_of_descriptors(lambda descriptor: descriptor == requests.fileno())
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Whoever reads pytest's output must not wait for this process.
        os.dup2(1, 2)
        multiprocessing.set_start_method("fork", force=True)
        for module in _IMPORTED_AHEAD:
            importlib.import_module(module)
        subprocess.Popen, os.execvpe = _ForkingPopen, _exec_in_place
        while (message := socket.recv_fds(requests, _LONGEST_REQUEST, _MOST_DESCRIPTORS))[0]:
            request, descriptors, *_ = message
            if not (child := os.fork()):
                between = os.getpid()
                if not os.fork():
                    _become_child(pickle.loads(request), between, *descriptors)
                os._exit(0)
            for descriptor in descriptors:
                os.close(descriptor)
            os.waitpid(child, 0)
    finally:
        os._exit(0)


def _become_child(request, between, answering, *descriptors):
    """The test goes on once `_run` has let go of the answer's pipe."""
    while os.getppid() == between:
        time.sleep(0.001)
    received = [answering, *descriptors]
    answering, *moved = [fcntl.fcntl(each, fcntl.F_DUPFD, max(request.numbers) + 1) for each in received]
    for descriptor in received:
        os.close(descriptor)
    for descriptor, number in zip(moved, request.numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request.folder)
    sys.path[:] = request.path
    if request.is_own_session:
        os.setsid()
    if prepare := pickle.loads(request.prepare):
        prepare()
    for target, value in request.settings.items():
        pytest.MonkeyPatch().setattr(target, value)
    os.write(answering, b"%d" % os.getpid())
    _run(*request.program, request.environment, request.numbers.__contains__)


class _ForkingPopen(_Popen):
    """For a fork of the server, which starts the next of dltui's processes as a fork of its own."""

    def __init__(self, command, *arguments, **options):
        environment = dict(options.get("env") or os.environ)
        if program := _program_of(command, environment):
            prepare = options.get("preexec_fn")

            def run_instead_of_exec():
                if prepare:
                    prepare()
                _run(*program, environment, lambda descriptor: descriptor in options.get("pass_fds", ()))

            options["preexec_fn"] = run_instead_of_exec
        super().__init__(command, *arguments, **options)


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


def _forget_the_parent():
    """pytest collects warnings and logs, and the parent may have left folders in caches."""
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
        _forget_the_parent()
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
