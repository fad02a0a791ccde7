"""Many frames are decoded for each that is delivered, because keyframes are far apart."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm, faster
from dltui.analysis.findings.charts import (
    work_chart,
)
from dltui.analysis.findings.cures import line_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.units import percent

_TOO_MANY = 4
_WITH_CLOSE_KEYFRAMES = 1.5
_COST_OF_A_KEYFRAME = 4  # in frames between keyframes, which hold only differences


def rule(facts: Evidence) -> Iterator[Claim]:
    count, part = facts.totals.count, next((each for each in facts.parts if each.stage == "decode"), None)
    if not (part and count("frames_delivered")):
        return
    if (each := count("frames_decoded") / count("frames_delivered")) < _TOO_MANY:
        return
    evidence = (
        f"{each:.1f} frames are decoded for each one delivered, and that is {percent(part.share)} of the loading."
    )
    advice = (
        "Encode the videos again with a keyframe every 2 frames. "
        "`dltui bench DATASET --set encoding=original,av1-g2,h264-g2` shows what that gives, and costs."
    )
    most = each / _WITH_CLOSE_KEYFRAMES
    cure = faster(part, max(1.2, most / _COST_OF_A_KEYFRAME), most)
    yield Claim(
        "decode",
        evidence,
        advice,
        facts.gain_without(part.share),
        part.share,
        line_of(facts, part),
        cure,
        explains=("slow_call",),
    )


CAUSE = Cause("sparse_keyframes", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.CALLS, Figure.PARTS), chart=work_chart)
