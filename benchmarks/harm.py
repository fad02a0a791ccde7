"""Kills, stops and signals dltui's own processes at random moments, and counts the jobs that were harmed."""

import contextlib
import ctypes
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

from benchmarks.harness import main, report
from tests.helpers.support import DLTUI, Terminal, is_gone, write

JOB = """
    import hashlib, os, random, signal, sys, time, dltui
    def note(number, _):
        print("received signal", number, flush=True)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}:
        signal.signal(number, note)
    open("pid", "w").write(str(os.getpid()))
    random.seed(0)
    if "torch" in sys.argv:
        import torch
        torch.manual_seed(0)
        loader = torch.utils.data.DataLoader(range(400), 4, True, num_workers=1, multiprocessing_context="fork")
    else:
        loader = dltui.watch([random.random() for _ in range(100)])
    for batch in loader:
        open("training", "w").close()
        print(batch, random.random(), "x" * 3000, flush=True)
        time.sleep(0.02)
    open("done", "w").close()
    sys.exit(7)
"""
HARMS = [signal.SIGKILL] * 3 + [signal.SIGSTOP] * 3
HARMS += [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGXCPU, signal.SIGSEGV]
ROLES = {
    "engine.main": "engine",
    "client.supervisor": "supervisor",
    "recording.relay": "relay",
    "RELAY_COMMAND": "relay's shell",
    "set_wakeup_fd": "witness",
    "-m dltui": "dltui",
}
PATIENCE_S = 180  # on a busy machine, importing torch alone can take a minute
_ADOPT_ORPHANS = 36


def _wait_for(condition, terminal):
    deadline = time.monotonic() + PATIENCE_S
    while not condition() and time.monotonic() < deadline:
        terminal.read(0.01) if terminal else time.sleep(0.01)
    return condition()


def _own_processes():
    """dltui's processes among this process's descendants, by their role."""
    found = {}
    for process in psutil.Process().children(recursive=True):
        try:
            line = " ".join(process.cmdline())
            is_fork = process.cmdline() == process.parent().cmdline()
        except psutil.Error:
            continue
        if role := next((role for sign, role in ROLES.items() if sign in line), None):
            if role == "dltui" and is_fork:
                role = "viewer"
            found.setdefault(role, []).append(process)
    return found


def _command(uses_torch):
    """A shell notes the job's true status, whatever becomes of dltui."""
    return ["sh", "-c", '"$@"; echo $? > status', "sh", sys.executable, "../job.py", *["torch"] * uses_torch]


def _stored(on_screen):
    """The relay may store the last lines after the job has ended."""
    files = Path().glob("home/sessions/*/output-000.txt" if on_screen else "output")
    return b"".join(file.read_bytes() for file in files)


def _one_moment(seed, expected):
    """Returns what was harmed and how, and what went wrong with the job, if anything."""
    chance = random.Random(seed)
    on_screen, uses_torch = chance.random() < 0.6, chance.random() < 0.25
    os.mkdir(str(seed)), os.chdir(str(seed))
    os.environ["DLTUI_HOME"] = os.path.abspath("home")
    ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1)
    terminal = Terminal([*DLTUI, "run", "--", *_command(uses_torch)]) if on_screen else None
    with open("output", "wb") as output:
        if not on_screen:
            subprocess.Popen([*DLTUI, "run", "--", *_command(uses_torch)], stdout=output, stderr=subprocess.DEVNULL)
    try:
        _wait_for(Path(chance.choice(["pid", "training"])).exists, terminal)
        time.sleep(chance.random() * 1.2)
        victims = _own_processes()
        role, harm = chance.choice([*sorted(victims), "all"]), chance.choice(HARMS)
        if not on_screen and role in ("dltui", "all") and harm not in (signal.SIGKILL, signal.SIGSTOP):
            harm = signal.SIGKILL  # without a screen, dltui stands for the command, and passes other signals on
        in_time = not Path("done").exists()
        for process in victims.get(role) or [each for group in victims.values() for each in group]:
            with contextlib.suppress(psutil.NoSuchProcess):  # one may end because another has
                process.send_signal(harm)
        if not _wait_for(lambda: Path("status").exists() and Path("status").read_text(), terminal):
            return role, harm, in_time, "it did not end"
        faults = {"its status differs": Path("status").read_text() != "7\n"}
        faults["its output differs"] = not _wait_for(lambda: _stored(on_screen) == expected[uses_torch], terminal)
        return role, harm, in_time, ", ".join(fault for fault, happened in faults.items() if happened)
    finally:
        for process in psutil.Process().children(recursive=True):
            if not is_gone(process):
                process.kill()
        if terminal:
            terminal.hang_up()
        os.chdir("..")


def moments(arguments):
    write("job.py", JOB)
    os.environ["TMPDIR"] = os.getcwd()  # killed engines leave their sockets here
    os.mkdir("bare")
    expected = [subprocess.check_output(_command(uses_torch), cwd="bare") for uses_torch in (False, True)]
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    with ProcessPoolExecutor(arguments.at_once) as pool:
        results = list(pool.map(_one_moment, seeds, [expected] * len(seeds)))
    for seed, (role, harm, _, fault) in zip(seeds, results, strict=True):
        if fault:
            print(f"seed {seed}: {harm.name} to {role}: {fault}")
    struck = Counter(role for role, _, in_time, _ in results if in_time)
    report("moments at which the job was still running", struck.total(), (">=", 200), str(dict(struck)))
    report("jobs harmed", sum(bool(fault) for *_, fault in results), ("<=", 0))


def configure(parser):
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=210)
    parser.add_argument("--at-once", type=int, default=3)


if __name__ == "__main__":
    main(__doc__, moments, configure=configure)
