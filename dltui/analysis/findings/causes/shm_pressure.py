"""/dev/shm, which holds the batches on their way from workers, is running out."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    growth_chart,
)
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.findings.growth import Outlook, memory_slope, slope_of
from dltui.model.units import percent, seconds, size
from dltui.session.series import Trend

_NEARLY_FULL = 0.7


def rule(facts: Evidence) -> Iterator[Claim]:
    system, slope = facts.entry.node.system, slope_of(facts, "shm")
    shm_size, shm_used = system.get("shm_size", 0), system.get("shm_used", 0)
    peak = max((level for _, level in facts.trial.trends.get("shm", Trend()).points), default=0)
    is_nearly_full = bool(shm_size and facts.workers and peak > _NEARLY_FULL * shm_size)
    # Other programs use /dev/shm too. The growth is this workload's if its memory or its descriptors grow as well.
    if slope and shm_size and (memory_slope(facts) or slope_of(facts, "files", 8)):
        left_s = (shm_size - shm_used) / slope
        outlook = Outlook.of(facts, "shm", left_s)
        evidence = f"/dev/shm grows by {size(slope)}/s, and at that rate is full in {seconds(left_s)}.{outlook.caveat}"
        advice = "Something keeps batches alive: clone what you keep of them."
        harm = Harm.WILL_END_IT if is_nearly_full else outlook.harm
        # It explains any other growth, so it leads.
        yield Claim("/dev/shm", evidence, advice, weight=-min(left_s, 1), line=facts.site("iterated"), harm=harm)
    elif is_nearly_full:
        evidence = f"/dev/shm has been {percent(peak / shm_size)} full, of {size(shm_size)}; at 100% workers die."
        yield Claim("/dev/shm", evidence, "Enlarge it (docker --shm-size), or lower prefetch.", line=facts.site("made"))


CAUSE = Cause("shm_pressure", Harm.WILL_END_IT, rule, needs=(), chart=growth_chart("/dev/shm", size, "shm"))
