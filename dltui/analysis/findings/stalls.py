"""A loader that has stopped, and a rank that holds the others up."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from dltui.analysis.findings.evidence import Evidence, Finding
from dltui.analysis.ranks import wait_per_call_ns
from dltui.model.units import duration, seconds
from dltui.session.reading import Entry
from dltui.session.state import Trial

_LEAST_STALL_S, _LEAST_FIRST_STALL_S = 3, 8
_TIMES_THE_LONGEST = 3
_NAMED_STACKS = 4
_WORTH_NAMING = 0.1


def where_stuck(trial: Trial) -> str:
    """The consumer only waits for its workers, so it is named only where there are none."""
    stacks = {name: stack for name, stack in trial.stacks.items() if name != "consumer"} or trial.stacks
    named = sorted(stacks.items())[:_NAMED_STACKS]
    return "".join(f"; {name} stands at {', called from '.join(stack[:2])}" for name, stack in named)


def stalled(e: Evidence) -> list[Finding]:
    trial = e.trial
    if trial.waiting_since is None or trial.status == "done":
        return []
    waited = e.now - trial.waiting_since
    if trial.last_call is None:  # a first batch may take long, as long as something is being done about it
        busy = sum(float(row.get("cpu") or 0) for row in trial.processes) > 0.2
        if busy or waited < _LEAST_FIRST_STALL_S:
            return []
    elif waited < max(_LEAST_STALL_S, _TIMES_THE_LONGEST * max(e.totals.latency.high / 1e9, *trial.first_samples_s, 0)):
        return []
    where = next((name for name in sorted(trial.stacks) if name != "consumer"), "consumer")
    evidence = f"No batch has come for {seconds(waited)}{where_stuck(trial)}."
    return [Finding("stalled", where, evidence, "Give that call a timeout; if it is a lock, start workers by spawn.")]


def slow_rank(e: Evidence, ranks: Sequence[Entry]) -> list[Finding]:
    if len(ranks) < 2:
        return []
    waits = sorted((wait_per_call_ns(each), each.trial.rank, each.node.machine.host) for each in ranks)
    (worst, rank, host), usual = waits[-1], median(wait for wait, *_ in waits[:-1])
    period = max(e.totals.ns / e.totals.calls, worst)
    if worst < 1.5 * usual or worst - usual < _WORTH_NAMING * period:
        return []
    evidence = f"Rank {rank} waits {duration(worst)} for each batch, and the others {duration(usual)}."
    share = (worst - usual) / period
    advice = f"Look at that rank's own findings, and at its storage and cores on {host}."
    return [Finding("slow_rank", f"rank {rank}", evidence, advice, share / (1 - share) if share < 0.95 else None)]
