"""What tracing saw a line of the user's do, for the findings that name that line as the costly one."""

from __future__ import annotations

from typing import NamedTuple

from dltui.analysis.measures import Measures
from dltui.analysis.traced import MANY_TURNS, Step, traced_loading
from dltui.model.units import number, size

_LEAST_BYTES = 48 << 10  # Less than this is made too fast to be the reason.
_LEAST_READ = 8 << 10
_FAR_MORE = 8  # A change of type alone can make an array almost this much larger.
_MANY_NUMBERS = 1000
_MOST_OF_IT = 0.6
_KEEP_IT = "Or, if a sample gets the same from it in every epoch, compute that once beforehand and keep it."
_DRAW_FROM_A_POOL = "Or compute a pool of results once beforehand and draw from that, which gives less variety."


class Work(NamedTuple):
    evidence: str
    advice: str


class OneByOne(NamedTuple):
    share: float
    line: str | None


def _each(step: Step) -> str:
    return f"At that line, each {step.for_each}"


def _scale(step: Step) -> float:
    """From the amounts for a sample to those for what `_each` names."""
    return step.unit.samples if step.is_collating else 1


def _turns(step: Step) -> float:
    """How often a line runs in one call of the dataset or the collate function, or a comprehension within it does."""
    comprehensions = [each for each in step.inner if each.seen.name.startswith("<")]
    within = (line for each in comprehensions for line in each.inner)
    return max([step.seen.visits * step.unit.samples, *map(_turns, within)])


def _makes_much(step: Step) -> Work | None:
    made = max(each.seen.result_bytes for each in step.walk() if each.share >= step.share / 2) / step.unit.samples
    kept = step.unit.delivered
    if not kept or made < _FAR_MORE * kept or made * step.unit.samples < _LEAST_BYTES:
        return None
    return Work(
        f"{_each(step)} makes {size(made * _scale(step))} to deliver {size(kept * _scale(step))}, "
        f"{number(made / kept)} times as much.",
        "If only a part of that is used, cut it out before this line.",
    )


def _decodes(step: Step) -> Work | None:
    read, decoded = step.seen.read * _scale(step), max(each.seen.decoded for each in step.walk()) * _scale(step)
    # One line may read a file and then do something else with it.
    others = sum(each.share for each in step.inner if not (each.seen.read or each.seen.decoded))
    if max(read, decoded) < _LEAST_READ or not decoded or others > step.share / 2:
        return None
    source = f"{size(read)} of files" if read else "its data"
    return Work(
        f"{_each(step)} decodes or parses {source} into {size(decoded)}.",
        "Convert the data once, to a plain form such as .npy, and read that. It may take more of the disk.",
    )


def _loops(step: Step) -> Work | None:
    if (turns := _turns(step)) < MANY_TURNS:
        return None
    turns *= _scale(step) / step.unit.samples
    if turns < 2:
        return Work("That line goes through the batch sample by sample, in Python.", "Do it for the batch at once.")
    return Work(
        f"{_each(step)} takes at least {number(turns)} turns of a Python loop.",
        "Do the loop's work as one operation on whole arrays.",
    )


def _calls(step: Step) -> Work | None:
    name, count = max((each.seen.busiest or ("", 0) for each in step.walk()), key=lambda busiest: busiest[1])
    if (count := count * _scale(step)) < MANY_TURNS:
        return None
    return Work(
        f"{_each(step)} calls `{name}` at least {number(count)} times.",
        "Do once beforehand what these calls share, or do them as one array operation.",
    )


def _handles_lists(step: Step) -> Work | None:
    if step.seen.numbers_in_lists < _MANY_NUMBERS or sum(each.share for each in step.inner) > step.share / 2:
        return None
    return Work(
        f"That line handles Python lists of about {number(step.seen.numbers_in_lists)} numbers.",
        "Keep the numbers in arrays from the start: a list is converted item by item.",
    )


def _is_by_chance(step: Step, loading: list[Step]) -> bool | None:
    """Whether random numbers may bear on its result. The samples that are collated may have been drawn."""
    steps = list(step.walk())
    if step.is_collating:
        steps += [each for whole in loading if not whole.is_collating for each in whole.walk()]
    if any(each.seen.by_chance for each in steps):
        return True
    return next((each.seen.by_chance for each in step.outward() if each.seen.by_chance is not None), None)


def _computes(step: Step) -> Work | None:
    """For a line that does nothing more particular."""
    if step.seen.read or step.seen.opens or step.seen.connections or step.seen.processes:
        return None
    return Work(
        f"That line computes anew for each {step.for_each}.", "Do it on less data, or for the batch on the GPU."
    )


def _with_chance(work: Work, by_chance: bool | None) -> Work:
    """Whether a result can be kept as it is depends on the random numbers that go into it."""
    if by_chance is None:
        return work
    if by_chance:
        return Work(f"{work.evidence} Random numbers are drawn in or before it.", f"{work.advice} {_DRAW_FROM_A_POOL}")
    return Work(f"{work.evidence} No random draw was seen in or before it.", f"{work.advice} {_KEEP_IT}")


def work_at(facts: Measures, line: str | None) -> Work | None:
    loading = traced_loading(facts)
    places = [step for whole in loading for step in whole.outermost(lambda each: each.seen.name == line)]
    if (step := max(places, key=lambda each: each.share, default=None)) is None:
        return None
    by_chance = _is_by_chance(step, loading)
    for look in (_decodes, _loops, _makes_much, _calls, _handles_lists):
        if work := look(step):
            return _with_chance(work, by_chance) if look in (_loops, _makes_much, _calls) else work
    is_computing = by_chance is not None and facts.blocked < facts.working / 2
    return _with_chance(work, by_chance) if is_computing and (work := _computes(step)) else None


def has_long_lists(facts: Measures) -> bool:
    """Whether a sample's values pass through Python lists of many numbers."""
    steps = (step for whole in traced_loading(facts) for step in whole.walk())
    return any(step.seen.numbers_in_lists >= _MANY_NUMBERS * step.unit.samples for step in steps)


def taken_one_by_one(facts: Measures) -> OneByOne | None:
    """The fetching of single samples, and the collate function's loops over them, if that is most of the loading."""
    steps = []
    for whole in traced_loading(facts):
        if whole.is_collating:
            least = min(MANY_TURNS, whole.unit.samples)
            steps += whole.outermost(lambda step: step.seen.is_line and _turns(step) >= least)  # noqa: B023
        elif whole.unit.samples == 1:
            steps.append(whole)
        else:
            return None
    share = sum(step.share for step in steps)
    if share < _MOST_OF_IT:
        return None
    return OneByOne(min(share, 1.0), max(steps, key=lambda step: step.share).line)
