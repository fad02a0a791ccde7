"""Most of what the model is given is padding."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    share_bars,
)
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.measures import fraction
from dltui.analysis.padding import LEAST_BATCHES, needless_padding


def rule(facts: Evidence) -> Iterator[Claim]:
    count = facts.totals.count
    slots = count("tokens.slots")
    if not slots or count("contents.batches") < LEAST_BATCHES or facts.presence < 0.25:
        return
    if count("tokens.beside_images"):  # The step's time does not follow their number.
        return
    if not (found := needless_padding(count("tokens.real"), count("tokens.needed"), slots)):
        return
    evidence = f"{found.evidence} The gain assumes that a step takes longer for each token."
    step_share = fraction(facts.step_ns, facts.totals.ns)
    gain = facts.job_gain(1 / max(1 - found.share * step_share, 0.01))
    yield Claim("padding", evidence, found.advice, gain, line=_line(facts))


def _line(facts: Evidence) -> str | None:
    """The default collate pads nothing, so with it the rows have their width when they leave the dataset."""
    if facts.trial.traits.get("default_collate"):
        return facts.site("loads", "made")
    return facts.site("collates", "made")


def chart(facts: Evidence, where: str) -> Chart | None:
    count = facts.totals.count
    slots = count("tokens.slots")
    if not (slots and count("tokens.needed")):
        return None
    real, needed = count("tokens.real") / slots, count("tokens.needed") / slots
    padding = {"padding to the longest row": needed - real, "padding beyond it": 1 - needed}
    return share_bars("What a batch holds", {"tokens": real, **padding}, padding)


CAUSE = Cause("padding", Harm.SLOWS_THE_STEP, rule, needs=(Figure.CALLS,), chart=chart, confirm=Confirm.SOUND_BATCHES)
