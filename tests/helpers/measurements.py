"""Exact, made-up measurements of a trial."""

from dltui.model.histogram import Histogram
from dltui.model.stack_samples import StackSample
from dltui.session.reading import Entry
from dltui.session.state import Machine, Node, Trial
from dltui.session.totals import StageTotals, UsageTotals

S = 1e9


def measured(
    workers=4, wait=0.9, computing=1.0, delayed=0.0, collate=0.02, helpers=0.0, threads=4, cpus="0-7", **counts
):
    """Ten seconds on eight cores. `computing` and `delayed` are shares of the workers' time."""
    trial = Trial(1, 0, knobs={"workers": workers, "persistent": False}, status="measuring", last_call=10)
    totals, wall = trial.current, workers * 10 * S
    cpu = wall * computing
    totals.ns, totals.wait_ns = 10 * S, wait * 10 * S
    totals.samples = 3200
    totals.latency = Histogram.of([int(wait * S / 10)] * 100)
    totals.usage = UsageTotals(10, cpu / S, 0, cpu / S)
    totals.counts = {
        "fetch.wall": wall,
        "fetch.cpu": cpu,
        "fetch.own_cpu": cpu * (1 - helpers),
        "fetch.delay": wall * delayed,
    }
    totals.counts |= {"fetch.batches": 100, **{name.replace("_", ".", 1): value for name, value in counts.items()}}
    for name, calls, share in (("decode", 3200, 1 - collate), ("collate", 100, collate)):
        totals.stages[name] = StageTotals(calls, 0, wall * share, cpu * share, 1)
    trial.processes = [{"name": "process", "threads": threads, "affinity": cpus}] * (workers + 1)
    return Entry(1, trial, Node(mode="run", t=10, machine=Machine(cores=8, host_cores=8, affinity=8, memory=64e9)))


def sampled(samples, stages=None, area="loading", **facts):
    """`samples` has a count, a line's text, its calls and its stage for each line."""
    entry = measured(**facts)
    totals = entry.trial.current
    wall, cpu = totals.count("fetch.wall"), totals.count("fetch.own_cpu")
    totals.stages = {
        name: StageTotals(3200, 0, wall * share, cpu * share, 1) for name, share in (stages or {"fetch": 1}).items()
    }
    for number, (count, code, calls, stage) in enumerate(samples, 1):
        entry.trial.code[f"data.py:{number}"] = code
        totals.stacks[StackSample(area, f"data.py:{number} in __getitem__", tuple(calls.split()), stage).key] = count
    return entry
