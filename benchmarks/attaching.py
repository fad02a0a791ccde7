"""Attaching to running jobs: how right each level is, what it costs, and how soon tuning pays."""

import contextlib
import json
import os
import statistics
import struct
import subprocess
import sys
import time
import venv
from pathlib import Path

import psutil

from benchmarks.harness import HERE, end_tree, main, report
from benchmarks.stepping import DLTUI, tune
from dltui.cli.consent import running_session
from dltui.engine.attach.hook import Hook
from dltui.engine.client import connection as client
from dltui.model.errors import UsageError

PLANTED = {
    "slow storage": "sleep_ms=120",
    "slow storage, pinned": "sleep_ms=120 pin=1",
    "a socket": "socket_ms=120",
    "a socket, pinned": "socket_ms=120 pin=1 workers=4 step_ms=10",
    "CPU work": "cpu_ms=50 workers=1",
    "CPU work, pinned": "cpu_ms=50 workers=1 pin=1",
    "a little too slow": "sleep_ms=130 step_ms=45",
    "prefetch 1": "sleep_ms=120 prefetch=1",
    "prefetch 1, pinned": "sleep_ms=120 prefetch=1 pin=1",
    "8 workers": "sleep_ms=500 workers=8",
    "rare slow batches": "sleep_ms=10 rare_ms=400 step_ms=30",
    "forkserver": "sleep_ms=120 method=forkserver",
    "short epochs": "sleep_ms=100 length=240",
    "4,096 indices": "sleep_ms=120 batch=4096",
    "fed": "sleep_ms=20 step_ms=100",
    "fed, pinned": "sleep_ms=20 step_ms=50 pin=1",
    "fed by a socket": "socket_ms=60 step_ms=100",
    "fed by a socket, pinned": "socket_ms=60 step_ms=60 pin=1",
    "fed, CPU work": "cpu_ms=30 step_ms=100",
    "fed, a step on the CPU": "sleep_ms=30 step_ms=0 step_cpu_ms=100",
    "fed, just": "sleep_ms=160 step_ms=100",
    "fed, prefetch 1": "sleep_ms=40 step_ms=100 prefetch=1",
    "fed, spawn": "sleep_ms=20 step_ms=100 method=spawn",
    "fed, persistent epochs": "sleep_ms=10 step_ms=100 length=160 persistent=1",
}


def calls():
    data = Path("truth").read_bytes() if Path("truth").exists() else b""
    return list(struct.iter_unpack("dd", data[: len(data) // 16 * 16]))


@contextlib.contextmanager
def running(options, python=sys.executable):
    Path("truth").unlink(missing_ok=True)
    command = [python, "-W", "ignore", HERE / "attached_job.py", *(f"--{each}" for each in options.split())]
    job = subprocess.Popen(command)
    try:
        while len(calls()) < 20:
            assert job.poll() is None
            time.sleep(0.2)
        yield job
    finally:
        end_tree(job.pid)
        job.wait()


def truth(since, until=float("inf")):
    """Batches a second, and the share of the time spent waiting."""
    inside = [call for call in calls() if since <= call[1] <= until]
    seconds = inside[-1][1] - inside[0][1]
    return (len(inside) - 1) / seconds, sum(got - asked for asked, got in inside[1:]) / seconds


def attach(job, level, seconds):
    command = [*DLTUI, "attach", str(job.pid), "--headless", f"--level={level}", f"--seconds={seconds}", "--json=-"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["trials"][-1]


def outside():
    """The true rate is the job's over all of its steady running, which includes the 5 seconds."""
    errors, right, wrong = [], 0, 0
    for name, options in PLANTED.items():
        with running(options) as job:
            began = time.time()
            trial = attach(job, "outside", 5)
            time.sleep(2)
            rate, wait = truth(began - 1)
        state = "starved" if wait >= 0.1 else "keeping_up"
        errors.append(abs((trial["batches_per_s"] or 0) / rate - 1))
        right, wrong = right + (trial["state"] == state), wrong + (trial["state"] not in (state, "unclear"))
        report(f"  {name}: error of the rate", errors[-1], note=f"waits {wait:.0%}, called {trial['state']}")
    report("rate: median error", statistics.median(errors), ("<=", 0.03))
    report(
        "rate: jobs within 3%",
        sum(error <= 0.03 for error in errors),
        note=f"of {len(errors)}; worst {max(errors):.1%}",
    )
    report("state: share right", right / len(PLANTED), (">=", 0.9), f"{wrong} wrong, the rest unclear")


def stacks():
    errors = []
    for name in ("slow storage", "CPU work, pinned", "a little too slow", "rare slow batches", "short epochs", "fed"):
        with running(PLANTED[name]) as job:
            began = time.time()
            trial = attach(job, "stacks", 15)
            _, wait = truth(began + 0.5)
        errors.append(abs(trial["wait_share"] - wait))
        found = [(each["cause"], each["line"]) for each in trial["findings"]]
        report(f"  {name}: error of the wait", errors[-1], note=f"waits {wait:.0%}; {found}")
    report("wait: worst error", max(errors), ("<=", 0.05))


def cpu_s(process):
    living = [process, *process.children(recursive=True)]
    return sum(sum(each.cpu_times()[:4]) for each in living)


def cost():
    """All of dltui's processes and py-spy, from 5 s after the start on."""
    for name, options in {
        "2 workers": "sleep_ms=120",
        "16 workers, 200 threads": "sleep_ms=900 workers=16 threads=200",
    }.items():
        with running(options) as job:
            for level, target in (("outside", 0.02), ("stacks", 0.05)):
                command = [*DLTUI, "attach", str(job.pid), "--headless", f"--level={level}"]
                with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as session:
                    time.sleep(5)
                    before = cpu_s(psutil.Process(session.pid))
                    time.sleep(40)
                    report(
                        f"{level}, {name}: cores", (cpu_s(psutil.Process(session.pid)) - before) / 40, ("<=", target)
                    )
                    session.terminate()


STALLED_JOB = """
import mmap, os, sys, time, torch
memory = mmap.mmap(-1, int(float(sys.argv[1]) * 2**30), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
memory.madvise(mmap.MADV_NOHUGEPAGE)
for at in range(0, len(memory), mmap.PAGESIZE):
    memory[at] = 1
batches = iter(torch.utils.data.DataLoader(range(10**9), num_workers=1))
schedule = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
def waited_for_a_core():
    return int(os.pread(schedule, 100, 0).split()[1]) / 1e9
print(flush=True)
while seconds := sys.stdin.readline():
    worst, worst_held, until = 0, 0, time.perf_counter() + float(seconds)
    while time.perf_counter() < until:
        waited, began = waited_for_a_core(), time.perf_counter()
        mmap.mmap(-1, 1 << 20).close()
        took = time.perf_counter() - began
        worst, worst_held = max(worst, took), max(worst_held, took - (waited_for_a_core() - waited))
        time.sleep(0.0005)
    next(batches)
    print(worst * 1000, worst_held * 1000, flush=True)
"""


def stall(arguments):
    """The slowest mmap of a large job, which needs the lock that a reader of its memory maps holds.

    On a busy machine a call also waits for a core, watched or not. So each figure is given without that wait too.
    """
    command = [sys.executable, "-W", "ignore", "-c", STALLED_JOB, str(arguments.gib)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as job:

        def worst_ms_beside(watcher):
            with subprocess.Popen(watcher, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as watching:
                print(8, file=job.stdin)
                worst = list(map(float, job.stdout.readline().split()))
            assert watching.returncode == 0
            return worst

        attaching = [*DLTUI, "attach", str(job.pid), "--headless", "--seconds=6"]
        watchers = {
            "bare": (["true"], None),
            "attached, outside": ([*attaching, "--level=outside"], ("<=", 5)),
            "attached, stacks": ([*attaching, "--level=stacks"], ("<=", 5)),
            "dltui ps": ([*DLTUI, "ps"], ("<=", 5)),
            "one read of smaps_rollup": (["sh", "-c", f"sleep 1; cat /proc/{job.pid}/smaps_rollup"], None),
        }
        job.stdout.readline()
        rounds = [{name: worst_ms_beside(watcher) for name, (watcher, _) in watchers.items()} for _ in range(3)]
    for name, (_, target) in watchers.items():
        whole, held = zip(*(each[name] for each in rounds), strict=True)
        for title, worsts in (
            (f"worst stall at {arguments.gib:g} GiB, {name}", whole),
            ("  less waits for a core", held),
        ):
            note = f"in each round: {', '.join(f'{each:.1f}' for each in worsts)}"
            report(f"{title}: ms", max(worsts), target, note)


def environment(name, hooked):
    venv.create(name)
    python = os.path.abspath(f"{name}/bin/python")
    (Hook(python).folder / "packages.pth").write_text(
        "\n".join(each for each in sys.path if each.endswith("-packages"))
    )
    if hooked:
        Hook(python).install()
    return python


def hook():
    """The hook adds one read of a field to each call. Both ways are timed in turns, in one process."""
    code = """
import json, time, timeit
from torch.utils.data import DataLoader, dataloader
owner, batches = dataloader._BaseDataLoaderIter, iter(DataLoader(range(10**9)))
bell, times = vars(owner)["_profile_name"], [[], []]
changes = lambda: delattr(owner, "_profile_name"), lambda: setattr(owner, "_profile_name", bell)
for _ in range(50):
    for own, change in zip(times, changes):
        change()
        own.append(timeit.timeit(lambda: batches._profile_name, number=20000) / 20000)
print(json.dumps([min(times[1]) - min(times[0]), min(timeit.repeat(batches.__next__, number=1000)) / 1000]))
"""
    added, call = json.loads(subprocess.run([environment("hooked", True), "-c", code], capture_output=True).stdout)
    report("dormant hook: microseconds for each call", added * 1e6, note=f"the emptiest call takes {call * 1e6:.0f}")
    report("dormant hook: share of a 1 ms step", added / 1e-3, ("<=", 0.003))


def tuning():
    """From starting `dltui attach`, against the best of a grid of workers."""
    python = environment("hooked", True)
    jobs = {
        "slow storage": ("sleep_ms=200 step_ms=30", (8, 12)),
        "very slow storage, restarting": ("sleep_ms=600 step_ms=50 length=4000", (12, 16)),
        "CPU work": ("cpu_ms=60 step_ms=30", (2, 3)),
        "rare slow batches": ("sleep_ms=30 rare_ms=500 step_ms=50", (4, 8)),
    }
    for name, (options, grid) in jobs.items():
        best = 0
        for workers in grid:
            with running(f"{options} workers={workers} prefetch=8") as job:
                began = time.time()
                time.sleep(10)
                best = max(best, truth(began + 2)[0])
        with running(f"{options} workers=1", python) as job:
            began = time.time()
            said = tune(job.pid, 120)
            took = time.time() - began
            time.sleep(10)
            rate = truth(began + took + 1)[0]
        report(f"{name}: share of the best rate", rate / best, (">=", 0.9), said.splitlines()[0])
        report(f"{name}: seconds", took, ("<=", 60))


def seconds_until_asked(job):
    """A change without consent is tried, and then answered with a question."""
    attaching = [*DLTUI, "attach", str(job.pid), "--headless", "--level=inside"]
    with subprocess.Popen(attaching, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as session:
        try:
            time.sleep(5)
            began = time.time()
            client.send(client.local_address(running_session(None)), {"type": "set", "settings": {"workers": [4]}})
        except UsageError as error:
            assert error.code == "needs_consent", error
            return began, time.time()
        finally:
            session.terminate()
    raise AssertionError("it did not ask")


def check():
    """How long a loader is tried before a change, and how the training fares meanwhile."""
    python = environment("hooked", True)
    for options in ("sleep_ms=100 workers=0", "cpu_ms=50 workers=0", "sleep_ms=100", "cpu_ms=50"):
        with running(options, python) as job:
            began, ended = seconds_until_asked(job)
            share = truth(began, ended)[0] / truth(began - 3, began)[0]
        report(f"{options}: seconds", ended - began, ("<=", 2), f"the job kept {share:.0%} of its rate")


def configure(parser):
    parser.add_argument("--gib", type=float, default=8, help="the memory of the job in `stall`")


if __name__ == "__main__":
    main(__doc__, outside, stacks, cost, stall, hook, tuning, check, configure=configure)
