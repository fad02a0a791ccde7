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
from dltui.analysis.from_outside import lost_from_outside, state_of_rank
from dltui.analysis.ranks import FAR_LONGER, slowest_from_outside, wait_per_call_ns
from dltui.model.units import duration, percent
from dltui.protocol.events import DISPATCHED
from dltui.session.reading import Entry

_WORTH_NAMING = 0.1


def rule(facts: Evidence) -> Iterator[Claim]:
    if facts.has(Figure.CALLS):
        yield from _by_calls(facts)
    else:
        yield from _from_outside(facts)


def _advice(host: str) -> str:
    return f"Look at that rank's own findings, and at its share of the data, storage and cores on {host}."


def _subject(facts: Evidence, entry: Entry) -> str:
    """The rank's place, for the start of a sentence."""
    return f"Rank{facts.job.place_of(entry).removeprefix('rank')}"


def _of_its_host(facts: Evidence, host: str, least_ns: float) -> str:
    """A sentence for when all slow ranks are one host's. The cause is then likely the host, and not their data."""
    own = [each.number for each in facts.ranks.entries if each.node.machine.host == host]
    slow = [each.number for each in facts.ranks.entries if wait_per_call_ns(each) >= least_ns]
    if len(own) < 2 or own != slow:
        return ""
    return f" All {len(own)} ranks on {host} are slow, and no others."


def _from_outside(facts: Evidence) -> Iterator[Claim]:
    ranks = [facts.job.measures(each) for each in facts.ranks.entries]
    if (worst := slowest_from_outside(ranks)) is None:
        return
    name, gain = f"rank {worst.trial.rank}", None
    evidence = f"{_subject(facts, worst.entry)} is starved of data"
    if (lost := lost_from_outside(worst)) >= _WORTH_NAMING:
        evidence = f"{_subject(facts, worst.entry)} waits for data {percent(worst.wait)} of the time"
        gain = facts.gain_without_time(lost)
    fed = sum(state_of_rank(each) == "keeping_up" for each in ranks)
    if fed:
        evidence += f", while the loading keeps up on {fed} of {len(ranks)} ranks"
    evidence += ". Ranks that step together all wait for it."
    line = line_of(facts, costliest(facts, blocked=True)) if worst.trial is facts.trial else None
    yield Claim(name, evidence, _advice(worst.machine.host), gain, line=line)


def _by_calls(facts: Evidence) -> Iterator[Claim]:
    waits = [wait_per_call_ns(each.entry) for each in facts.ranks.studied]
    if any(each.trial.detail == DISPATCHED for each in facts.ranks.studied):
        return
    if len(waits) < 2:
        return
    if facts.ranks.are_in_step and facts.loss.lost * facts.presence < _WORTH_NAMING:
        return
    slowest = facts.ranks.studied[0]
    worst, usual = waits[0], median(waits[1:])
    rank, host = slowest.trial.rank, slowest.machine.host
    share = (worst - usual) / max(facts.totals.ns / facts.totals.calls, worst)
    # If ranks take turns at being slow, none of them is the cause.
    if worst >= FAR_LONGER * usual and share >= max(_WORTH_NAMING, facts.loss.on_host / 3):
        who = _subject(facts, slowest.entry)
        evidence = f"{who} waits {duration(worst)} for each batch, and the others {duration(usual)}."
        evidence += _of_its_host(facts, host, (worst + usual) / 2)
        gain = facts.job_gain(1 / (1 - share)) if share < 0.95 else None
        line = line_of(facts, costliest(facts, blocked=True))
        cure = Change(like_other_ranks=True) if facts.ranks.are_in_step else None
        yield Claim(f"rank {rank}", evidence, _advice(host), gain, line=line, cure=cure)


def chart(facts: Evidence, where: str) -> Chart | None:
    if not facts.has(Figure.PROBE):
        shares = ((each.trial.rank, each.trial.recent().wait_share) for each in facts.ranks.entries)
        known = dict(sorted((rank, share) for rank, share in shares if share is not None))
        return rank_bars("Wait for data", known, percent, where) if len(known) > 1 else None
    waits = dict(sorted((each.trial.rank, wait_per_call_ns(each)) for each in facts.ranks.entries))
    return rank_bars("Wait for each batch", waits, duration, where)


CAUSE = Cause("slow_rank", Harm.HOLDS_UP_OTHER_RANKS, rule, needs=(Figure.WAIT,), chart=chart)
