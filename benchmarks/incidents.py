"""How many planted slowdowns are found, and how many incidents steady running raises.

The jobs are made up, so that days pass in minutes. Their records go through the engine's real code. A slowdown's loss
is how much later its run reaches a step than the same seeded run without it.
"""

import random
from bisect import bisect_left
from dataclasses import replace

from benchmarks.harness import main, report
from dltui.analysis.run import Run
from tests.helpers.made_up_runs import Slowdown, Training

RUN_S = 600
RUNS = 200
STEADY_S = 3 * 3600
STEADY_RUNS = 16
FIRST_SEED = 1000


def some_job(seed):
    chance = random.Random(seed)
    step_s, workers = chance.choice([0.02, 0.05, 0.1, 0.3, 1]), chance.choice([1, 2, 4, 8, 16])
    job = Training(step_s, step_s * workers * chance.choice([0.3, 0.7, 1, 2]), workers, seed=seed)
    job.noise, job.drift = chance.choice([0.02, 0.1, 0.3]), chance.choice([0, 0.01, 0.03])
    job.hiccups = chance.choice([0, 0, 0.005 * step_s])
    if chance.random() < 0.6:
        job.checkpoint_every, job.checkpoint_s = round(chance.uniform(40, 120) / step_s), chance.uniform(1, 20)
    if chance.random() < 0.6:
        job.epoch_steps, job.epoch_start_s = round(chance.uniform(40, 150) / step_s), chance.uniform(0.1, 12)
        job.validation_steps = chance.choice([0, job.epoch_steps // 5])
    return job


def some_slowdown(seed):
    chance = random.Random(-seed)
    since, of = chance.uniform(60, 350), chance.choice(["reads", "steps"])
    return Slowdown(since, since + chance.uniform(12, 150), chance.choice([1.3, 1.6, 2, 4, 15, 100]), of)


def truth(job, slowed, slowdown):
    """The loss, and when the first step fell behind. Until then, loaded batches or a pause hid the slowdown."""
    after = min(bisect_left(slowed.ends, slowdown.until + 40), len(slowed.ends) - 1, len(job.ends) - 1)
    behind = (at for at, (end, usual) in enumerate(zip(slowed.ends, job.ends, strict=False)) if end - usual > 0.01)
    return slowed.ends[after] - job.ends[after], job.ends[next(behind, 0)]


def planted():
    counted, seed = 0, FIRST_SEED
    missed, late = [], []
    errors = []
    while counted < RUNS:
        seed += 1
        job, slowdown = some_job(seed), some_slowdown(seed)
        slowed = replace(job, slowdowns=[slowdown])
        job.run(RUN_S)
        incidents = Run(slowed.run(RUN_S)).incidents
        lost_s, start_s = truth(job, slowed, slowdown)
        if lost_s < 10:
            continue
        counted += 1
        found = [each for each in incidents if each.start_s < slowdown.until + 30 and each.end_s > slowdown.since]
        if not found:
            missed.append(seed)
        elif not slowdown.since - 5 <= min(each.start_s for each in found) <= start_s + 5:
            late.append(seed)
        else:
            errors.append(abs(sum(each.lost_s for each in found) / lost_s - 1))
    note = f"of {RUNS}; not found: {missed}; start off by more: {late}"
    report(
        "slowdowns of 10 s or more that are found, with their start within 5 s", len(errors) / RUNS, (">=", 0.95), note
    )
    report("their lost time: median error", sorted(errors)[len(errors) // 2])


def steady():
    false = {seed: Run(some_job(seed).run(STEADY_S)).incidents for seed in range(FIRST_SEED, FIRST_SEED + STEADY_RUNS)}
    days = STEADY_S * STEADY_RUNS / 86400
    note = f"in {days:.0f} days; " + "; ".join(f"{seed}: {each.what}" for seed in false for each in false[seed][:2])
    report("false incidents in a day", sum(map(len, false.values())) / days, ("<=", 0.99), note)


if __name__ == "__main__":
    main(__doc__, planted, steady)
