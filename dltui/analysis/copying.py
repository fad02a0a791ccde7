"""The copy of each batch to the GPU."""

from __future__ import annotations

from dataclasses import dataclass

from dltui.analysis.attribution import count_of, hottest_line, sightings
from dltui.analysis.measures import fraction
from dltui.model.stack_samples import COPY_TO_GPU, STEP_AREAS
from dltui.session.state import Trial
from dltui.session.totals import Totals

COPYING = "copying to the GPU"

_LEAST_STACKS = 40
_SLOWEST_BYTES_PER_S = 1e9  # No link to a training GPU is slower, so a longer stay at the line is a wait.


@dataclass(frozen=True)
class Copying:
    ms: float
    """For each batch, as are the bytes."""
    bytes: float
    pinned_share: float | None
    basis: str
    """`measured` by events, or a `ceiling` from stacks. A line that copies first waits for the kernels before it."""
    line: str | None

    def ns_in(self, calls: int) -> float:
        return self.ms * 1e6 * calls


def copying_of(trial: Trial, totals: Totals) -> Copying | None:
    """None unless the job was seen to copy."""
    count = totals.count
    in_step = sightings(trial, totals, *STEP_AREAS)
    at_copies = [each for each in in_step if COPY_TO_GPU in each.sample.calls]
    line = hottest_line(at_copies)
    if copied := count("copy.bytes"):
        steps = count("copy.steps")
        ms = fraction(count("copy.wall"), steps) / 1e6
        return Copying(ms, fraction(copied, steps), count("copy.pinned") / copied, "measured", line)
    if not (at_copies and count_of(in_step) >= _LEAST_STACKS and totals.step_ns and totals.bytes_per_sample):
        return None
    size = totals.bytes_per_sample * totals.samples / totals.calls
    own_ns = max(0.0, totals.step_ns - count("step.away") / totals.calls)
    at_the_line_ns = own_ns * count_of(at_copies) / count_of(in_step)
    ms = min(at_the_line_ns / 1e6, size / _SLOWEST_BYTES_PER_S * 1000)
    pinned = count("weighed.pinned") / count("weighed.beside_cuda") if count("weighed.beside_cuda") else None
    return Copying(ms, size, pinned, "ceiling", line)
