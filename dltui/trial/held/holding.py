"""Running the examiner in one rank, and telling dltui how it goes. The rank then waits to be ended."""

from __future__ import annotations

import gc
import json
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from functools import cached_property
from typing import NoReturn

from dltui.frameworks.held import HeldLoader
from dltui.guard.client import Guard
from dltui.guard.training import users_place
from dltui.model.errors import UsageError, one_line
from dltui.probe.job.watched_loader import rank_of_this_process, world_size
from dltui.probe.safety.frames import is_users
from dltui.protocol.holding import RankMessage, Task
from dltui.trial.held.task import function_at
from dltui.trial.process_group import yield_to_other_jobs

_SIGN_OF_LIFE_EVERY_S = 0.2


class Holding:
    """What an examiner is given."""

    def __init__(
        self,
        loader: HeldLoader,
        find_others: Callable[[], list[HeldLoader]] = list,
        rank: int = 0,
        world_size: int = 1,
        send: Callable[[RankMessage], None] = lambda _: None,
    ) -> None:
        self.loader = loader
        self.rank, self.world_size = rank, world_size
        self._find_others, self._send = find_others, send
        self._last_sign = 0.0
        loader.on_work = self._show_life

    @cached_property
    def others(self) -> list[HeldLoader]:
        """The script's other loaders. A trainer is asked now for one that it would make only later."""
        found = self._find_others()
        for loader in found:
            loader.on_work = self._show_life
        return found

    def progress(self, text: str) -> None:
        self._send({"type": "working", "text": text})

    def _show_life(self) -> None:
        if time.monotonic() > self._last_sign + _SIGN_OF_LIFE_EVERY_S:
            self._last_sign = time.monotonic()
            self.progress("")


class _Line:
    """To dltui, which reads it until the command is ended."""

    def __init__(self, address: str) -> None:
        self._socket, self._pid = socket.socket(socket.AF_UNIX), os.getpid()
        self._socket.connect(address)

    def send(self, message: RankMessage) -> None:
        if os.getpid() == self._pid:  # An examiner may fork.
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def wait_to_be_ended(self) -> None:
        """Other ranks may still need this one, and its launcher would end them if it left."""
        self._socket.settimeout(None)
        self._socket.recv(1)


def users_line_in(error: BaseException) -> str | None:
    """Returns the innermost line of the user's that the error came through, such as `train.py:31`."""
    own = [each for each in traceback.extract_tb(error.__traceback__) if is_users(each.filename)]
    return f"{os.path.basename(own[-1].filename)}:{own[-1].lineno}" if own else None


def _cause(error: BaseException) -> str:
    if isinstance(error, UsageError):
        return str(error)
    if line := users_line_in(error):
        return f"{one_line(error)} (at {line})"
    return one_line(error)


def _examine(line: _Line, task: Task, held: Holding) -> None:
    try:
        result = function_at(task["examiner"])(held, task["arguments"])
        Guard.of_this_process().rest()
        line.send({"type": "examined", "result": result})
    except BaseException as error:
        if not isinstance(error, UsageError):
            traceback.print_exc()
            sys.stderr.flush()
        line.send({"type": "failed", "error": _cause(error)})


def examine(address: str, task: Task, loader: HeldLoader, find_others: Callable[[], list[HeldLoader]]) -> NoReturn:
    guard = Guard.of_this_process()
    try:
        guard.hold()
        signal.alarm(0)  # The script's own time limit is for a training that will not run.
        yield_to_other_jobs()
        gc.collect()  # A forked worker would otherwise free the trainer's garbage, which may hold a device.
        line = _Line(address)
        rank, ranks = rank_of_this_process(), world_size()
        line.send(
            {
                "type": "arrived",
                "rank": rank,
                "world_size": ranks,
                "pid": os.getpid(),
                "name": loader.name,
                "iterated_at": users_place(),
                "made_at": loader.made_at,
            }
        )
        _examine(line, task, Holding(loader, find_others, rank, ranks, line.send))
        line.wait_to_be_ended()
    finally:
        guard.halt("dltui could not go on examining the command's loader")


def stay_away(address: str, reason: str) -> NoReturn:
    """For a rank that is about to train with no loader. Another rank may have one."""
    try:
        line = _Line(address)
        line.send({"type": "absent", "rank": rank_of_this_process(), "world_size": world_size(), "reason": reason})
        line.wait_to_be_ended()
    finally:
        Guard.of_this_process().halt(reason)
