"""For each loader library: dltui's rate against the job's own count, and what watching costs.

The cost is measured on a step of 10 ms, and on samples that take microseconds to load.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import HERE, Counter, end_tree, main, report, take_turns, tree_of
from tests.helpers.real_frameworks import FRAMEWORKS, PYTHON_VARIABLE, job_command, python_for, result_in
from tests.helpers.support import DLTUI, cli, newest_session, until

_COUNTED_STEPS = HERE / "counted_steps.py"
_TINY_SAMPLES = HERE.parent / "tests" / "helpers" / "tiny_samples.py"
_CALM_S = 13  # The probe looks more closely at a job's first seconds.


def _chosen(arguments):
    for framework in arguments.framework or FRAMEWORKS:
        if python_for(framework):
            yield framework
        else:
            print(f"{framework} is left out: {PYTHON_VARIABLE} is not set", file=sys.stderr)


def rates(arguments):
    for framework in _chosen(arguments):
        for name, load_ms, step_ms, steps in (("starved", 5, 1, 120), ("sound", 0, 10, 300)):
            command = job_command(framework, load_ms, step_ms, steps, threads=1)
            own = result_in(cli("run", "--headless", "--json", "run.json", "--", *command).stdout)
            [trial] = json.loads(Path("run.json").read_text())["trials"]
            rate = own["samples"] * (1 - 1 / own["batches"]) / own["seconds"]
            note = f"{trial['samples_per_s']:.1f} / {rate:.1f} samples/s"
            error = 100 * abs(trial["samples_per_s"] / rate - 1)
            report(f"{framework}, {name}: % from the job's own rate", error, ("<=", 3), note)


def _counted(job_command, step_s, *prefix):
    python, *job = job_command
    counter = Counter(path := f"{tempfile.mkdtemp(dir=Path.cwd())}/steps")
    command = [*prefix, python, _COUNTED_STEPS, path, str(step_s), *job]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), counter


def _is_calm(sides):
    time.sleep(1)
    has_begun = all(counter.read()[0] for _, counter in sides)
    return has_begun and any(each.trial.totals().seconds > _CALM_S for each in newest_session().entries())


class _ByCpuTime:
    """A job's count of steps, by the clock of its CPU time. The machine's load hardly moves that."""

    def __init__(self, process, counter):
        [self._job] = (each for each in tree_of(process.pid) if each.cmdline()[1:2] == [str(_COUNTED_STEPS)])
        self._counter = counter

    def read(self):
        return self._counter.read()[0], sum(self._job.cpu_times()[:2])


def _cost(job, step_s, arguments, by_cpu_time=False):
    """How many percent more a watched step takes than a bare one, and the margin of that."""
    sides = [_counted(job, step_s), _counted(job, step_s, *DLTUI, "run", "--headless", "--")]
    try:
        until(lambda: _is_calm(sides))
        running = [(each.pid, _ByCpuTime(each, counter) if by_cpu_time else counter) for each, counter in sides]
        ratio, margin = take_turns(running, arguments.rounds, arguments.seconds)
    finally:
        for process, _ in sides:
            end_tree(process.pid)
    return 100 * (1 / ratio - 1), f"±{100 * margin:.2f}"


def overhead(arguments):
    for framework in _chosen(arguments):
        slower, margin = _cost(job_command(framework, load_ms=0, step_ms=10, steps=10**7, threads=2), 0.01, arguments)
        report(f"{framework}, 10 ms steps: % slower than bare", slower, ("<=", 1), margin)


def tiny(arguments):
    for framework in filter(("grain", "nodes").__contains__, _chosen(arguments)):
        for kind in (framework, f"{framework}-unthreaded"):
            job = [python_for(framework), _TINY_SAMPLES, kind, str(10**9)]
            more, margin = _cost(job, 0, arguments, by_cpu_time=True)
            report(f"{kind}, tiny samples: % more CPU time for each than bare", more, ("<=", 3), margin)


def _options(parser):
    parser.add_argument("--framework", action="append", choices=FRAMEWORKS, help="all by default")
    parser.add_argument("--rounds", type=int, default=16, help="of turns, for a slowdown")
    parser.add_argument("--seconds", type=float, default=1.5, help="of each turn")


if __name__ == "__main__":
    main(__doc__, rates, overhead, tiny, configure=_options)
