"""One rank waits far longer for its batches than the others."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    rank_bars,
)
from dltui.analysis.findings.cures import costliest, line_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.forecast import Change
from dltui.analysis.ranks import wait_per_call_ns
from dltui.model.units import duration
from dltui.protocol.events import DISPATCHED

_WORTH_NAMING = 0.1


def rule(facts: Evidence) -> Iterator[Claim]:
    waits = sorted((wait_per_call_ns(each.entry), each.trial.rank, each.machine.host) for each in facts.ranks.studied)
    if any(each.trial.detail == DISPATCHED for each in facts.ranks.studied):
        return
    if len(waits) < 2:
        return
    if facts.ranks.are_in_step and facts.loss.lost * facts.presence < _WORTH_NAMING:
        return
    (worst, rank, host), usual = waits[-1], median(wait for wait, *_ in waits[:-1])
    share = (worst - usual) / max(facts.totals.ns / facts.totals.calls, worst)
    # If ranks take turns at being slow, none of them is the cause.
    if worst >= 1.5 * usual and share >= max(_WORTH_NAMING, facts.loss.on_host / 3):
        evidence = f"Rank {rank} waits {duration(worst)} for each batch, and the others {duration(usual)}."
        advice = f"Look at that rank's own findings, and at its share of the data, storage and cores on {host}."
        gain = facts.job_gain(1 / (1 - share)) if share < 0.95 else None
        line = line_of(facts, costliest(facts, blocked=True))
        cure = Change(like_other_ranks=True) if facts.ranks.are_in_step else None
        yield Claim(f"rank {rank}", evidence, advice, gain, line=line, cure=cure)


def chart(facts: Evidence, where: str) -> Chart | None:
    waits = dict(sorted((each.trial.rank, wait_per_call_ns(each)) for each in facts.ranks.entries))
    return rank_bars("Wait for each batch", waits, duration, where)


CAUSE = Cause("slow_rank", Harm.HOLDS_UP_OTHER_RANKS, rule, needs=(Figure.CALLS,), chart=chart)
