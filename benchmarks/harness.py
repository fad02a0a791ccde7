"""What the benchmarks share: pairing two sides in one run, and printing figures beside their targets."""

import argparse
import contextlib
import math
import mmap
import os
import statistics
import struct
import tempfile
import time
from pathlib import Path

import psutil

HERE = Path(__file__).parent


def report(name, value, target=None, note=""):
    """`target` is like ("<=", 2)."""
    verdict = ""
    if target:
        met = value <= target[1] if target[0] == "<=" else value >= target[1]
        verdict = f"{'met' if met else 'MISSED'} ({target[0]} {target[1]})"
    print(f"{name:<62}{value:>10.4g}  {verdict:<20}{note}", flush=True)


def main(about, *parts, configure=lambda parser: None):
    """Run the named parts, or all, in a home and a working directory of their own."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in parts))
    configure(parser)
    arguments = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ.pop("DLTUI_CACHE", None)
    for part in parts:
        if not arguments.parts or part.__name__ in arguments.parts:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["DLTUI_HOME"] = f"{folder}/home"
                os.chdir(folder)
                part(*[arguments][: part.__code__.co_argcount])
                os.chdir(HERE)


class Counter:
    """A count in a file that any process can read, without its writer doing any I/O."""

    def __init__(self, path):
        with open(path, "a+b") as file:
            file.truncate(16)
            self._memory = mmap.mmap(file.fileno(), 16)

    def read(self):
        """The count, and when it last went up."""
        return struct.unpack("qd", self._memory)

    def add(self):
        self._memory[:] = struct.pack("qd", self.read()[0] + 1, time.perf_counter())


def tree_of(*pids):
    roots = [psutil.Process(pid) for pid in pids]
    return {each for root in roots for each in (root, *root.children(recursive=True))}


def _each(processes, action):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            action(process)


def take_turns(sides, rounds, seconds, idle=lambda: None):
    """Rates of two running sides, each `(pid, counters)`, while the other one is stopped.

    Short turns let both meet the same drift of a shared machine. Returns the second's rate over the first's, and
    half of its 95% interval.
    """
    rates = [[], []]
    try:
        for pid, _ in sides:
            _each(tree_of(pid), psutil.Process.suspend)
        for turn in range(2 * rounds):
            side = (turn + turn // 2) % 2  # A B B A
            pid, counter = sides[side]
            tree = tree_of(pid)
            _each(tree, psutil.Process.resume)
            time.sleep(0.3)
            first = counter.read()
            time.sleep(seconds)
            last = counter.read()
            _each(tree_of(pid), psutil.Process.suspend)
            idle()
            rates[side].append((last[0] - first[0]) / (last[1] - first[1]))
    finally:
        for pid, _ in sides:
            _each(tree_of(pid), psutil.Process.resume)
    logs = [math.log(second / first) for first, second in zip(*rates, strict=True)]
    return math.exp(statistics.fmean(logs)), 2 * statistics.stdev(logs) / math.sqrt(len(logs))


def end_tree(pid):
    _each(tree_of(pid), psutil.Process.kill)
