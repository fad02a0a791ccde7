"""The loading fills the cores that its affinity or its quota allows, and the host has more."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import has_far_too_many, shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    cores_chart,
)
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.forecast import Change
from dltui.model.units import number, percent


def rule(facts: Evidence) -> Iterator[Claim]:
    short = shortage(facts)
    pool, machine = facts.pool, facts.machine
    usage = facts.totals.usage
    is_full = pool.cpu >= 0.75 * pool.cores or usage.throttled_s > 0.1 * usage.seconds
    if short.of != "cores" or has_far_too_many(facts, short.threads) or pool.cores >= machine.host_cores or not is_full:
        return
    if pool.cores == machine.quota:
        where, limit = "cgroup", "A cgroup quota"
        advice = "Raise the container's CPU limit."
    else:
        where, limit = "affinity", "CPU affinity"
        advice = "Widen the affinity: taskset, --cpus-per-task or sched_setaffinity."
    evidence = (
        f"{limit} holds the loading to {number(pool.cores)} of the host's {machine.host_cores} cores, "
        f"and {min(pool.cpu, pool.cores):.1f} are busy."
    )
    if (throttled := usage.throttled_s / max(usage.seconds, 0.1)) > 0.01:
        evidence += f" It is throttled {percent(min(throttled, 1))} of the time."
    gain, line = facts.gain(machine.host_cores / pool.cores), facts.site("made")
    if max(facts.workers * pool.ranks, short.threads) > pool.cores or pool.cores <= 1:
        yield Claim(where, evidence, advice, gain, 1, line, Change(cores=machine.host_cores))
    else:
        # The job has no more workers than it was given cores, so the limit is probably meant. `cpu_saturated` leads.
        yield Claim(where, evidence, advice, gain, -1, line)


def chart(facts: Evidence, where: str) -> Chart | None:
    return cores_chart(facts, "out of reach", out_of_reach=facts.machine.host_cores - facts.pool.cores)


CAUSE = Cause("cpu_limited", Harm.WAIT_FOR_CAPACITY, rule, needs=(Figure.WAIT,), chart=chart)
