"""For each loader library: dltui's rate against the job's own count, and what watching costs a 10 ms step."""

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import HERE, Counter, end_tree, main, report, take_turns
from tests.helpers.real_frameworks import FRAMEWORKS, PYTHON_VARIABLE, job_command, python_for, result_in
from tests.helpers.support import DLTUI, cli, newest_session, until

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


def _counted(framework, name, *prefix):
    python, *job = job_command(framework, load_ms=0, step_ms=10, steps=10**7, threads=2)
    counter = Counter(path := f"{Path.cwd()}/{framework}-{name}")
    command = [*prefix, python, HERE / "counted_steps.py", path, *job]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), counter


def _is_calm(sides):
    time.sleep(1)
    has_begun = all(counter.read()[0] for _, counter in sides)
    return has_begun and any(each.trial.totals().seconds > _CALM_S for each in newest_session().entries())


def overhead(arguments):
    for framework in _chosen(arguments):
        sides = [_counted(framework, "bare"), _counted(framework, "watched", *DLTUI, "run", "--headless", "--")]
        try:
            until(lambda sides=sides: _is_calm(sides))
            running = [(process.pid, counter) for process, counter in sides]
            ratio, margin = take_turns(running, arguments.rounds, arguments.seconds)
        finally:
            for process, _ in sides:
                end_tree(process.pid)
        slower = 100 * (1 / ratio - 1)
        report(f"{framework}, 10 ms steps: % slower than bare", slower, ("<=", 1), f"±{100 * margin:.2f}")


def _options(parser):
    parser.add_argument("--framework", action="append", choices=FRAMEWORKS, help="all by default")
    parser.add_argument("--rounds", type=int, default=16, help="of turns, for a slowdown")
    parser.add_argument("--seconds", type=float, default=1.5, help="of each turn")


if __name__ == "__main__":
    main(__doc__, rates, overhead, configure=_options)
