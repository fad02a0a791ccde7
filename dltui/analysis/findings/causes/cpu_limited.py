"""The loading fills the cores that its affinity, its quota or Slurm allows, and the host has more."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import has_far_too_many, shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    cores_chart,
)
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.forecast import Change
from dltui.model.units import number


def rule(facts: Evidence) -> Iterator[Claim]:
    short = shortage(facts)
    pool, machine = facts.pool, facts.machine
    usage = facts.totals.usage
    # The kernel sums throttled time over the CPUs, so it is a number of cores, and no share of the time.
    held_back = usage.throttled_s / max(usage.seconds, 0.1)
    is_full = pool.cpu >= 0.75 * pool.cores or held_back > 0.1 * pool.cores
    if short.of != "cores" or has_far_too_many(facts, short.threads) or pool.cores >= machine.host_cores or not is_full:
        return
    if pool.cores == machine.allocated:
        where, limit = "allocation", "Slurm's allocation"
        advice = "Ask Slurm for more cores, with --cpus-per-task."
    elif pool.cores == machine.quota:
        where, limit = "cgroup", "A cgroup quota"
        advice = "Raise the container's CPU limit."
    else:
        where, limit = "affinity", "CPU affinity"
        advice = "Widen the affinity: taskset, --cpus-per-task or sched_setaffinity."
    evidence = (
        f"{limit} holds the loading to {number(pool.cores)} of the host's {machine.host_cores} cores, "
        f"and {min(pool.cpu, pool.cores):.1f} are busy."
    )
    if held_back >= 0.05:
        evidence += f" On average, {held_back:.1f} more cores have work and are throttled."
    gain, line = facts.gain(machine.host_cores / pool.cores), facts.site("made")
    if max(facts.workers * pool.ranks, short.threads) > pool.cores or pool.cores <= 1:
        yield Claim(where, evidence, advice, gain, 1, line, Change(cores=machine.host_cores))
    else:
        # The job has no more workers than it was given cores, so the limit is probably meant. `cpu_saturated` leads.
        yield Claim(where, evidence, advice, gain, -1, line)


def chart(facts: Evidence, where: str) -> Chart | None:
    return cores_chart(facts, "out of reach", out_of_reach=facts.machine.host_cores - facts.pool.cores)


CAUSE = Cause(
    "cpu_limited", Harm.WAIT_FOR_CAPACITY, rule, needs=(Figure.WAIT,), chart=chart, confirm=Confirm.NOT_AT_ALL
)
