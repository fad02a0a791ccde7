"""How near `dltui whatif` comes to the rate of a job that is really changed. The jobs are held to two cores."""

import json
import os
import subprocess
import sys

import numpy as np

from benchmarks.harness import HERE, main, report
from benchmarks.predicted_job import measure

CHANGES = {
    "jpeg": ["workers=2", "faster.decode=3", "faster.resize=inf", "cores=1"],
    "python": ["workers=4", "cores=1", "faster.parse=3"],
    "numpy": ["step_ms=10", "workers=2 step_ms=10", "faster.spectrum=inf"],
    "storage": ["workers=4", "workers=12", "prefetch=4", "faster.read=3"],
    "mixed": ["workers=6", "faster.read=inf", "faster.decode=3", "workers=4 cores=1"],
    "heavy_tail": ["prefetch=8", "workers=4", "step_ms=5"],
    "short_epochs": ["workers=4", "faster.read=inf", "step_ms=40"],
    "busy_step": ["workers=2", "cores=1", "faster.decode=3"],
    "two_ranks": ["workers=2", "faster.read=5", "step_ms=10"],
}


def dltui(*words):
    done = subprocess.run(
        [sys.executable, "-m", "dltui", *words], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90
    )
    try:
        return json.loads(done.stdout)
    except ValueError:
        sys.exit(f"dltui {' '.join(words)} failed with status {done.returncode}:\n{done.stderr[-1500:]}")


def predictions(arguments):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    errors, held = [], []
    withheld = 0
    print(f"{'loader':<14}{'change':<24}{'before':>8}{'true':>8}{'predicted':>11}{'error':>7}  interval, limit")
    for name in arguments.only or CHANGES:
        baseline = dltui("run", "--headless", "--json", "-", "--", sys.executable, f"{HERE}/predicted_job.py", name)
        before = next(trial["samples_per_s"] for trial in baseline["trials"] if not trial["rank"])
        for change in CHANGES[name]:
            answer = dltui("whatif", baseline["session"], *change.split(), "--json", "-")
            truth = measure(name, change.split(), arguments.seconds)
            row = f"{name:<14}{change:<24}{before:>8.1f}{truth:>8.1f}"
            if answer["samples_per_s"] is None:
                withheld += 1
                print(f"{row}  withheld: {answer['withheld']}", flush=True)
                continue
            error, (low, high) = answer["samples_per_s"] / truth - 1, answer["interval"]
            errors.append(100 * abs(error))
            held.append(low <= truth <= high)
            interval = f"{low:.0f} to {high:.0f}"
            if not held[-1]:
                interval += " (outside)"
            print(f"{row}{answer['samples_per_s']:>11.1f}{error:>+7.0%}  {interval}, {answer['limit']}", flush=True)
    if errors:
        report("median error of a prediction, %", np.median(errors), ("<=", 10))
        report("90th percentile of the error, %", np.percentile(errors, 90), ("<=", 25))
        report("the interval holds the truth, %", 100 * np.mean(held), note=f"{sum(held)} of {len(held)}")
    asked = withheld + len(errors)
    report("predictions withheld", withheld, ("<=", asked // 10), note=f"of {asked}")


def configure(parser):
    parser.add_argument("--only", nargs="+", choices=CHANGES, metavar="LOADER", help=", ".join(CHANGES))
    parser.add_argument("--seconds", type=float, default=4, help="of measuring each changed job")


if __name__ == "__main__":
    main(__doc__, predictions, configure=configure)
