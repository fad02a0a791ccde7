"""A part of the loading gives a result that it has given before."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dltui.analysis.findings.cause import Cause, Harm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.steps import Observation, chart_of, rule_of
from dltui.analysis.measures import fraction
from dltui.analysis.traced import Step, repeated_steps, table_walks, traced_loading
from dltui.model.units import plural, size

_OF_FREE_MEMORY = 0.5
_WORTH_A_CACHE = 0.6  # A cache of every sample is more work than a setting, and gives nothing in the first epoch.
_FEW_OBJECTS = 64
_MOSTLY_UNUSED = 5


def _subject(step: Step) -> str:
    """The step's name, as it stands in a sentence."""
    if step.seen.is_line:
        return step.seen.name
    return f"`{step.seen.name}`"


def _named(step: Step) -> Step:
    """The user's line within it that does the repeated work, if there is one."""
    return step.core(lambda each: each.seen.is_line and each.seen.repeats == step.seen.repeats)


def _same_for_all(loading: list[Step]) -> Iterator[Observation]:
    if not (steps := repeated_steps(loading, ("always",))):
        return
    step = _named(max(steps, key=lambda each: each.share))
    seen, each = step.seen, step.for_each
    evidence = f"{_subject(step)} gives the same result for every {each}, and is {{share}} of the loading."
    advice = "Do it once, in __init__, and keep the result."
    if seen.is_object:
        evidence = f"{_subject(step)} builds the same object again for every {each}, in {{share}} of the loading."
        advice = "Build it once in each worker, on first use, and keep it."
    if seen.reopens:
        evidence += " It opens the same file each time."
        advice = "Open it once in each worker, and keep it open." if seen.is_object else "Read it once, in __init__."
    if not seen.is_object:
        evidence += f" Keeping the result takes about {size(seen.result_bytes)}."
    yield Observation(seen.name, steps, evidence, advice, line=step.line)


def _walks(loading: list[Step]) -> Iterator[Observation]:
    for step in table_walks(loading):
        name, length = step.seen.table or ("", 0)
        evidence = (
            f"Every {step.for_each} goes through `{name}` again, which has {length:,} entries. "
            "That is {share} of the loading."
        )
        advice = "Build an index once, in __init__, such as a dict, and look each sample up."
        yield Observation(name, step.loop, evidence, advice, line=max(step.loop, key=lambda each: each.share).seen.name)


def _bytes_to_keep(steps: list[Step]) -> float | None:
    """A step that works on an earlier one's result takes its place. None if the number of results is unknown."""
    results: list[float] = []
    for step in steps:
        if step.seen.takes_bulk and results:
            results.pop()
        results.append(step.seen.result_bytes)
    counts = [step.seen.distinct for step in steps if step.seen.repeats != "always"]
    if not all(counts):
        return None
    return sum(results) * max(filter(None, counts))


def _how_to_keep(last: Step, needed: float | None, fits: bool) -> str:
    if any(name.startswith("monai.transforms") for name in last.seen.classes):
        if needed and not fits:
            return f"Use MONAI's PersistentDataset, to keep on a disk what {last.seen.name} gives."
        advice = f"Use MONAI's CacheDataset, to keep what {last.seen.name} gives."
        return advice if fits else f"{advice} If that would not fit in memory, use PersistentDataset."
    if fits:
        return "Compute it once, beforehand or in __init__, and keep the results in memory."
    if needed is None:
        return (
            "Compute it once and keep the results: in memory if they fit, or on a disk. "
            "If samples in a row share one, keeping the last is enough."
        )
    return "Compute it once beforehand, and keep the results on a disk."


def _of_few_draws(step: Step) -> Observation:
    count = step.seen.distinct or 0
    evidence = (
        f"{_subject(step)} computes one of about {plural(count, 'result')} again and again, in {{share}} of the "
        f"loading. Keeping them takes about {size(count * step.seen.result_bytes)}."
    )
    advice = "Compute each once, and keep it by its arguments, as functools.lru_cache does."
    return Observation(step.seen.name, [step], evidence, advice)


def _with_what_is_unused(seen: Observation) -> Observation:
    """A result of which little is delivered need not be kept, if only that part is made."""
    step = max(seen.steps, key=lambda each: each.share)
    times = fraction(step.seen.result_bytes / step.unit.samples, step.unit.delivered)
    if times < _MOSTLY_UNUSED or step.seen.is_object or not any(each.seen.decoded for each in step.walk()):
        return seen
    evidence = f"{seen.evidence} A sample delivers {size(step.unit.delivered)} of the {size(step.seen.result_bytes)}."
    return replace(seen, evidence=evidence, advice=f"{seen.advice} Or read and decode only the part that is used.")


def _same_on_each_visit(facts: Evidence, loading: list[Step]) -> Iterator[Observation]:
    steps = repeated_steps(loading)
    varied = [step for step in steps if step.seen.repeats != "always"]
    if not varied:
        return
    costliest, last = _named(max(varied, key=lambda step: step.share)), _named(varied[-1])
    if costliest.seen.is_object:
        if (count := costliest.seen.distinct or 0) <= _FEW_OBJECTS:
            evidence = f"{_subject(costliest)} builds one of about {count} objects again, in {{share}} of the loading."
            advice = "Build each once in each worker, on first use, and keep them in a dict."
            yield Observation(costliest.seen.name, varied, evidence, advice, line=costliest.line)
        return
    if costliest.seen.by_chance and costliest.seen.repeats == "few" and not costliest.seen.read:
        yield _of_few_draws(costliest)
        return
    if len(varied) > 1:
        evidence = f"{{share}} of the loading, up to and with {_subject(last)}, gives the same result on each visit."
    else:
        evidence = f"{_subject(last)} gives the same result on each visit, and is {{share}} of the loading."
    # Samples that come in order show only the results of the part that has been read so far.
    is_in_order = facts.trial.traits.get("sequential") or facts.trial.traits.get("iterable")
    is_uncounted = bool(is_in_order) and costliest.seen.repeats == "few"
    needed = None if is_uncounted else _bytes_to_keep(steps)
    free = min(facts.available_memory, facts.machine.memory)
    fits = needed is not None and needed * len(facts.ranks.entries) < _OF_FREE_MEMORY * free
    if needed is None:
        evidence += f" Each result takes {size(last.seen.result_bytes)}."
    else:
        evidence += f" Keeping it all takes about {size(needed)}"
        evidence += "." if fits else ", which is too much for the memory."
    is_waste = (fits or is_uncounted) and sum(step.share for step in steps) >= _WORTH_A_CACHE
    yield Observation(last.seen.name, steps, evidence, _how_to_keep(last, needed, fits), is_waste, costliest.line)


def observe(facts: Evidence) -> Iterator[Observation]:
    loading = traced_loading(facts)
    yield from map(_with_what_is_unused, _same_for_all(loading))
    yield from _walks(loading)
    yield from map(_with_what_is_unused, _same_on_each_visit(facts, loading))


CAUSE = Cause(
    "repeated_work", Harm.WAIT_FOR_ONE_STAGE, rule_of(observe), (Figure.WAIT, Figure.CALLS), chart_of(observe)
)
