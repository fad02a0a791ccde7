"""What moved between two phases of one loader, and at which line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from dltui.analysis.blame import line_to_blame
from dltui.analysis.measures import fraction
from dltui.model.stack_samples import BACKWARD, STEP_AREAS, STEP_OR_GPU, StackSample
from dltui.model.units import percent, plural
from dltui.session.course import Phase, Sketch

SYNCING = "syncing"
"""The cause of slow steps at a line that may only wait for another rank. A user is told `slow_step`."""

_NOTABLE_CORES = 0.5
_LEAST_FACTOR = 1.1
_MOSTLY_READS = 0.75
_EXPLAINS = 0.6  # Loading that slows a job has slowed at least as much itself, give or take the error of both.


class Move(NamedTuple):
    cause: str
    what: str
    line: str | None


class Place(NamedTuple):
    line: str | None
    words: str
    """Such as " in decode()". It is empty if no function is known."""
    may_wait_for_ranks: bool = False

    @property
    def cause_of_steps(self) -> str:
        return SYNCING if self.may_wait_for_ranks else "slow_step"


class _Loading(NamedTuple):
    """The time for one batch."""

    computing: float
    delayed: float
    blocked: float


def slower_in_words(factor: float) -> str:
    if factor >= 9.5:
        return f"{factor:,.0f} times slower"
    if factor >= 2:
        return f"{factor:.1f} times slower".replace(".0 ", " ")
    return f"{percent(factor - 1)} slower"


def _shares(stacks: Mapping[str, float], *, in_step: bool) -> dict[StackSample, float]:
    samples = {sample: count for key, count in stacks.items() if (sample := StackSample.of_key(key))}
    own = {sample: count for sample, count in samples.items() if (sample.area in STEP_AREAS) == in_step}
    return {sample: count / sum(own.values()) for sample, count in own.items() if count}


def grown_place(before: Mapping[str, float], after: Mapping[str, float], factor: float, *, in_step: bool) -> Place:
    """The line whose time grew most between two sets of stacks, when all of the time grew by that factor."""
    old, new = _shares(before, in_step=in_step), _shares(after, in_step=in_step)
    growth = [(sample, share * factor - old.get(sample, 0)) for sample, share in new.items()]
    line = line_to_blame(growth)
    at_line = [(grown, sample) for sample, grown in growth if sample.line == line]
    if not at_line:
        return Place(line, "")
    _, sample = max(at_line)
    words = "" if sample.function.startswith("<") else f" in {sample.function}()"
    is_collective = any(call.startswith("torch.distributed.") for call in sample.calls)
    return Place(line, words, is_collective or sample.area in (BACKWARD, STEP_OR_GPU))


def _loading(sketch: Sketch) -> _Loading | None:
    prefix = "fetch" if sketch.counts.get("fetch.batches") else "call"
    batches, wall, cpu, own_cpu, delay = (
        sketch.counts.get(f"{prefix}.{name}", 0) for name in ("batches", "wall", "cpu", "own_cpu", "delay")
    )
    if not (batches and wall):
        return None
    computing = min(max(own_cpu, cpu), max(wall - delay, 0))
    return _Loading(computing / batches, delay / batches, max(0.0, wall - delay - computing) / batches)


def _for_a_core(before: Sketch, after: Sketch) -> str:
    taken = round((after.other_cores or 0) - (before.other_cores or 0), 1)
    if taken >= _NOTABLE_CORES:
        return f", waiting for a core, as other processes took {plural(taken, 'more core')}"
    return ", waiting for a core"


def _loading_factor(before: Sketch, after: Sketch) -> float:
    """How many times as long a batch takes to make. It is 0 if that is not known."""
    old, new = _loading(before), _loading(after)
    by_means = fraction(sum(new), sum(old)) if old and new else 0
    # A few batches of a neighbouring phase move a mean, and not a median.
    return max(by_means, fraction(after.median_batch_ns or 0, before.median_batch_ns or 0))


def _of_the_waits(before: Phase, after: Phase) -> Move:
    old, new = _loading(before.sketch), _loading(after.sketch)
    factor = _loading_factor(before.sketch, after.sketch)
    slowing = fraction(after.pace.seconds / after.pace.calls, before.pace.seconds / before.pace.calls)
    growth = max(factor, slowing, _LEAST_FACTOR)
    line, place, _ = grown_place(before.sketch.stacks, after.sketch.stacks, growth, in_step=False)
    if not (old and new) or factor - 1 < _EXPLAINS * (slowing - 1):
        was, became = (percent(each.pace.wait_s / each.pace.seconds) for each in (before, after))
        what = f"the wait for data rose from {was} to {became} of the time"
        if place:
            what += f", for loading{place}"
        return Move("slow_loading", what, line)
    computing, delayed, blocked = (now - then for then, now in zip(old, new, strict=True))
    slower = slower_in_words(factor)
    if delayed > max(computing, blocked):
        return Move("cpu_saturated", f"loading became {slower}{_for_a_core(before.sketch, after.sketch)}", None)
    if computing > blocked:
        return Move("slow_call", f"loading became {slower}, computing{place}", line)
    if old.blocked >= _MOSTLY_READS * (old.blocked + old.computing):
        return Move("io_wait", f"reads became {slower}{place}", line)
    return Move("io_wait", f"loading became {slower}, waiting for reads{place}", line)


def _share_waiting_for_a_core(sketch: Sketch) -> float:
    """The share of the steps' time in which their thread was ready to run, and had no core."""
    return fraction(sketch.counts.get("step.delay", 0), sketch.counts.get("step.wall", 0))


def _of_the_steps(before: Phase, after: Phase) -> Move:
    old_s, new_s = ((each.pace.busy_s - each.pace.wait_s) / each.pace.calls for each in (before, after))
    factor = new_s / max(old_s, 1e-6)
    slower = f"steps became {slower_in_words(factor)}"
    added_delay_s = _share_waiting_for_a_core(after.sketch) * new_s - _share_waiting_for_a_core(before.sketch) * old_s
    if added_delay_s > (new_s - old_s) / 2:
        return Move("cpu_saturated", slower + _for_a_core(before.sketch, after.sketch), None)
    place = grown_place(before.sketch.stacks, after.sketch.stacks, factor, in_step=True)
    return Move(place.cause_of_steps, slower + place.words, place.line)


def _from_outside(before: Phase, after: Phase) -> Move:
    """Stacks come several seconds late, so they can show a rise of the wait, and cannot rule one out."""
    factor = after.pace.cost_s / before.pace.cost_s
    slower = f"batches came {slower_in_words(factor)}"
    if None in (before.sketch.wait_share, after.sketch.wait_share) or not after.pace.waits_more_than(before.pace):
        return Move("slowdown", slower, None)
    line, place, _ = grown_place(before.sketch.stacks, after.sketch.stacks, factor, in_step=False)
    return Move("slow_loading", f"{slower}, and the job waited for loading{place}", line)


def move_between(before: Phase, after: Phase, *, is_probed: bool) -> Move:
    if not is_probed:
        return _from_outside(before, after)
    if after.pace.waits_more_than(before.pace):
        return _of_the_waits(before, after)
    return _of_the_steps(before, after)
