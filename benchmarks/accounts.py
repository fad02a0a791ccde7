"""Real jobs under `dltui run`: their account against their own timers, and slowdowns that were planted in them."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.harness import main, report
from dltui.session.reading import Session
from tests.helpers.support import DLTUI

JOB = str(Path(__file__).with_name("accounted_job.py"))
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
SHAPES = {
    "checkpoints": "--save-every 60",
    "short pauses": "--save-every 20 --save-s 0.4",
    "validation, with workers": "--validation 40 --workers 2 --read-s 0.03 --save-every 100",
    "a span": "--span-s 0.02 --read-s 0.005",
    "16 batches to a step": "--together 16 --steps 10 --step-s 0.5 --save-every 8",
    "2 ms steps": "--step-s 0.002 --read-s 0 --steps 2000 --save-every 1500",
    "two ranks": "--ranks --validation 30 --save-every 70",
}
PLANTED = 12
SIDE_BY_SIDE = 4


def watched(name, arguments):
    """The job's own figures, dltui's, and the clock at the session's start."""
    launcher = TORCHRUN if "--ranks" in arguments else []
    command = [*DLTUI, "run", "--headless", "--session", name, "--json", f"{name}.json", "--"]
    done = subprocess.run(
        [*command, sys.executable, *launcher, JOB, *arguments.split()], check=True, capture_output=True
    )
    job = json.loads(Path(f"{name}.json").read_text())["job"]
    return json.loads(done.stdout), job, Session.load(Path(name)).nodes[0].started


def parts():
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        runs = pool.map(watched, (f"run-{number}" for number in range(len(SHAPES))), SHAPES.values())
    for shape, (own, job, _) in zip(SHAPES, runs, strict=True):
        shares = {part["name"]: part["share"] for part in job["time_shares"]}
        errors = {name: abs(shares.get(name, 0) - seconds / job["seconds"]) for name, seconds in own["spent"].items()}
        worst = max(errors, key=errors.get)
        note = f"in {worst}; {len(job['incidents'])} incidents"
        report(f"{shape}: the part that is furthest off, points", 100 * errors[worst], ("<=", 3), note)


def with_a_fault(seed):
    """Whether its start was found within 5 s, the error of its loss, and the other incidents."""
    chance = random.Random(seed)
    since, factor = chance.uniform(15, 30), chance.choice([2, 3, 10, 50])
    until = since + chance.uniform(12, 20) / (1 - 1 / factor)
    # Reads take a tenth of the workers' time, so they slow the job by this factor when they take ten times as long.
    where = f"reads --fault {since} {until} {10 * factor}"
    if seed % 2:
        where = f"steps --fault {since} {until} {factor}"
    steady = "--steps 400 --epochs 2 --workers 2 --read-s 0.0025 --save-every 250 --validation 20"
    own, job, started = watched(f"run-{seed}", f"{steady} --fault-in {where}")
    start_s, end_s = (own["loop_began"] + each - started for each in (since, until))
    cycles = [after - before for before, after in pairwise(own["ends"])]
    usual = median(cycles)
    lost_s = sum(
        cycle - usual for cycle, end in zip(cycles, own["ends"][1:], strict=True) if start_s < end - started < end_s + 3
    )
    found = [each for each in job["incidents"] if abs(each["start_s"] - start_s) <= 5]
    return bool(found), abs(found[0]["lost_s"] / lost_s - 1) if found else None, len(job["incidents"]) - len(found)


def planted():
    with ThreadPoolExecutor(PLANTED // 2) as pool:
        found, errors, others = zip(*pool.map(with_a_fault, range(PLANTED)), strict=True)
    note = f"of {PLANTED}; {sum(others)} other incidents"
    report("planted slowdowns that are found, with their start within 5 s", sum(found) / PLANTED, (">=", 0.95), note)
    report("their lost time: median error", median(filter(None, errors)))


if __name__ == "__main__":
    main(__doc__, parts, planted)
