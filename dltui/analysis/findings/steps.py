"""Claims about traced steps, and the chart that goes with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from dltui.analysis.findings.cause import Claim
from dltui.analysis.findings.charts import Chart, ChartMaker, share_bars
from dltui.analysis.findings.cures import costliest, line_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.traced import Step
from dltui.model.units import percent

LEAST_SHARE = 0.25
_SYMPTOMS = ("slow_call", "slow_collate")


@dataclass(frozen=True)
class Observation:
    where: str
    steps: list[Step]
    """None of them lies in another."""
    evidence: str
    """`{share}` stands for their share of the loading."""
    advice: str
    is_waste: bool = True
    line: str | None = None
    """If it is not that of the costliest step."""

    @property
    def share(self) -> float:
        return min(1.0, sum(step.share for step in self.steps))


Observer = Callable[[Evidence], Iterable[Observation]]


def _best(facts: Evidence, observe: Observer) -> Observation | None:
    """The first that was made, unless a later one covers clearly more."""
    found = [each for each in observe(facts) if each.share >= LEAST_SHARE]
    found = [each for each in found if each.is_waste] or found
    most = max((each.share for each in found), default=0)
    return next((each for each in found if each.share >= 0.7 * most), None)


def _nearest_line(facts: Evidence) -> str | None:
    """For loading without a line of the user's. One that only starts a framework says less than the library's own."""
    if facts.site("made") == facts.site("iterated", "made"):
        return line_of(facts, costliest(facts))
    return facts.site("loads", "made")


def rule_of(observe: Observer, precedence: float = 1) -> Callable[[Evidence], Iterator[Claim]]:
    def rule(facts: Evidence) -> Iterator[Claim]:
        if (best := _best(facts, observe)) is None:
            return
        line = best.line or max(best.steps, key=lambda step: step.share).line or _nearest_line(facts)
        yield Claim(
            best.where,
            best.evidence.replace("{share}", percent(facts.charted(best.share))),
            best.advice,
            gain=facts.gain_without(best.share),
            weight=precedence * best.share * min(1.0, 1.5 * facts.worker_load),
            line=line,
            explains=_SYMPTOMS if best.is_waste else (),
            is_waste=best.is_waste,
            is_traced=True,
        )

    return rule


def chart_of(observe: Observer) -> ChartMaker:
    def chart(facts: Evidence, where: str) -> Chart | None:
        if (best := _best(facts, observe)) is None:
            return None
        share = facts.charted(best.share)
        return share_bars("Where the loading's time goes", {best.where: share, "the rest": 1 - share}, [best.where])

    return chart
