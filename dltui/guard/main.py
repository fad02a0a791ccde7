"""The guard's process. It is the parent of the user's code, answers its system calls, and ends all of it together."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import select
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from dltui.guard import processes
from dltui.guard.calls import Request
from dltui.guard.entry import EntryWatch
from dltui.guard.made_files import MadeFiles
from dltui.guard.presence import STACKS_NAME
from dltui.guard.reasons import why_stopped
from dltui.guard.rules import Allow, OpenInstead, Rules, Skip, Stop
from dltui.guard.stand_ins import StandIns
from dltui.guard.starting import CannotStart, start_guarded
from dltui.protocol.guarding import ENDING_NAME, REMOVED, SOCKET_NAME, Answer, Ending, GuardStart, Message
from dltui.protocol.wire import encode

_LOOK_EVERY_S = 0.2
_TRACKERS_TURN_S = 0.5
_FORK_SERVERS_TURN_S = 3.0


class _Ended(Exception):
    """It leaves the loop, after which every guarded process is ended."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class _GuardServer:
    """One loop serves the held calls, the messages of `client.Guard`, and the ends of its children."""

    def __init__(self, start: GuardStart) -> None:
        self._start, folder = start, Path(start["folder"]).resolve()
        self._stacks = folder / STACKS_NAME
        self._stacks.touch()
        self._made, self._stand_ins = MadeFiles(), StandIns(folder)
        self._rules = Rules(self._made, self._stand_ins, start["runtime"], start["allow_writes"])
        self._messages = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._messages.bind(os.path.join(start["folder"], SOCKET_NAME))
        patience_s = start["entry_patience_s"]
        self._entry = EntryWatch(self._stacks, patience_s) if patience_s else None
        self._held: list[psutil.Process] = []
        self._deadline = float("inf")
        self.has_lost_engine = False

        self._wakes, waker = socket.socketpair()
        waker.setblocking(False)
        signal.set_wakeup_fd(waker.detach(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, self._end_soon)
        self._child, self._listener = start_guarded(start)
        self._handlers: dict[int, Callable[[], object]] = {
            sys.stdin.fileno(): self._lose_engine,
            self._wakes.fileno(): self._reap,
            self._messages.fileno(): self._hear_message,
        }
        if self._listener:
            self._handlers[self._listener.descriptor] = self._answer_call
        self._poll = select.poll()
        for descriptor in self._handlers:
            self._poll.register(descriptor, select.POLLIN)

    def run(self) -> Ending:
        next_look = 0.0
        try:
            while time.monotonic() < self._deadline:
                self._serve(_LOOK_EVERY_S)
                if time.monotonic() >= next_look:
                    self._look()
                    next_look = time.monotonic() + _LOOK_EVERY_S
            self._check_held()
            self._collect_children()
        except _Ended as ended:
            return ended.ending
        return {}

    def end_all(self) -> None:
        """Kills the user's code and tidies after it. multiprocessing's trackers get a moment to free its memory."""
        self._end(processes.guarded)
        for path, since in self._stand_ins.changed().items():
            _remove(self._made.beside(path, since))
        self._stand_ins.empty_the_locks(is_end=True)
        _remove([path for path in self._rules.leftovers if self._made.has(path)])
        self._held, deadline = [], time.monotonic() + _TRACKERS_TURN_S
        while processes.guarded() and time.monotonic() < deadline:
            with contextlib.suppress(_Ended):
                self._serve(0.01)
                self._collect_children()
        processes.kill(processes.guarded())

    def _end(self, find: Callable[[], list[psutil.Process]]) -> None:
        frozen = processes.freeze(find)
        unfinished = self._made.unfinished(process.pid for process in frozen)
        processes.kill(frozen)
        removed = set(_remove(unfinished))
        for path in sorted(path for path in removed if os.path.dirname(path) not in removed):
            with contextlib.suppress(OSError):  # The engine may have gone.
                os.write(1, os.fsencode(f"{REMOVED} {path}, which your code had made and not finished\n"))

    def _end_soon(self, *_: object) -> None:
        self._deadline = 0

    def _serve(self, patience_s: float) -> None:
        for descriptor, events in self._poll.poll(1000 * patience_s):
            if events & select.POLLIN or descriptor == sys.stdin.fileno():
                self._handlers[descriptor]()
            else:  # No guarded process is left to make a call.
                self._poll.unregister(descriptor)

    def _look(self) -> None:
        self._check_held()
        self._collect_children()
        self._made.look_at_closed_files()
        self._stand_ins.empty_the_locks()
        if self._entry and (reason := self._entry.reason_to_stop()):
            raise _Ended({"reason": reason})

    def _lose_engine(self) -> None:
        self._poll.unregister(sys.stdin)
        self.has_lost_engine = True
        if self._entry is None:
            # The fork server may be unable to ask for this, as whoever notices the loss clears the guard's folder.
            self._end(lambda: [each for each in processes.guarded() if each.pid != self._child])
            self._deadline = time.monotonic() + _FORK_SERVERS_TURN_S  # It clears up after its trial, and then exits.
        else:
            self._end_soon()

    def _reap(self) -> None:
        self._wakes.recv(4096)
        self._collect_children()

    def _collect_children(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    raise _Ended({"status": os.waitstatus_to_exitcode(ended[1])})

    def _check_held(self) -> None:
        """Ends all if a process that is held at its loader has died, so that its wrapper runs no next line."""
        for process in self._held:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.status() != psutil.STATUS_ZOMBIE:
                    continue
            self._collect_children()
            raise _Ended({"reason": f"the command's process {process.pid} died while its loader was measured"})

    def _hear_message(self) -> None:
        text, sender = self._messages.recvfrom(1 << 16)
        message: Message = json.loads(text)
        answer: Answer = {"has_written": self._made.has_written}
        if message["type"] == "halt":
            raise _Ended({"reason": message["reason"]})
        if message["type"] == "hold":
            self._held += processes.lineage(message["pid"])[:1]
            self._made.note_rest(message["pid"])
        elif message["type"] == "rest":
            self._made.note_rest(message["pid"])
        elif message["type"] == "seal" and message["is_sealed"]:
            self._rules.sealed.add(message["pid"])
        elif message["type"] == "seal":
            self._rules.sealed.discard(message["pid"])
        elif message["type"] == "end_group":
            group = message["group"]
            self._end(lambda: processes.in_group(group))
            self._made.has_written = False
        with contextlib.suppress(OSError):  # The sender may have been in that group.
            self._messages.sendto(encode(answer), sender)

    def _answer_call(self) -> None:
        assert self._listener is not None
        with contextlib.suppress(FileNotFoundError, InterruptedError):
            request = self._listener.receive()
            try:
                self._carry_out(request)
            except OSError as error:  # A call that cannot be judged is not made.
                self._listener.skip(request, error=error.errno or errno.EIO)

    def _carry_out(self, request: Request) -> None:
        assert self._listener is not None
        match self._rules.rule_on(request):
            case Allow(is_hand_off):
                if not is_hand_off:
                    self._check_held()
                self._listener.allow(request)
            case Skip(error):
                self._listener.skip(request, error=error)
            case OpenInstead(path):
                self._listener.open_instead(request, path)
            case Stop() as stop:
                self._check_held()
                raise _Ended({"reason": why_stopped(stop, request.thread, self._stacks, self._start["working_folder"])})


def _remove(paths: list[str]) -> list[str]:
    """Returns those that it did remove. A folder must come after its files."""
    removed = []
    for path in paths:
        with contextlib.suppress(OSError):
            if os.path.isdir(path) and not os.path.islink(path):
                os.rmdir(path)
            else:
                os.unlink(path)
            removed.append(path)
    return removed


def main() -> None:
    start: GuardStart = json.loads(sys.stdin.buffer.readline())
    try:
        server = _GuardServer(start)
    except CannotStart as error:
        Path(start["folder"], ENDING_NAME).write_bytes(encode(Ending(reason=str(error), never_started=True)))
        return
    try:
        ending = server.run()
    finally:
        server.end_all()
    if server.has_lost_engine:
        shutil.rmtree(start["runtime"], ignore_errors=True)
    else:
        with contextlib.suppress(FileNotFoundError):
            Path(start["folder"], ENDING_NAME).write_bytes(encode(ending))
