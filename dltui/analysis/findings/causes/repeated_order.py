"""Every epoch of a training loader has the same order."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.cures import INSTEAD_OF_CYCLE
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.session.state import EpochOpening


def rule(facts: Evidence) -> Iterator[Claim]:
    traits, position = facts.trial.traits, facts.trial.position
    openings = facts.trial.openings
    if not (facts.trains and facts.is_main):
        return
    if traits.get("cycled") and position and position.ended:
        evidence = "itertools.cycle plays the first pass's batches again, with the same order and augmentation."
        yield Claim("itertools.cycle", evidence, INSTEAD_OF_CYCLE, line=facts.site("iterated"), explains=("stalled",))
    elif (
        traits.get("sequential")
        and facts.is_job
        and facts.totals.samples > facts.totals.calls
        and not any(each.shuffled for each in openings)
    ):
        evidence = (
            "The training loader is not shuffled, so every epoch has the same batches in the dataset's own order."
        )
        advice = "Set shuffle=True on the DataLoader or its DistributedSampler, unless that order is meant."
        # For one pass, the data may be shuffled already.
        harm = Harm.SPOILS_THE_DATA if position and position.epoch > 1 else Harm.MAY_BE_MEANT
        yield Claim("sampler", evidence, advice, line=facts.site("made"), harm=harm)
    elif len(openings) > 1 and _repeats(
        openings[-2], openings[-1], is_reseeded=bool(traits.get("has_set_epoch") and traits.get("iterable"))
    ):
        evidence = (
            f"Epochs {openings[-2].epoch} and {openings[-1].epoch} begin with the same samples in the same order."
        )
        advice = _how_to_reshuffle(facts)
        yield Claim("sampler", evidence, advice, line=facts.site("epochs", "iterated", "samples", "loads"))


def _how_to_reshuffle(facts: Evidence) -> str:
    traits = facts.trial.traits
    if not traits.get("has_set_epoch"):
        return "Shuffle with another seed in each epoch, such as seed + epoch."
    if not traits.get("iterable"):
        return "Call sampler.set_epoch(epoch) before each epoch."
    advice = "Call dataset.set_epoch(epoch) before each epoch."
    if facts.number("persistent"):
        advice += " Persistent workers keep their own copy of the dataset."
    return advice


def _repeats(earlier: EpochOpening, later: EpochOpening, is_reseeded: bool) -> bool:
    """A stream that is plainly in order is not meant to be shuffled, unless it can be told the epoch."""
    if None not in (earlier.contents, later.contents) and is_reseeded and earlier.contents == later.contents:
        return True
    return bool(earlier.shuffled) and earlier.order == later.order


CAUSE = Cause("repeated_order", Harm.SPOILS_THE_DATA, rule, needs=(Figure.PROBE,))
