"""What the live monitor costs, and how true its figures are."""

import contextlib
import itertools
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import HERE, Counter, end_tree, main, report, take_turns
from dltui.session.reading import Session
from tests.helpers.support import Terminal, bench, cli, engine_of, measured_trial, screen, until

SUBJECTS = HERE / "subjects.py"
FIRST_RELEASE = "603d778"
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("Throughput")
Empty().run()
"""


def throughput():
    with screen(f"{SUBJECTS}:images", "--set", "counter=watched") as terminal:
        terminal.expect("samples/s")
        until(lambda: terminal.read() and measured_trial(1).totals().seconds > 16)  # a young trial is sampled harder
        bare = subprocess.Popen(
            [sys.executable, "-c", f"import subjects; subjects.bare_loop('{Path.cwd()}/bare')"], cwd=HERE
        )
        try:
            sides = [(bare.pid, Counter("bare")), (terminal.process.pid, Counter("watched"))]
            until(lambda: terminal.read() and sides[0][1].read()[0] > 20)
            ratio, margin = take_turns(sides, rounds=120, seconds=1, idle=terminal.read)
        finally:
            end_tree(bare.pid)
    report("throughput with the dashboard open / bare loop", ratio, (">=", 0.98), f"±{margin:.3f}")


def percentiles():
    [trial] = bench(f"{SUBJECTS}:stopwatched", "--epochs", 1, "--warmup", 0)
    own = np.loadtxt("stopwatch") / 1e6
    for name, share in (("p50", 0.5), ("p90", 0.9), ("p99", 0.99)):
        error = abs(trial["latency_ms"][name] / np.quantile(own, share) - 1)
        report(f"{name}: difference from a stopwatch, %", 100 * error, ("<=", 2))


def call_cost():
    def bare(calls=2_000_000):
        clock, advance, store = time.perf_counter_ns, itertools.repeat(None).__next__, [0] * 4096
        began = clock()
        for call in range(calls):
            start = clock()
            advance()
            store[call & 4095] = clock() - start
        return (clock() - began) / calls

    pairs = [(bare(), 1e9 / bench(f"{SUBJECTS}:empty", "--seconds", 3)[0]["samples_per_s"]) for _ in range(5)]
    peer, own = (statistics.median(side) for side in zip(*pairs, strict=True))
    report("time per empty call / two clock reads and a store", own / peer, ("<=", 5), f"{own:.0f} ns / {peer:.0f} ns")


def first_paint():
    def seconds(command):
        began = time.perf_counter()
        with Terminal(command) as terminal:
            while b"Throughput" not in terminal.raw:
                terminal.read(0.002)
            taken = time.perf_counter() - began
            terminal.process.kill()
        time.sleep(1)
        return taken

    pairs = [(seconds([sys.executable, "-c", EMPTY_APP]), seconds([sys.executable, "-m", "dltui"])) for _ in range(9)]
    peer, own = (statistics.median(side) for side in zip(*pairs, strict=True))
    report("first paint / an empty Textual app", own / peer, ("<=", 2), f"{own:.2f} s / {peer:.2f} s")


def settings_change():
    taken = []
    with screen("demo") as terminal:
        terminal.expect("samples/s")
        for number in range(2, 9):
            time.sleep(2)
            terminal.read()
            began = time.perf_counter()
            terminal.press("\x1b[D" if number % 2 == 0 else "\x1b[C")
            terminal.expect(f"trial {number} ·", "samples/s", f"trial {number - 1} ")
            taken.append(time.perf_counter() - began)
    began = time.perf_counter()
    cli("bench", "sample:images", "--calls", 3)
    rerun = time.perf_counter() - began
    report("key press to fresh figures, s", statistics.median(taken), None, f"a rerun from the shell: {rerun:.1f} s")


def viewer_cost():
    """This release and the first show the same work at the same time."""
    first_release = Path("first").absolute()
    first_release.mkdir()
    archive = subprocess.run(["git", "-C", HERE.parent, "archive", FIRST_RELEASE], capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", first_release], input=archive.stdout, check=True)
    job = ["run", "--", sys.executable, HERE.parent / "docs/example/train.py"]
    for name, arguments in (("a profile", ["sample:images"]), ("a job", job)):
        with contextlib.ExitStack() as stack:
            sides = []
            for side, code in (("then", first_release), ("now", HERE.parent)):
                home = Path(f"{name} {side}").absolute()
                options = {"COLORTERM": "truecolor", "DLTUI_HOME": str(home), "PYTHONPATH": str(code)}
                terminal = stack.enter_context(screen(*arguments, **options))
                stack.callback(end_tree, terminal.process.pid)
                terminal.expect("samples/s")
                engine = engine_of(Session(next(home.glob("sessions/*"))))
                stack.callback(end_tree, engine.pid)
                sides.append((terminal, psutil.Process(terminal.process.pid), engine))
            _readings(sides, 25)
            began, ended = _readings(sides, 0), _readings(sides, 60)
        (_, _, *then), (seconds, sent, *now) = ended - began
        note = f"viewer {now[0] / seconds:.2%}, engine {now[1] / seconds:.2%}; then {sum(then) / seconds:.2%} of a core"
        report(f"viewer and engine at 80x24, {name} / the first release", sum(now) / sum(then), ("<=", 0.5), note)
        report(f"terminal output at 80x24, {name}, kB/s", sent / seconds / 1000, ("<=", 2))


def _readings(sides, after_s):
    """For each side the time, the bytes on its terminal, and the CPU time of its viewer and of its engine."""
    end = time.monotonic() + after_s
    while all(terminal.read() for terminal, *_ in sides) and time.monotonic() < end:
        time.sleep(0.5)
    return np.array(
        [
            [time.perf_counter(), len(terminal.raw), *(sum(each.cpu_times()[:2]) for each in processes)]
            for terminal, *processes in sides
        ]
    )


if __name__ == "__main__":
    main(__doc__, throughput, percentiles, call_cost, first_paint, settings_change, viewer_cost)
