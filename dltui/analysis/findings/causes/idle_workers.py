"""An iterable dataset has data for only some of its workers."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import MOSTLY_IDLE
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Bar,
    Bars,
    Chart,
)
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.forecast import Change
from dltui.analysis.forecast.fitting import is_short_of_data
from dltui.model.units import number


def rule(facts: Evidence) -> Iterator[Claim]:
    if not is_short_of_data(facts) or facts.worker_load < MOSTLY_IDLE or facts.pool.cpu >= 0.85 * facts.pool.cores:
        return
    active = facts.active_workers
    evidence = (
        f"Only {number(round(active, 1))} of {facts.workers} workers have data on average, and {facts.waits_in_words}. "
        "The others have run out, or got no shard."
    )
    shards = facts.workers * len(facts.ranks.entries)
    advice = f"Split the data into shards of like size, at least one for each worker of each rank: {shards} or more."
    cure, symptoms = Change(all_workers_active=True), ("too_few_workers", "io_wait", "epoch_restart")
    gain = facts.gain(facts.workers / max(active, 1))
    yield Claim("workers", evidence, advice, gain, 1, facts.site("made", "loads"), cure, explains=symptoms)


def chart(facts: Evidence, where: str) -> Chart | None:
    counts = {"with data": facts.active_workers, "without": facts.workers - facts.active_workers}
    bars = (Bar(name, count, f"{count:.1f}", name == "without") for name, count in counts.items())
    return Bars("Workers, on average", tuple(bars), facts.workers)


CAUSE = Cause("idle_workers", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.CALLS,), chart=chart)
