"""Telling the user why their code was stopped: the act, the line, and what would allow it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import shlex
import time
from pathlib import Path

import psutil

from dltui.guard import processes
from dltui.guard.presence import STACK_SIGNAL
from dltui.guard.rules import Stop
from dltui.model.resources import PACKAGE

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)
_LIBRARY = re.compile(rf"^<|/lib(64)?/python3|-packages/|^{re.escape(str(PACKAGE))}/")
_STACK_PATIENCE_S, _STACK_SETTLES_S = 2.0, 0.05
_LONGEST_COMMAND = 120
_MOST_ASKED = 8
_TGKILL = {"x86_64": 234, "aarch64": 131}


def _stack_of(pid: int, thread: int, stacks: Path) -> str:
    """The thread writes it from a signal handler, and then waits in the same call again."""
    stacks.write_bytes(b"")
    ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_TGKILL[os.uname().machine], pid, thread, STACK_SIGNAL)))
    deadline, text = time.monotonic() + _STACK_PATIENCE_S, b""
    while time.monotonic() < deadline:
        time.sleep(_STACK_SETTLES_S)
        before, text = text, stacks.read_bytes()
        if text and text == before:
            break
    return text.decode("unicode_escape", "replace")


def _users_line(stack: str) -> str | None:
    frames = _FRAME.findall(stack)
    own = [frame for frame in frames if not _LIBRARY.search(frame[0])]
    for file, number in own or frames:
        return f"{os.path.basename(file)}:{number}"
    return None


def running_lines(pid: int, stacks: Path) -> list[str]:
    """The user's lines at which a guarded Python and its first workers stand."""
    family = []
    with contextlib.suppress(psutil.Error):
        family = [pid, *(each.pid for each in psutil.Process(pid).children(recursive=True)[:_MOST_ASKED])]
    present = [each for each in family if str(stacks) in processes.written_by(each)]
    return list(dict.fromkeys(filter(None, (_users_line(_stack_of(each, each, stacks)) for each in present))))


def shown_command(process: psutil.Process) -> str:
    program, *arguments = processes.command_of(process) or [f"process {process.pid}"]
    command = shlex.join([os.path.basename(program), *arguments])
    if len(command) > _LONGEST_COMMAND:
        command = os.path.basename(program)
    return f"`{command}`"


def _culprit(thread: int, stacks: Path) -> str:
    """The line that made the call, or the program that did and the line or script that started it."""
    lineage = processes.lineage(processes.process_of(thread))
    for process in lineage:
        if str(stacks) not in processes.written_by(process.pid):
            continue
        if process is lineage[0]:
            if line := _users_line(_stack_of(process.pid, thread, stacks)):
                return line
        elif line := _users_line(_stack_of(process.pid, process.pid, stacks)):
            return f"{shown_command(lineage[0])}, run by {line},"
    if not lineage:
        return "the command"
    if len(lineage) == 1:
        return shown_command(lineage[0])
    return f"{shown_command(lineage[0])}, run by {shown_command(lineage[1])},"


def _folder_being_cleared(thread: int, path: str) -> str:
    """A program that deletes a tree has its top open."""
    around = [path]
    with contextlib.suppress(OSError):
        opened = [os.path.realpath(each) for each in Path(f"/proc/{thread}/fd").iterdir()]
        around += [folder for folder in opened if path.startswith(f"{folder}/")]
    return min(around, key=len)


def _shown_path(path: str, working_folder: str) -> str:
    return path.removeprefix(os.path.realpath(working_folder) + "/")


def why_stopped(stop: Stop, thread: int, stacks: Path, working_folder: str) -> str:
    if stop.path is None:
        return (
            f"{_culprit(thread, stacks)} was about to {stop.act}, and was stopped, as dltui guards only what it starts "
            "on this machine; run dltui where the training itself starts, or lift the guard with --allow-writes /"
        )
    allowed = stop.path
    if stop.act == "delete":
        allowed = _folder_being_cleared(thread, stop.path)
    return (
        f"{_culprit(thread, stacks)} was about to {stop.act} {_shown_path(stop.path, working_folder)}, and was "
        f"stopped; write to a new place, or pass "
        f"--allow-writes {shlex.quote(_shown_path(allowed, working_folder))}"
    )
