"""Running py-spy. With `--nonblocking` it only reads the job's memory: it neither traces nor pauses it."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections import Counter
from typing import Any, NamedTuple

from dltui.engine.system import procfs

_FRAME = re.compile(r"(.*?) \((.*):(\d+)\)")
_THREAD = re.compile(r"thread \((\w+)\)(?:: (.*))?")
_TRIES = 3  # a stack that changes while it is read spoils that one reading
_OVERRUN_S = 10


class SpiedFrame(NamedTuple):
    function: str
    file: str
    number: int


class Stack(NamedTuple):
    thread: str
    is_main: bool
    frames: tuple[SpiedFrame, ...]
    """Outermost first."""


class SpyFailed(Exception):
    """Its message says why, and goes on from "Stacks cannot be read: "."""


def _program() -> str:
    folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.environ.get("PATH", "")]
    if program := shutil.which("py-spy", path=os.pathsep.join(folders)):
        return program
    raise SpyFailed("py-spy is not installed beside dltui")


def _why(pid: int, errors: str) -> str:
    if not re.search(r"(?i)permission|not permitted", errors):
        first_line = errors.strip().removeprefix("Error: ").partition("\n")[0]
        return f"py-spy says: {first_line or 'nothing'}"
    if os.geteuid() and procfs.owner(pid) != os.geteuid():
        return "the job is another user's"
    scope = int(procfs.read("/proc/sys/kernel/yama/ptrace_scope") or 0)
    if scope >= 3:
        return f"kernel.yama.ptrace_scope is {scope}"
    if scope and os.geteuid():  # A container's root is refused too, for want of the capability.
        return f"kernel.yama.ptrace_scope is {scope}, so only root may"
    return "the system forbids it; a container needs --cap-add SYS_PTRACE"


async def _run(pid: int, seconds: float, *arguments: str) -> tuple[str, float]:
    """Returns py-spy's output, and the CPU time that it took."""
    command = [_program(), *arguments, "--nonblocking", "--full-filenames", "--pid", str(pid)]
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        raise SpyFailed(f"py-spy cannot be started ({error.strerror})") from None

    def finish() -> tuple[str, float]:
        assert process.stdout
        with process.stdout:
            output = process.stdout.read().decode(errors="replace")
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        return output, usage.ru_utime + usage.ru_stime

    try:
        output, cost_s = await asyncio.wait_for(asyncio.to_thread(finish), 2 * seconds + _OVERRUN_S)
    except asyncio.TimeoutError:
        raise SpyFailed("py-spy does not answer") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(OSError):
                os.kill(process.pid, signal.SIGKILL)
    if process.returncode:
        errors = [line for line in output.splitlines() if line and not line.startswith("py-spy>")]
        raise SpyFailed(_why(pid, "\n".join(errors)))
    return output, cost_s


def _is_main(pid: int, thread: object, name: str | None) -> bool:
    return str(thread) == str(pid) or name == "MainThread"


async def _dumped(pid: int, *options: str) -> list[dict[str, Any]]:
    for left in reversed(range(_TRIES)):
        try:
            output, _ = await _run(pid, 0, "dump", "--json", *options)
            threads: list[dict[str, Any]] = json.loads(output[output.index("[") :])
            break
        except (SpyFailed, ValueError) as error:
            if not left:
                raise SpyFailed(str(error)) from None
    return threads


async def receivers(pid: int) -> list[tuple[SpiedFrame, int]]:
    """The frames under way, each with the address of its first argument. The main thread's outermost come first."""
    threads = await _dumped(pid, "--locals")
    threads.sort(key=lambda each: not _is_main(pid, each["os_thread_id"], each["thread_name"]))
    return [
        (SpiedFrame(frame["name"], frame["filename"], frame["line"]), frame["locals"][0]["addr"])
        for thread in threads
        for frame in reversed(thread["frames"])
        if frame.get("locals") and frame["locals"][0]["arg"]
    ]


async def dump(pid: int) -> list[Stack]:
    """Where each thread stands now."""
    threads = await _dumped(pid)
    return [
        Stack(
            str(each["thread_id"]),
            _is_main(pid, each["os_thread_id"], each["thread_name"]),
            tuple(SpiedFrame(frame["name"], frame["filename"], frame["line"]) for frame in reversed(each["frames"])),
        )
        for each in threads
    ]


def parse_record(pid: int, output: str) -> Counter[Stack]:
    stacks = Counter[Stack]()
    for line in output.splitlines():
        text, _, count = line.rpartition(" ")
        head, *frames = text.split(";")
        if (thread := _THREAD.fullmatch(head)) and count.isdecimal():
            found = (SpiedFrame(each[1], each[2], int(each[3])) for each in map(_FRAME.fullmatch, frames) if each)
            stacks[Stack(thread[1], _is_main(pid, thread[1], thread[2]), tuple(found))] += int(count)
    if len({stack.thread for stack in stacks}) == 1:  # Without `threading`, Python 3.10 gives it no name or number.
        return Counter({stack._replace(is_main=True): count for stack, count in stacks.items()})
    return stacks


async def record(pid: int, seconds: int, rate: int) -> tuple[Counter[Stack], float]:
    """How often each stack was seen, and the CPU time that this took. py-spy cannot stream."""
    options = ["--idle", "--threads", "--format", "raw", "--output", "/dev/stdout"]
    output, cost_s = await _run(pid, seconds, "record", *options, "--duration", str(seconds), "--rate", str(rate))
    return parse_record(pid, output), cost_s
