"""Whether stack samples give each line its share: the sampled share beside that by the job's own timers."""

import collections
import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import main, report
from dltui.model.stack_samples import StackSample
from tests.helpers.support import cli, newest_session

PYTHON, MD5 = "for n in range({}): n * n", "hashlib.md5(DATA[:{}])"
MIXTURES = {
    "short calls that release the GIL": [PYTHON.format(1500), MD5.format(4096)],
    "system calls": [PYTHON.format(1000), "os.stat('.')"],
    "long calls that release it": [PYTHON.format(40_000), "time.sleep(0.001)", MD5.format(1 << 20)],
    "short calls that keep it": ["sorted(FEW)", PYTHON.format(1000), MD5.format(8192)],
    "long calls that keep it": ["sorted(MANY)", PYTHON.format(400_000), "time.sleep(0.02)"],
}
FIRST_LINE = 100
JOB = """\
import hashlib, mmap, os, random, threading, time, torch
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from mixture import mix
spent = memoryview(mmap.mmap(-1, 8 * 3 * 8)).cast("d")
pool = ThreadPoolExecutor(1)
def work():
    worker, end = torch.utils.data.get_worker_info(), perf_counter() + 0.02
    while perf_counter() < end:
        mix(spent, 3 * worker.id if worker else 0)
class Rows:
    def __len__(self): return 10**6
    def __getitem__(self, index):
        if WHERE == "pool":
            pool.submit(work).result()
        elif WHERE != "step":
            work()
        return index
def tick():
    while True:
        time.sleep(0.01)
for _ in range(16 if WHERE == "threads" else 0):
    threading.Thread(target=tick, daemon=True).start()
end = perf_counter() + SECONDS
for batch in torch.utils.data.DataLoader(Rows(), 2, num_workers=2 if WHERE == "workers" else 0):
    if WHERE == "step":
        work()
    if perf_counter() > end:
        break
print([sum(spent[at::3]) for at in range(3)])
"""
HEAD = """\
import hashlib, os, random, time
from time import perf_counter
DATA, MANY = memoryview(bytes(1 << 20)), [random.random() for _ in range(150_000)]
FEW = MANY[:800]
def mix(spent, first):
"""


def _mixture(lines):
    """The lines to time stand at every second one from `FIRST_LINE`."""
    body = [f"    {line}\n    t{at + 1} = perf_counter()\n" for at, line in enumerate(lines)]
    sums = [f"    spent[first + {at}] += t{at + 1} - t{at}\n" for at in range(len(lines))]
    head = HEAD + "\n" * (FIRST_LINE - 2 - HEAD.count("\n")) + "    t0 = perf_counter()\n"
    return "".join([head, *body, *sums])


def _sampled():
    counts = collections.Counter()
    for entry in newest_session().entries():
        for key, count in entry.trial.totals().stacks.items():
            if sample := StackSample.of_key(key):
                counts[sample.line] += count
    return counts


def _compare(name, lines, where, seconds):
    Path("mixture.py").write_text(_mixture(lines))
    Path("job.py").write_text(f"WHERE, SECONDS = {where!r}, {seconds}\n{JOB}")
    spent = json.loads(cli("run", "--headless", "--", sys.executable, "-B", "job.py").stdout)[: len(lines)]
    counts = _sampled()
    total = sum(counts.values())
    numbers = range(FIRST_LINE, FIRST_LINE + 2 * len(lines), 2)
    sampled = [counts[f"mixture.py:{number}"] / total for number in numbers]
    pairs = [(share, each / sum(spent)) for share, each in zip(sampled, spent, strict=True)]
    note = ", ".join(f"{said:.0%} for {true:.0%}" for said, true in pairs)
    said, true = max(pairs, key=lambda pair: abs(pair[0] - pair[1]))
    report(f"{where}, {name}: worst line, sampled over timed", said / true, note=f"{note}; {total:.0f} samples")
    report("  in points", 100 * abs(said - true), ("<=", 5))


def loading(arguments):
    for name, lines in MIXTURES.items():
        _compare(name, lines, "loading", arguments.seconds)


def elsewhere(arguments):
    """In the training step, in workers, beside 16 other threads, and on a pool's thread that the loading waits for."""
    name, lines = next(iter(MIXTURES.items()))
    for where in ("step", "workers", "threads", "pool"):
        _compare(name, lines, where, arguments.seconds)


def loaded(arguments):
    """With a busy process for each core."""
    with contextlib.ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        for name, lines in MIXTURES.items():
            _compare(f"loaded, {name}", lines, "loading", arguments.seconds)


def _options(parser):
    parser.add_argument("--seconds", type=float, default=60, help="of each job; chance alone gives 2 points in 60")


if __name__ == "__main__":
    main(__doc__, loading, elsewhere, loaded, configure=_options)
