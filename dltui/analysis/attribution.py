"""Where the loading's time goes: timed stages, with the catch-all `fetch` split up by stack samples."""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dltui.analysis import activities
from dltui.analysis.activities import Activity, activity_of
from dltui.analysis.blame import at_calling_lines, line_to_blame
from dltui.analysis.measures import Measures, fraction
from dltui.analysis.stages import stages_of
from dltui.model.stack_samples import COLLATE, FETCH, LOADING, STEP_AREAS, TRANSFORM, StackSample
from dltui.session.state import Trial
from dltui.session.totals import StageTotals, Totals

AFTER_LOADING = ("handoff", "receive", "pin", "to_device")
_LEAST_SAMPLES = 8
_TORCH_COLLATES = "torch.utils.data._utils.collate"
_LAZY = (activities.JPEG, activities.IMAGE)  # PIL decodes in whichever transform first needs the pixels


class Sighting(NamedTuple):
    """Stack samples that are alike."""

    sample: StackSample
    weight: float
    activity: Activity | None
    name: str


@dataclass(frozen=True)
class Part:
    name: str
    stage: str
    """The timed stage that it is, or is a part of."""
    share: float
    of_computing: float
    of_blocked: float
    """Its shares of the loading's time on a core, and of that spent blocked."""
    line: str | None = None
    activity: Activity | None = None


def _name(sample: StackSample, activity: Activity | None) -> str:
    if activity:
        return activity.name
    if sample.calls and not sample.calls[0].startswith("torch.utils.data"):
        package, *path = sample.calls[0].split(".")
        named = [word for word in path if not word.startswith(("_", "<")) and word != "forward"]
        if package == "builtins":
            return f"{path[-1]}()"
        return " ".join([package.lstrip("_"), *named[-1:]])
    if re.fullmatch(r"__\w+__|<.*>", sample.function):
        return sample.line
    return sample.function or FETCH


@functools.lru_cache(4096)
def _sample_of(key: str) -> StackSample | None:
    return StackSample.of_key(key)


@functools.lru_cache(4096)
def _recognised(sample: StackSample) -> tuple[Activity | None, str]:
    activity = activity_of(sample.calls)
    if not sample.is_users and re.match(activities.LEROBOT_PLACES, sample.place):
        activity = activities.LEROBOT
    return activity, _name(sample, activity)


def sightings(trial: Trial, totals: Totals, *areas: str) -> list[Sighting]:
    samples = ((_sample_of(key), count) for key, count in totals.stacks.items() if key.startswith(areas))
    counted = at_calling_lines((each, count) for each, count in samples if each)
    return [Sighting(each, count, *_recognised(each)) for each, count in counted]


def count_of(seen: Iterable[Sighting]) -> float:
    return sum(each.weight for each in seen)


def hottest_line(seen: Iterable[Sighting]) -> str | None:
    return line_to_blame((each.sample, each.weight) for each in seen)


def by_name(seen: Iterable[Sighting]) -> dict[str, list[Sighting]]:
    """The most often seen first."""
    groups = defaultdict(list)
    for each in seen:
        groups[each.name].append(each)
    return dict(sorted(groups.items(), key=lambda group: -count_of(group[1])))


def step_stages(facts: Measures) -> set[str]:
    """The user's spans that lie in the training loop. One with the same name in the loading goes by its stacks."""
    totals, trials = facts.totals, facts.entry.node.trials
    loops = (each.loop for each in trials if each.loop and each.rank == facts.trial.rank)
    balance = Counter({name for loop in loops for name in loop.spans})
    for key, count in totals.stacks.items():
        sample = _sample_of(key)
        if sample and sample.area == LOADING:
            balance[sample.stage] -= round(count)
        elif sample and sample.area in STEP_AREAS:
            balance[sample.stage] += round(count)
    return {name for name, more in balance.items() if name and more > 0}


def _loading_stages(facts: Measures) -> dict[str, StageTotals]:
    elsewhere = {*AFTER_LOADING, *step_stages(facts)}
    stages = {each.name: each.totals for each in stages_of(facts.trial, facts.totals) if each.name not in elsewhere}
    if FETCH in stages or facts.trial.flow or not facts.wall:
        return stages
    wall, cpu = sum(each.wall_ns for each in stages.values()), sum(each.cpu_ns for each in stages.values())
    rest = StageTotals(facts.totals.calls, 0, facts.wall - wall, max(0.0, min(facts.own_cpu - cpu, facts.wall - wall)))
    if rest.wall_ns > 0.05 * facts.wall:
        return {FETCH: rest, **stages}
    return stages


def _even_part(stage: str, share: float) -> Part:
    """A stage that is taken to have the same share of the computing and of the blocked time."""
    return Part(stage, stage, share, of_computing=share, of_blocked=share)


def _whole_stages(facts: Measures, stages: Mapping[str, StageTotals]) -> list[Part]:
    stretch = 1 + facts.delay / max(facts.own_cpu, 1)  # a stage waits for a core in proportion to its computing
    blocked = {name: max(0.0, each.wall_ns - each.cpu_ns * stretch) for name, each in stages.items()}
    wall, cpu = sum(each.wall_ns for each in stages.values()), sum(each.cpu_ns for each in stages.values())
    if facts.helpers_share > 0.3:  # a stage that waits for its own threads is computing
        return [_even_part(name, each.wall_ns / max(wall, 1)) for name, each in stages.items()]
    return [
        Part(
            name,
            name,
            each.wall_ns / max(wall, 1),
            each.cpu_ns / max(cpu, 1),
            blocked[name] / max(sum(blocked.values()), 1),
        )
        for name, each in stages.items()
    ]


def _split(whole: Part, seen: Sequence[Sighting], blocked_share: float) -> list[Part]:
    """A stack does not say whether its thread was blocked. That time goes first to the calls that are known to wait."""
    groups = by_name(seen)
    shares = {name: count_of(group) / count_of(seen) for name, group in groups.items()}
    waits = {name for name, group in groups.items() if group[0].activity and group[0].activity.nature == "waiting"}
    waiting = sum(shares[name] for name in waits)
    of_waits = min(1.0, fraction(blocked_share, waiting))
    of_others = max(0.0, blocked_share - waiting) / max(1 - waiting, 1e-9)
    parts = []
    for name, share in shares.items():
        blocked = share * (of_waits if name in waits else of_others)
        of_computing = whole.of_computing * (share - blocked) / max(1 - blocked_share, 1e-9)
        of_blocked = whole.of_blocked * share
        if blocked_share:
            of_blocked = whole.of_blocked * blocked / blocked_share
        parts.append(
            Part(
                name,
                whole.stage,
                whole.share * share,
                of_computing,
                of_blocked,
                hottest_line(groups[name]),
                groups[name][0].activity,
            )
        )
    return parts


def _scaled(part: Part, factor: float) -> Part:
    return replace(
        part, share=part.share * factor, of_computing=part.of_computing * factor, of_blocked=part.of_blocked * factor
    )


def _with_samples(whole: Part, seen: Sequence[Sighting]) -> Part:
    leading = next(iter(by_name(seen).values()), [])
    activity = None
    if count_of(leading) > count_of(seen) / 2:
        activity = leading[0].activity
    return replace(whole, line=hottest_line(seen), activity=activity)


def _without_decoding(whole: Part, seen: Sequence[Sighting], decoded: float) -> list[Part]:
    """A transform, and the part `decoded` of it in which PIL decodes."""
    decoding = [each for each in seen if each.activity in _LAZY]
    parts = _split(_scaled(whole, decoded), decoding, 0) if decoding else []
    return [*parts, _with_samples(_scaled(whole, 1 - decoded), [each for each in seen if each.activity not in _LAZY])]


def _words_of_the_call(seen: Sighting) -> list[str]:
    return seen.sample.calls[0].split(".") if seen.sample.calls else []


def _of_transforms(transforms: Sequence[Part], seen: Sequence[Sighting]) -> list[Part]:
    """A library's transform is named in its samples. The user's own are not, so they share what is left."""
    by_stage = defaultdict[str, list[Sighting]](list)
    names = {each.name for each in transforms}
    for each in seen:
        by_stage[next((word for word in _words_of_the_call(each) if word in names), "")].append(each)
    unnamed = [each for each in transforms if each.name not in by_stage]
    longest = max(unnamed, key=lambda each: each.share, default=None)
    parts = []
    for part in transforms:
        own, weight = by_stage[part.name], 1.0
        if part is longest:
            own, weight = by_stage[""], fraction(sum(each.share for each in unnamed), part.share)
        decoded = fraction(count_of(each for each in own if each.activity in _LAZY), count_of(own))
        parts += _without_decoding(part, own, min(1.0, decoded * weight))
    return parts


def _stages_by_samples(seen: Mapping[str, Sequence[Sighting]]) -> list[Part]:
    """The stages' shares by stack samples alone, for where no probe times them."""
    counts = {
        FETCH: count_of([*seen.get(FETCH, ()), *seen.get(TRANSFORM, ())]),
        COLLATE: count_of(seen.get(COLLATE, ())),
    }
    whole = sum(counts.values())
    if whole < _LEAST_SAMPLES:
        return []
    return [_even_part(name, count / whole) for name, count in counts.items()]


def _blocked_share(facts: Measures, whole: Part) -> float:
    return min(1.0, whole.of_blocked * facts.blocked / max(whole.share * facts.working, 1))


def _is_own_work(seen: Sequence[Sighting]) -> bool:
    """Whether a collate function mostly does something else than have torch collate. It may do all of the loading."""
    own = [each for each in seen if not any(call.startswith(_TORCH_COLLATES) for call in each.sample.calls)]
    return count_of(own) >= max(_LEAST_SAMPLES, count_of(seen) / 2)


def loading_parts(facts: Measures) -> list[Part]:
    """In pipeline order. Their shares add up to 1."""
    stages, seen = _loading_stages(facts), defaultdict[str, list[Sighting]](list)
    for each in sightings(facts.trial, facts.totals, LOADING):
        seen[each.sample.stage].append(each)
    is_spied = facts.entry.node.attached is not None and FETCH not in facts.totals.stages
    wholes = []
    if is_spied:
        wholes = _stages_by_samples(seen)
    if not wholes and facts.trial.is_probed:
        wholes = _whole_stages(facts, stages)
    transforms = []
    if TRANSFORM in seen:
        # A sample's stage is read just after its stack, so a few have that of the transform which came next.
        named = {word for each in seen[TRANSFORM] for word in _words_of_the_call(each)}
        transforms = [each for each in wholes if each.name not in (FETCH, COLLATE, *(seen.keys() - named))]
    if not transforms:
        seen[FETCH] += seen.pop(TRANSFORM, [])
    parts: list[Part] = []
    for whole in wholes:
        if whole.name == FETCH and count_of(seen[FETCH]) >= _LEAST_SAMPLES:
            parts += _split(whole, seen[FETCH], _blocked_share(facts, whole))
        elif whole.name == COLLATE and _is_own_work(seen[COLLATE]):
            parts += _split(whole, seen[COLLATE], _blocked_share(facts, whole))
        elif whole not in transforms:
            parts.append(_with_samples(whole, seen[whole.name]))
        elif whole is transforms[0]:
            parts += _of_transforms(transforms, seen[TRANSFORM])
    alike = defaultdict(list)
    for part in parts:
        if part.share > 0:
            alike[part.name].append(part)
    return list(map(merged, alike.values()))


def merged(parts: Sequence[Part]) -> Part:
    """Several parts as one, under the name and line of the largest."""
    largest = max(parts, key=lambda part: part.share)
    return replace(
        largest,
        share=sum(part.share for part in parts),
        of_computing=sum(part.of_computing for part in parts),
        of_blocked=sum(part.of_blocked for part in parts),
    )


def _loading_and_later_ns(facts: Measures) -> tuple[float, dict[str, float]]:
    own = _loading_stages(facts)
    later = {name: stage.wall_ns for name, stage in facts.totals.stages.items() if name not in own}
    later["receive"] = facts.receiving_ns
    loading = sum(each.wall_ns for each in own.values())
    if not loading and not facts.trial.is_probed:  # Nothing is timed, so the parts are all of the work.
        loading = 1
    return loading, later


def share_before_hand_off(facts: Measures) -> float:
    loading, later = _loading_and_later_ns(facts)
    return fraction(loading, loading + sum(later.values()))


def work_shares(facts: Measures) -> list[tuple[str, float, str | None]]:
    """The parts of the loading and the stages that follow it, each with its share of all that work and its line."""
    loading, later = _loading_and_later_ns(facts)
    whole = max(loading + sum(later.values()), 1)
    of_parts = [(part.name, part.share * loading / whole, part.line) for part in loading_parts(facts)]
    return of_parts + [(name, ns / whole, None) for name, ns in later.items() if ns]
