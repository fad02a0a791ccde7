"""The traced steps of a trial's loading as a tree, each with its share of the loading and the user's line."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from dltui.analysis.activities import activity_of
from dltui.analysis.attribution import Part, count_of, sightings
from dltui.analysis.measures import Measures, fraction
from dltui.model.stack_samples import COLLATE, LOADING
from dltui.session.traced import LoadingStep, TracedUnit

REPEATED = ("always", "few", "each visit")
MANY_TURNS = 100
_LEAST_STACKS = 40
_MOST_OF_IT = 0.6


@dataclass(eq=False)
class Step:
    seen: LoadingStep
    unit: TracedUnit
    is_collating: bool
    parent: Step | None
    share: float
    inner: list[Step] = field(default_factory=list)

    @property
    def for_each(self) -> str:
        """What it is done for."""
        return "batch" if self.is_collating else "sample"

    def walk(self) -> Iterator[Step]:
        yield self
        for each in self.inner:
            yield from each.walk()

    def outward(self) -> Iterator[Step]:
        yield self
        if self.parent:
            yield from self.parent.outward()

    def outermost(self, test: Callable[[Step], bool]) -> list[Step]:
        """The steps that pass the test, and lie in none that does."""
        if test(self):
            return [self]
        return [step for each in self.inner for step in each.outermost(test)]

    def core(self, test: Callable[[Step], bool] = lambda _: True) -> Step:
        """The innermost step that passes the test and holds most of this one's time."""
        held = [each for each in self.walk() if each.share >= _MOST_OF_IT * self.share and test(each)]
        return held[-1] if held else self

    @property
    def line(self) -> str | None:
        """The user's line that holds most of its time."""
        step = self
        while any(each.seen.is_line for inner in step.inner for each in inner.walk()):
            largest = max(step.inner, key=lambda each: each.share)
            if step.seen.is_line and largest.share < step.share / 2:
                break
            step = largest
        return next((each.seen.name for each in step.outward() if each.seen.is_line), None)

    @property
    def loop(self) -> list[Step]:
        """Itself, and if it is a line of a loop, the loop's other lines."""
        if not (self.parent and self.seen.is_line and self.seen.visits >= MANY_TURNS):
            return [self]
        return [each for each in self.parent.inner if each.seen.visits >= self.seen.visits / 4]


def _line_shares(facts: Measures) -> dict[str, float]:
    """Of the user's lines, with all that they call. It is empty while there are few stack samples."""
    seen = sightings(facts.trial, facts.totals, LOADING)
    whole, shares = count_of(seen), dict[str, float]()
    for each in seen if whole >= _LEAST_STACKS else ():
        for line in {each.sample.line, *(place.rpartition(" in ")[0] for place in each.sample.callers)}:
            shares[line] = shares.get(line, 0) + each.weight / whole
    return shares


def _part_of_its_line(step: Step, whole: Step) -> float:
    """A line may be reached in several ways."""
    places = whole.outermost(lambda each: each.seen.name == step.seen.name)
    return fraction(step.seen.share, sum(each.seen.share for each in places))


def _tree(unit: TracedUnit, share: float, is_collating: bool, line_shares: dict[str, float]) -> Step:
    """Tracing slows Python code more than compiled code, so a line's share is taken from the untraced stacks."""
    steps = [Step(unit.steps[0], unit, is_collating, None, share)]
    for seen in unit.steps[1:]:
        parent = steps[min(max(seen.parent or 0, 0), len(steps) - 1)]
        steps.append(Step(seen, unit, is_collating, parent, 0))
        parent.inner.append(steps[-1])
    for step in steps:
        for inner in step.inner:
            inner.share = step.share * fraction(inner.seen.share, step.seen.share)
            if inner.seen.is_line and inner.seen.name in line_shares:
                inner.share = line_shares[inner.seen.name] * _part_of_its_line(inner, steps[0])
        # A sampled line and a traced one may disagree, but the parts never exceed the whole.
        excess = fraction(sum(inner.share for inner in step.inner), step.share)
        for inner in step.inner if excess > 1 or not step.share else ():
            inner.share = fraction(inner.share, excess)
    return steps[0]


def traced_loading(facts: Measures) -> list[Step]:
    """The loading of samples and their collating, as far as each was traced."""
    units = {name: unit for name, unit in facts.trial.traced.items() if unit.steps}
    if not units:
        return []
    collating, line_shares = min(1.0, fraction(facts.stage(COLLATE).wall_ns, facts.wall)), _line_shares(facts)
    return [
        _tree(unit, collating if name == COLLATE else 1 - collating, name == COLLATE, line_shares)
        for name, unit in units.items()
    ]


def with_traced_activity(part: Part, facts: Measures) -> Part:
    """Stacks give a library's own line without its class, which a trace has."""
    if part.activity:
        return part
    steps = (step for unit in facts.trial.traced.values() for step in unit.steps if not step.is_line)
    alike = (step for step in steps if step.name.rpartition(".")[2] == part.name)
    calls = tuple(f"{module}.{step.name}" for step in alike for module in step.classes)
    return replace(part, activity=activity_of(calls)) if _is_in(part.line, calls) else part


def _is_in(line: str | None, calls: tuple[str, ...]) -> bool:
    """Whether the line is of the same module, and not of the user's function with that name."""
    module = (line or "").rpartition(".py:")[0].replace("/", ".")
    return "." in module and any(call.startswith(f"{module}.") for call in calls)


def repeated_steps(loading: list[Step], kinds: tuple[str, ...] = REPEATED) -> list[Step]:
    """In the order in which they run."""

    def is_repeated(step: Step) -> bool:
        if step.seen.is_object and step.seen.processes:  # A program that has run cannot be kept for the next sample.
            return False
        return step.seen.repeats in kinds and not any(each.seen.drew for each in step.walk())

    return [step for whole in loading for step in whole.outermost(is_repeated)]


def table_walks(loading: list[Step]) -> list[Step]:
    return [step for whole in loading for step in whole.outermost(lambda step: step.seen.table is not None)]


def repeatable_share(facts: Measures) -> float | None:
    """None until a result has recurred, or samples have been visited again."""
    loading = traced_loading(facts)
    found = repeated_steps(loading)
    for walk in table_walks(loading):
        found += [each for each in walk.loop if each not in found]
    if not found and not any(whole.unit.second_visits > 1 for whole in loading):
        return None
    apart = [step for step in found if not (step.parent and any(each in found for each in step.parent.outward()))]
    return min(1.0, sum(step.share for step in apart))


def read_per_delivered(facts: Measures) -> float | None:
    """The bytes that were read, or those that they were decoded to if that is more, for each byte of the batches."""
    count = facts.totals.count
    delivered = fraction(count("contents.bytes"), count("contents.batches"))
    if not (delivered and count("fetch.read_batches")):
        return None
    decoded = max((step.seen.decoded for whole in traced_loading(facts) for step in whole.walk()), default=0)
    decoded *= fraction(facts.totals.samples, facts.totals.calls)
    return max(count("fetch.read") / count("fetch.read_batches"), decoded) / delivered
