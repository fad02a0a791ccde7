"""Every epoch of a training loader has the same order."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.attribution import count_of
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.cures import INSTEAD_OF_CYCLE
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.stack_samples import BACKWARD, FORWARD
from dltui.session.state import EpochOpening

_OFTEN = 30


def rule(facts: Evidence) -> Iterator[Claim]:
    traits, position = facts.trial.traits, facts.trial.position
    openings = facts.trial.openings
    if not (facts.trains and _feeds_the_main_loop(facts)) or _only_evaluates(facts):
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
        if not (position and position.length == 1):  # The order within a single batch changes nothing.
            yield from _of_no_shuffle(facts)
    elif len(alike := _last_alike(facts)) > 1:
        epochs = f"All {len(alike)} epochs that were compared"
        if len(alike) == 2 or len(alike) < len(openings):
            epochs = f"Epochs {alike[0].epoch} {'and' if len(alike) == 2 else 'to'} {alike[-1].epoch}"
        evidence = f"{epochs} begin with the same samples in the same order."
        advice = _how_to_reshuffle(facts)
        yield Claim("sampler", evidence, advice, line=facts.site("epochs", "iterated", "samples", "loads"))


def _last_alike(facts: Evidence) -> list[EpochOpening]:
    """The last epoch's opening, after those just before it that it repeats."""
    traits, openings = facts.trial.traits, facts.trial.openings
    is_reseeded = bool(traits.get("has_set_epoch") and traits.get("iterable"))
    first = len(openings) - 1
    while first > 0 and _repeats(openings[first - 1], openings[first], is_reseeded):
        first -= 1
    return openings[first:]


def _feeds_the_main_loop(facts: Evidence) -> bool:
    return facts.is_main or facts.job.main_loader(facts.entry) is facts.job.outer_loader(facts.entry)


def _only_evaluates(facts: Evidence) -> bool:
    """Whatever the loader is called, a model that has often been seen to run has never been seen to learn."""
    forward = count_of(each for each in facts.in_step if each.sample.area == FORWARD)
    return forward >= _OFTEN and not any(each.sample.area == BACKWARD for each in facts.in_step)


def _of_no_shuffle(facts: Evidence) -> Iterator[Claim]:
    """That alone is no fault: for one pass the data may be shuffled already, and a dataset may draw its own samples."""
    openings = facts.trial.openings
    if facts.trial.traits.get("has_sorted_labels"):
        seen = "its labels come class by class"
    elif len(openings) > 1 and len({each.contents for each in openings} - {None}) <= 1:
        seen = "every epoch asks for the samples in the dataset's own order"
    else:
        return
    advice = "Set shuffle=True on the DataLoader or its DistributedSampler, unless that order is meant."
    yield Claim("sampler", f"The training loader is not shuffled: {seen}.", advice, line=facts.site("made"))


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


CAUSE = Cause("repeated_order", Harm.SPOILS_THE_DATA, rule, needs=(Figure.PROBE,), confirm=Confirm.NEXT_RUN)
