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
from dltui.analysis.measures import Measures
from dltui.analysis.stages import stages_of
from dltui.model.stack_samples import COLLATE, FETCH, LOADING, STEP_AREAS, TRANSFORM, StackSample
from dltui.session.state import Trial
from dltui.session.totals import StageTotals, Totals

AFTER_LOADING = ("handoff", "receive", "pin", "to_device")
_LEAST_SAMPLES = 8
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


def _name(sample: StackSample, activity: Activity | None, code: str) -> str:
    if activity and activity.name == "pandas":
        return " ".join(["pandas", *re.findall(r"\.(iloc|loc|query|apply|groupby|sample)\b", code)[:1]])
    if activity:
        return activity.name
    if sample.calls and not sample.calls[0].startswith("torch.utils.data"):
        path = sample.calls[0].split(".")
        named = [word for word in path[1:] if not word.startswith(("_", "<")) and word != "forward"]
        return " ".join([path[0], *named[-1:]])
    return sample.line if re.fullmatch(r"__\w+__|<.*>", sample.function) else sample.function or FETCH


@functools.lru_cache(4096)
def _sample_of(key: str) -> StackSample | None:
    return StackSample.of_key(key)


@functools.lru_cache(4096)
def _recognised(sample: StackSample, code: str) -> tuple[Activity | None, str]:
    if re.match(activities.LEROBOT_PLACES, sample.place):
        return activities.LEROBOT, activities.LEROBOT.name
    calls = sample.calls if sample.is_users else (*sample.calls, sample.function)
    activity = activity_of(calls, code) or (activity_of((), sample.function) if sample.is_users else None)
    return activity, _name(sample, activity, code)


def sightings(trial: Trial, totals: Totals, *areas: str) -> list[Sighting]:
    samples = ((_sample_of(key), count) for key, count in totals.stacks.items() if key.startswith(areas))
    return [Sighting(each, count, *_recognised(each, trial.code.get(each.line, ""))) for each, count in samples if each]


def count_of(seen: Iterable[Sighting]) -> float:
    return sum(each.weight for each in seen)


def hottest_line(seen: Iterable[Sighting]) -> str | None:
    lines: dict[str, float] = defaultdict(float)
    for each in seen:
        lines[each.sample.line] += each.weight * bool(each.sample.line)
    return max(lines, key=lines.__getitem__) or None if lines else None


def by_name(seen: Iterable[Sighting]) -> dict[str, list[Sighting]]:
    """The most often seen first."""
    groups = defaultdict(list)
    for each in seen:
        groups[each.name].append(each)
    return dict(sorted(groups.items(), key=lambda group: -count_of(group[1])))


def step_stages(totals: Totals) -> set[str]:
    """The user's spans that lie in the training step."""
    balance = Counter[str]()
    for key, count in totals.stacks.items():
        if (sample := _sample_of(key)) and sample.area in (LOADING, *STEP_AREAS):
            balance[sample.stage] += round(count) * (-1 if sample.area == LOADING else 1)
    return {name for name, more in balance.items() if name and more > 0}


def _loading_stages(facts: Measures) -> dict[str, StageTotals]:
    elsewhere = {*AFTER_LOADING, *step_stages(facts.totals)}
    stages = {each.name: each.totals for each in stages_of(facts.trial, facts.totals) if each.name not in elsewhere}
    if FETCH in stages or facts.trial.flow or not facts.wall:
        return stages
    wall, cpu = (sum(getattr(each, name) for each in stages.values()) for name in ("wall_ns", "cpu_ns"))
    rest = StageTotals(facts.totals.calls, 0, facts.wall - wall, max(0.0, min(facts.own_cpu - cpu, facts.wall - wall)))
    return {FETCH: rest, **stages} if rest.wall_ns > 0.05 * facts.wall else stages


def _whole_stages(facts: Measures, stages: Mapping[str, StageTotals]) -> list[Part]:
    stretch = 1 + facts.delay / max(facts.own_cpu, 1)  # a stage waits for a core in proportion to its computing
    blocked = {name: max(0.0, each.wall_ns - each.cpu_ns * stretch) for name, each in stages.items()}
    wall, cpu = sum(each.wall_ns for each in stages.values()), sum(each.cpu_ns for each in stages.values())
    if facts.helpers_share > 0.3:  # a stage that waits for its own threads is computing
        return [Part(name, name, *[each.wall_ns / max(wall, 1)] * 3) for name, each in stages.items()]  # type: ignore[arg-type]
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
    of_waits = min(1.0, blocked_share / waiting) if waiting else 0
    of_others = max(0.0, blocked_share - waiting) / max(1 - waiting, 1e-9)
    parts = []
    for name, share in shares.items():
        blocked = share * (of_waits if name in waits else of_others)
        of_computing = whole.of_computing * (share - blocked) / max(1 - blocked_share, 1e-9)
        of_blocked = whole.of_blocked * (blocked / blocked_share if blocked_share else share)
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
    by_samples = leading[0].activity if count_of(leading) > count_of(seen) / 2 else None
    return replace(whole, line=hottest_line(seen), activity=by_samples or activity_of((), whole.name))


def _of_transforms(transforms: Sequence[Part], seen: Sequence[Sighting]) -> list[Part]:
    decoding = [each for each in seen if each.activity in _LAZY]
    line, longest = (
        hottest_line(each for each in seen if each.activity not in _LAZY),
        max(transforms, key=lambda each: each.share),
    )
    decoded = sum(each.share for each in transforms) * count_of(decoding) / count_of(seen)
    taken = min(1.0, decoded / longest.share) if longest.share else 0
    parts = [
        replace(_scaled(each, 1 - taken * (each is longest)), line=line, activity=activity_of((), each.name))
        for each in transforms
    ]
    return (_split(_scaled(longest, taken), decoding, 0) if decoding else []) + parts


def _stages_by_samples(seen: Mapping[str, Sequence[Sighting]]) -> list[Part]:
    """Where no probe times them."""
    counts = {
        FETCH: count_of([*seen.get(FETCH, ()), *seen.get(TRANSFORM, ())]),
        COLLATE: count_of(seen.get(COLLATE, ())),
    }
    whole = sum(counts.values())
    shares = {name: count / whole for name, count in counts.items()} if whole >= _LEAST_SAMPLES else {}
    return [Part(name, name, share, share, share) for name, share in shares.items()]


def loading_parts(facts: Measures) -> list[Part]:
    """In pipeline order. Their shares add up to 1."""
    stages, seen = _loading_stages(facts), defaultdict[str, list[Sighting]](list)
    for each in sightings(facts.trial, facts.totals, LOADING):
        seen[each.sample.stage].append(each)
    is_spied = facts.entry.node.attached is not None and FETCH not in facts.totals.stages
    wholes = (_stages_by_samples(seen) if is_spied else []) or (
        _whole_stages(facts, stages) if facts.trial.is_probed else []
    )
    transforms = [each for each in wholes if each.name not in (FETCH, COLLATE, *seen)] if TRANSFORM in seen else []
    if not transforms:
        seen[FETCH] += seen.pop(TRANSFORM, [])
    parts: list[Part] = []
    for whole in wholes:
        if whole.name == FETCH and count_of(seen[FETCH]) >= _LEAST_SAMPLES:
            blocked = min(1.0, whole.of_blocked * facts.blocked / max(whole.share * facts.working, 1))
            parts += _split(whole, seen[FETCH], blocked)
        elif whole not in transforms:
            parts.append(_with_samples(whole, seen[whole.name]))
        elif whole is transforms[0]:
            parts += _of_transforms(transforms, seen[TRANSFORM])
    return [each for each in parts if each.share > 0]


def merged(parts: Sequence[Part]) -> Part:
    """Several parts as one, under the name and line of the largest."""
    largest = max(parts, key=lambda part: part.share)
    share, computing, blocked = (
        sum(getattr(part, name) for part in parts) for name in ("share", "of_computing", "of_blocked")
    )
    return replace(largest, share=share, of_computing=computing, of_blocked=blocked)


def work_shares(facts: Measures) -> list[tuple[str, float, str | None]]:
    """The parts of the loading and the stages that follow it, each with its share of all that work and its line."""
    parts, own = loading_parts(facts), _loading_stages(facts)
    later = {name: stage.wall_ns for name, stage in facts.totals.stages.items() if name not in own}
    later["receive"] = facts.receiving_ns
    loading = sum(each.wall_ns for each in own.values()) or (0 if facts.trial.is_probed else 1)
    whole = max(loading + sum(later.values()), 1)
    of_parts = [(part.name, part.share * loading / whole, part.line) for part in parts]
    return of_parts + [(name, ns / whole, None) for name, ns in later.items() if ns]
