"""What `dltui run` costs a job, and what retuning gives one."""

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import HERE, Counter, end_tree, main, report, take_turns
from tests.helpers.support import DLTUI, cli, measured_trial, until, write

STARVED = """
    import os, time, torch
    class Remote(torch.utils.data.Dataset):
        def __len__(self):
            return 10**6
        def __getitem__(self, index):
            time.sleep(0.01)
            return index
    for batch in torch.utils.data.DataLoader(Remote(), 8, shuffle=True, num_workers=1):
        time.sleep(0.01)
"""


def call_costs():
    costs = json.loads(cli("run", "--headless", "--", sys.executable, HERE / "call_costs.py").stdout)
    peer = costs.pop("stopwatch")
    for name, ns in costs.items():
        target = "<=", 3 if name.startswith("watch") else 10
        report(f"added to a call by {name} / by a stopwatch", ns / peer, target, f"{ns:.0f} ns / {peer:.0f} ns")


def _report_slowdown(what, subject, target, arguments):
    """A turn lasts for several of the engine's ticks, so that their cost falls within it."""

    def job(name, *prefix):
        command = [*prefix, sys.executable, "-c", f"import subjects; subjects.{subject}('{Path.cwd()}/{name}')"]
        return subprocess.Popen(command, cwd=HERE, stderr=subprocess.DEVNULL), Counter(name)

    sides = [job("bare"), job("watched", *DLTUI, "run", "--headless", "--")]
    try:
        until(lambda: time.sleep(1) or measured_trial(1).totals().seconds > 13)
        running = [(process.pid, counter) for process, counter in sides]
        ratio, margin = take_turns(running, arguments.rounds, arguments.seconds)
    finally:
        for process, _ in sides:
            end_tree(process.pid)
    report(f"{what}, % slower than bare", 100 * (1 / ratio - 1), ("<=", target), f"±{100 * margin:.2f}")


def overhead(arguments):
    _report_slowdown("a watched job with 10 ms steps", "train", 0.5, arguments)


def starved(arguments):
    _report_slowdown("a watched job that waits for its one worker", "train_starved", 1, arguments)


def retuning():
    command = [*DLTUI, "run", "--headless", "--allow-changes", "--", sys.executable, write("starved.py", STARVED)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        until(lambda: measured_trial(1).totals().seconds > 3)
        began = time.perf_counter()
        cli("set", "workers=4")
        measured_trial(2)
        taken = time.perf_counter() - began
        time.sleep(3)
        gain = measured_trial(2).rate / measured_trial(1).rate
        run.terminate()
    report("a starved job, 4 workers / 1, changed in mid-epoch", gain, (">=", 2), f"measured anew after {taken:.1f} s")


def _options(parser):
    parser.add_argument("--rounds", type=int, default=100, help="of turns, for a slowdown")
    parser.add_argument("--seconds", type=float, default=6, help="of each turn")


if __name__ == "__main__":
    main(__doc__, call_costs, overhead, starved, retuning, configure=_options)
