"""Many frames are decoded for each that is delivered, because keyframes are far apart."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    work_chart,
)
from dltui.analysis.findings.cures import line_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.units import percent

_TOO_MANY = 4


def rule(facts: Evidence) -> Iterator[Claim]:
    count, part = facts.totals.count, next((each for each in facts.parts if each.stage == "decode"), None)
    if not (part and count("frames_delivered")):
        return
    if (each := count("frames_decoded") / count("frames_delivered")) < _TOO_MANY:
        return
    share = percent(facts.charted(part.share))
    evidence = f"{each:.1f} frames are decoded for each one delivered, and that is {share} of the loading."
    advice = (
        "Encode the videos again with a keyframe every 2 frames. "
        "`dltui bench DATASET --set encoding=original,av1-g2,h264-g2` shows what that gives, and costs."
    )
    yield Claim(
        "decode",
        evidence,
        advice,
        facts.gain_without(part.share),
        part.share,
        line_of(facts, part),
        is_waste=True,
        explains=("slow_call",),
    )


CAUSE = Cause("sparse_keyframes", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.CALLS, Figure.PARTS), chart=work_chart)
