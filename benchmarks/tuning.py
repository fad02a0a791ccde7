"""The tuner beside a full grid, and how often a comparison is right."""

import json
import time
from statistics import fmean

from benchmarks.harness import HERE, main, report
from dltui.analysis.comparison import Side, compare
from tests.support import bench, cli

WORKLOADS = {
    "CPU-bound": (f"{HERE}/planted.py:indexed", {"work": "hash", "ms": 2, "length": 640, "workers": 1}),
    "storage-bound": (f"{HERE}/planted.py:indexed", {"ms": 10, "step_ms": 10, "length": 6400, "workers": 1}),
    "LeRobot": ("sample:robot", {"video_window": 4, "uint8": True}),
}
GRID = {"workers": "0,1,2,3,4,8,16,32", "prefetch": "2,4,8", "persistent": "true,false"}


def flags(settings):
    return [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]


def tuner(arguments):
    for name, (source, start) in WORKLOADS.items():
        began = time.perf_counter()
        grid = bench(source, *flags(start | GRID), "--seconds", arguments.grid_seconds, status=None)
        grid_s, began = time.perf_counter() - began, time.perf_counter()
        tuned = json.loads(cli("tune", source, *flags(start), "--json", "-").stdout)["best"]
        tune_s = time.perf_counter() - began
        # The grid's best is the luckiest of many, so both picks are measured again, in turns.
        picks = [max(grid, key=lambda trial: trial["samples_per_s"] or 0)["knobs"], tuned]
        rates = [[], []]
        for side in (0, 1, 1, 0):
            rates[side] += [trial["samples_per_s"] for trial in bench(source, *flags(picks[side]), "--seconds", 4)]
        said = ", ".join(f"{who} workers={pick['workers']}" for who, pick in zip(("grid", "tuner"), picks, strict=True))
        report(
            f"{name}: the tuner's throughput / the grid's best", fmean(rates[1]) / fmean(rates[0]), (">=", 0.95), said
        )
        report(
            f"{name}: the tuner's time / the grid's", tune_s / grid_s, ("<=", 0.1), f"{tune_s:.0f} s / {grid_s:.0f} s"
        )


def comparison():
    for computes in (False, True):
        sweep = {"computes": computes, "ms": f"2,2.0001,{2 / 0.9}"}
        trials = bench(f"{HERE}/subjects.py:jittery", *flags(sweep), "--seconds", 2, "--repeat", 12)
        usual, slowed = trials[0::3] + trials[1::3], trials[2::3]

        def verdicts(pairs):
            return [compare(Side("a", [a], {}), Side("b", [b], {}))["verdict"] for a, b in pairs]

        same = verdicts((a, b) for at, a in enumerate(usual) for b in usual[:at])
        slower = verdicts((a, b) for a in usual for b in slowed)
        name = "CPU work" if computes else "waiting"
        report(
            f"{name}: identical 2 s runs called different, %",
            100 - 100 * same.count("unclear") / len(same),
            ("<=", 5),
            f"{len(same)} pairs",
        )
        report(
            f"{name}: a 10% slowdown caught, %",
            100 * slower.count("slower") / len(slower),
            None,
            f"{len(slower)} pairs",
        )


def configure(parser):
    parser.add_argument("--grid-seconds", type=float, default=3, help="for each of the grid's 48 trials")


if __name__ == "__main__":
    main(__doc__, tuner, comparison, configure=configure)
