"""The tuner beside a full grid, and how often a comparison is right."""

import json
import time
from itertools import combinations, product
from statistics import fmean, stdev

from benchmarks.harness import HERE, main, report
from dltui.analysis.comparison import Side, compare
from tests.helpers.support import bench, cli

INDEXED = f"{HERE}/faults/planted/mixtures.py:indexed"
WORKLOADS = {
    "CPU-bound": (INDEXED, {"work": "hash", "ms": 2, "length": 640, "workers": 1}),
    "storage-bound": (INDEXED, {"ms": 10, "step_ms": 10, "length": 6400, "workers": 1}),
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
    def called(pairs, *verdicts):
        found = [compare(Side("a", a, {}), Side("b", b, {}))["verdict"] for a, b in pairs]
        return 100 * sum(verdict in verdicts for verdict in found) / len(found)

    for name, computes in (("waiting", False), ("CPU work", True)):
        sweep = {"computes": computes, "ms": f"2,2.0001,{2 / 0.9}"}
        trials = bench(f"{HERE}/subjects.py:jittery", *flags(sweep), "--seconds", 2, "--repeat", 20)
        first, second, slowed = (trials[at::3] for at in range(3))
        usual, fives = first + second, [slice(at, at + 5) for at in range(16)]
        for how, same, slower in (
            ("any two runs", combinations(zip(usual), 2), product(zip(usual), zip(slowed))),
            (
                "five repeats in turns",
                [(first[five], second[five]) for five in fives],
                [(side[five], slowed[five]) for five in fives for side in (first, second)],
            ),
        ):
            report(f"{name}, {how}: false differences, %", called(same, "faster", "slower"), ("<=", 5))
            report(f"{name}, {how}: 10% slowdowns caught, %", called(slower, "slower"))
        rates = [trial["samples_per_s"] for trial in usual]
        report(f"{name}: spread of identical runs, %", 100 * stdev(rates) / fmean(rates))


def configure(parser):
    parser.add_argument("--grid-seconds", type=float, default=3, help="for each of the grid's 48 trials")


if __name__ == "__main__":
    main(__doc__, tuner, comparison, configure=configure)
