"""Verdicts on jobs whose GPU is known: a wait for CUDA is no work, and workers cannot use the card."""

import pytest
from measurements import S, measured

from dltui.analysis.accounting import time_shares
from dltui.analysis.copying import Copying, copying_of
from dltui.analysis.findings import findings_of
from dltui.analysis.job import Job
from dltui.model.stack_samples import COPY_TO_GPU, STEP, STEP_OR_GPU, StackSample
from dltui.report.whole_run import account_notes, account_words, run_verdict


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


def copying(batch_bytes, **counts):
    """A job with steps of 99 ms, which stands at its copy for a third of them."""
    entry = stepping(None, (STEP_OR_GPU, 200))
    totals = entry.trial.current
    totals.stacks[StackSample(STEP_OR_GPU, "train.py:9 in main", (COPY_TO_GPU,), "").key] = 100
    totals.counts |= {"weighed.samples": 32, "weighed.bytes": batch_bytes, "weighed.beside_cuda": batch_bytes}
    totals.counts |= {name.replace("_", "."): amount for name, amount in counts.items()}
    return entry


@pytest.mark.parametrize(("batch_bytes", "ms"), [(2e8, 33), (1e4, 0.01)])
def test_a_stay_at_the_copy_counts_only_as_far_as_the_batch_could_explain_it(batch_bytes, ms):
    trial = copying(batch_bytes).trial
    assert copying_of(trial, trial.totals()) == Copying(pytest.approx(ms), batch_bytes, 0, "ceiling", "train.py:9")


def test_a_job_that_was_not_seen_to_copy_has_no_figure():
    trial = stepping(0.5, (STEP_OR_GPU, 200)).trial
    assert copying_of(trial, trial.totals()) is None


def test_the_account_calls_a_copy_from_stacks_a_ceiling():
    verdict = run_verdict([copying(2e8)])
    assert "copying to the GPU, at most 33%" in account_words(verdict.account)
    assert "at most 33 ms on copying a batch of 191 MiB, from memory that is not pinned" in account_notes(verdict)


def test_events_replace_what_the_stacks_say_of_a_copy():
    verdict = run_verdict([copying(2e8, copy_steps=4, copy_wall=4e7, copy_bytes=4 << 20, copy_pinned=4 << 20)])
    assert "copying to the GPU 10%" in account_words(verdict.account)
    assert account_notes(verdict) == "The GPU takes 10 ms to receive a batch of 1.0 MiB, from pinned memory."
