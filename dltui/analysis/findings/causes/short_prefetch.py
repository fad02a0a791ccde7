"""The workers are fast enough on average, but too few batches are loaded ahead to even out the slow ones."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Bar,
    Bars,
    Chart,
)
from dltui.analysis.findings.cures import costliest, line_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.forecast import Change
from dltui.analysis.measures import BUSY
from dltui.analysis.stages import HARDLY_WAITS
from dltui.model.units import duration, percent

_KEPT_BUSY = 0.9
TIMES_THE_PREFETCH = 4
_WORTH_IT = 0.06
_USUAL_REASON = "The usual reason is a few slow batches that hold up those behind them: raise prefetch_factor"


def rule(facts: Evidence) -> Iterator[Claim]:
    if not facts.workers or facts.worker_load >= _KEPT_BUSY or facts.loss.lost < HARDLY_WAITS:
        return
    evidence = f"The workers are busy only {percent(facts.worker_load)} of the time, yet {facts.waits_in_words}"
    has_idle_workers = facts.worker_load < BUSY
    if not facts.has(Figure.CALLS):
        # No batch is timed, so this is only what is left once the stacks have ruled the sampler out.
        if facts.wall and has_idle_workers:
            line, advice = line_of(facts, costliest(facts)), facts.with_tuning(_USUAL_REASON)
            yield Claim("prefetch", f"{evidence}.", advice, facts.gain(None), line=line, is_last_resort=True)
        return

    times, prefetch = facts.totals.batch_times, int(facts.number("prefetch", "prefetch_factor"))
    if not (prefetch and times.count):
        return
    change, gain = Change(prefetch=TIMES_THE_PREFETCH * prefetch), facts.gain(None)
    if (facts.model.predict(change).gain or 0) < max(_WORTH_IT, 0.4 * (gain or 0) * (1 - facts.loss.lost)):
        return
    usual, slow = times.quantiles(0.5, 0.99)
    if slow <= 2 * usual:  # The slow ones are rarer than one in a hundred.
        slow = times.high
    evidence += f": a batch takes {duration(usual)} as a rule, and {duration(slow)} now and then."
    advice = facts.how_to_set("prefetch", TIMES_THE_PREFETCH * prefetch)
    weight = 1 if has_idle_workers else -2
    yield Claim("prefetch", evidence, advice, gain, weight, facts.site("made"), change)


def chart(facts: Evidence, where: str) -> Chart | None:
    times = facts.totals.batch_times
    if not times.count:
        return None
    usual, rare, rarer = times.quantiles(0.5, 0.9, 0.99)
    named = {"usual": usual, "1 in 10": rare, "1 in 100": rarer, "slowest": times.high}
    bars = (Bar(name, ns, duration(ns), ns > 2 * usual) for name, ns in named.items())
    return Bars("Time to load one batch", tuple(bars))


CAUSE = Cause("short_prefetch", Harm.WAIT_FOR_CAPACITY, rule, needs=(Figure.WAIT, Figure.WAIT_SHARE), chart=chart)
