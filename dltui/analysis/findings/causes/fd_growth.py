"""The number of open files rises steadily."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    growth_chart,
)
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.findings.growth import HORIZON_S, Outlook, slope_of
from dltui.model.units import number, seconds
from dltui.protocol.events import CONSUMER


def rule(facts: Evidence) -> Iterator[Claim]:
    if not ((slope := slope_of(facts, "files", 16)) and facts.trial.processes):
        return
    row = max(facts.trial.last_with_workers or facts.trial.processes, key=lambda row: float(row.get("files") or 0))
    open_now, limit = float(row.get("files") or 0), float(row.get("files_limit") or 0)
    evidence = f"Open files grow by {number(slope)} a second in {row.get('name')}"
    if limit > 0:
        left_s = max(0, limit - open_now) / slope
        evidence += f", and will reach the limit of {number(limit)} in {seconds(left_s)}."
    else:
        left_s = HORIZON_S - 1
        evidence += "."
    if facts.workers and row.get("name") == CONSUMER:
        advice = "Each tensor that is kept from a worker's batch holds one: keep a .clone() of it. Close what you open."
        line = facts.site("iterated")
    else:
        advice, line = "Close what each sample opens, or open it once per worker.", facts.site("loads")
    if left_s < HORIZON_S:
        outlook = Outlook.of(facts, "files", left_s)
        yield Claim(
            str(row.get("name")), evidence + outlook.caveat, advice, weight=-left_s, line=line, harm=outlook.harm
        )


CAUSE = Cause("fd_growth", Harm.WILL_END_IT, rule, needs=(), chart=growth_chart("Open files", number, "files"))
