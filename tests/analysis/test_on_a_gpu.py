"""Verdicts on jobs whose GPU is known: a wait for CUDA is no work, and workers cannot use the card."""

import pytest
from measurements import S, measured

from dltui.analysis.accounting import time_shares
from dltui.analysis.findings import findings_of
from dltui.analysis.job import Job
from dltui.model.stack_samples import STEP, STEP_OR_GPU, StackSample


def stepping(busy, *lines):
    """A fed job whose step is all on the CPU. Each line has an area and a number of samples."""
    entry = measured(wait=0.01, step_wall=S, step_own_cpu=S)
    totals = entry.trial.current
    if busy is not None:
        totals.usage.gpu_seconds, totals.usage.gpu_busy_s = 10, 10 * busy
    for number, (area, count) in enumerate(lines, 1):
        totals.stacks[StackSample(area, f"train.py:{number} in step{number}", (), "").key] = count
    return entry


@pytest.mark.parametrize(
    ("busy", "lines", "blamed"),
    [
        (0.55, [(STEP_OR_GPU, 55), (STEP, 45)], "train.py:2"),
        (0.2, [(STEP_OR_GPU, 80), (STEP_OR_GPU, 20)], "train.py:1"),
        (0.55, [(STEP_OR_GPU, 55), (STEP_OR_GPU, 45)], None),
        (0.98, [(STEP_OR_GPU, 10), (STEP, 90)], None),
        (None, [(STEP_OR_GPU, 100)], None),
    ],
)
def test_only_work_that_leaves_the_gpu_idle_is_blamed(busy, lines, blamed):
    (finding,) = findings_of(stepping(busy, *lines))
    assert (finding.cause, finding.line) == ("consumer_work" if blamed else "healthy", blamed)
    if blamed:
        assert finding.gain <= 1 / busy - 1


def test_a_step_is_split_by_what_the_gpu_does():
    entry = stepping(0.55, (STEP_OR_GPU, 100))
    shares = time_shares(Job([entry]), entry)
    assert (shares["step, GPU busy"], shares["step, GPU idle"]) == pytest.approx((0.55, 0.44), abs=0.001)
    assert "step on the CPU" not in shares


def test_workers_are_not_offered_where_batches_are_made_on_the_gpu():
    entry = measured(workers=1, contents_on_gpu=1)
    entry.trial.knobs["workers"], entry.trial.traits = 0, {"changeable": ["workers"]}
    finding = findings_of(entry)[0]
    assert "not safe by itself. Its batches are on the GPU" in finding.advice and not finding.settings
