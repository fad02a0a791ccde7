"""For each loader library: dltui's rate against the job's own count, and what watching costs.

The cost is measured on a step of 10 ms, and on samples that take microseconds to load.
"""

import contextlib
import json
import math
import statistics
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


@contextlib.contextmanager
def _bare_and_watched(job, step_s):
    """Gives the pid and the counter of each."""
    sides = [_counted(job, step_s), _counted(job, step_s, *DLTUI, "run", "--headless", "--")]
    try:
        until(lambda: _is_calm(sides))
        yield [(process.pid, counter) for process, counter in sides]
    finally:
        for process, _ in sides:
            end_tree(process.pid)


def overhead(arguments):
    for framework in _chosen(arguments):
        with _bare_and_watched(job_command(framework, load_ms=0, step_ms=10, steps=10**7, threads=2), 0.01) as sides:
            ratio, margin = take_turns(sides, arguments.rounds, arguments.seconds)
        slower = 100 * (1 / ratio - 1)
        report(f"{framework}, 10 ms steps: % slower than bare", slower, ("<=", 1), f"±{100 * margin:.2f}")


def _steps_and_cpu_s(pid, counter):
    [job] = (each for each in tree_of(pid) if each.cmdline()[1:2] == [str(_COUNTED_STEPS)])
    return counter.read()[0], sum(job.cpu_times()[:2])


def _cpu_ratio(sides, seconds):
    """The watched job's CPU time for a step, over the bare one's. They run at once, so both meet the same load."""
    before = [_steps_and_cpu_s(*side) for side in sides]
    time.sleep(seconds)
    after = [_steps_and_cpu_s(*side) for side in sides]
    bare, watched = ((last[1] - first[1]) / (last[0] - first[0]) for first, last in zip(before, after, strict=True))
    return watched / bare


def tiny(arguments):
    for framework in (each for each in _chosen(arguments) if each in ("grain", "nodes")):
        for kind in (framework, f"{framework}-unthreaded"):
            with _bare_and_watched([python_for(framework), _TINY_SAMPLES, kind, str(10**9)], 0) as sides:
                logs = [math.log(_cpu_ratio(sides, 2 * arguments.seconds)) for _ in range(arguments.rounds)]
            more, margin = math.exp(statistics.fmean(logs)) - 1, 2 * statistics.stdev(logs) / math.sqrt(len(logs))
            report(f"{kind}, tiny samples: % more CPU time than bare", 100 * more, ("<=", 3), f"±{100 * margin:.1f}")


def _options(parser):
    parser.add_argument("--framework", action="append", choices=FRAMEWORKS, help="all by default")
    parser.add_argument("--rounds", type=int, default=16, help="of turns, for a slowdown")
    parser.add_argument("--seconds", type=float, default=1.5, help="of each turn")


if __name__ == "__main__":
    main(__doc__, rates, overhead, tiny, configure=_options)
