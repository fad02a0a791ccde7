"""Growth, order and padding say no more than was seen."""

import pytest
from measurements import measured

from dltui.analysis.findings import findings_of
from dltui.model.order import OrderSums
from dltui.session.series import Trend
from dltui.session.state import EpochOpening, EpochPosition


def growing(rate, seconds=10, level="memory", **settings):
    entry = measured(**settings)
    entry.node.system = {"available": 20e9, "shm_size": 20e9, "shm_used": 0}
    entry.trial.trends = {level: Trend([(t * seconds / 20, t * seconds / 20 * rate) for t in range(21)])}
    return entry


def causes(entry):
    return [each.cause for each in findings_of(entry)]


def found(entry, cause):
    return next((each for each in findings_of(entry) if each.cause == cause), None)


@pytest.mark.parametrize(
    ("rate", "seconds", "leads"), [(5e6, 10, False), (5e6, 600, True), (2e8, 10, False), (1e9, 10, True)]
)
def test_a_measured_wait_outranks_growth_that_is_brief_and_slow(rate, seconds, leads):
    entry = growing(rate, seconds)
    assert (causes(entry)[0] == "memory_growth") == leads
    assert ("watched for only 10 s" in found(entry, "memory_growth").evidence) != leads


@pytest.mark.parametrize(("batch", "seconds", "leaks"), [(1e6, 10, False), (1e6, 60, True), (1e3, 10, True)])
def test_a_new_heap_may_grow_by_as_much_as_its_batches_for_a_while(batch, seconds, leaks):
    entry = growing(5e6, seconds, workers=1, contents_batches=1, contents_bytes=batch)
    assert ("memory_growth" in causes(entry)) == leaks


@pytest.mark.parametrize(("limit", "leads"), [(1024, True), (1 << 20, False)])
def test_open_files_lead_only_near_their_limit(limit, leads):
    entry = growing(20, level="files")
    entry.trial.processes = [{"name": "worker 0", "files": 200, "files_limit": limit}] * 5
    assert "fd_growth" in causes(entry) and (causes(entry)[0] == "fd_growth") == leads


@pytest.mark.parametrize(("samples", "epoch", "leaks"), [(20_000, 1, False), (20_000, 2, True), (10**7, 1, True)])
def test_a_cache_that_is_filling_and_will_fit_is_no_leak(samples, epoch, leaks):
    entry = growing(2e7, workers=1)
    trial = entry.trial
    trial.knobs["persistent"] = True
    trial.position, trial.openings = EpochPosition(epoch, 100, False), [EpochOpening(epoch, 1, shuffled=True)]
    trial.order_points = [(0, 7), (1, samples - 1)]
    assert ("memory_growth" in causes(entry)) == leaks


@pytest.mark.parametrize(
    ("contents", "is_sorted", "is_named"),
    [((1, 1), False, True), ((1, 2), False, False), ((1,), False, False), ((1,), True, True), ((1, 2), True, True)],
)
def test_no_shuffle_is_a_fault_only_if_the_batches_repeat_or_the_labels_are_sorted(contents, is_sorted, is_named):
    entry = measured()
    trial = entry.trial
    trial.traits = {"sequential": True, "has_sorted_labels": is_sorted}
    trial.position = EpochPosition(len(contents), 50, False, 100)
    trial.openings = [EpochOpening(epoch, 1, False, each) for epoch, each in enumerate(contents, 1)]
    assert ("repeated_order" in causes(entry)) == (causes(entry)[0] == "repeated_order") == is_named


def test_noisy_labels_in_order_are_no_poor_shuffle():
    entry = measured(order_ups=100, order_downs=100, order_steps=300)
    entry.trial.current.labels = OrderSums.of(0, list(range(300)))
    assert found(entry, "poor_shuffle")
    entry.trial.traits = {"sequential": True}
    assert not found(entry, "poor_shuffle")


@pytest.mark.parametrize(("is_default", "line"), [(True, "a.py:1"), (False, "a.py:2")])
def test_padding_gains_at_most_its_part_of_the_step(is_default, line):
    entry = measured(wait=0.5, contents_batches=9, tokens_slots=100, tokens_real=10, tokens_needed=20)
    entry.trial.traits = {"default_collate": is_default}
    entry.trial.sites = {"loads": "a.py:1", "collates": "a.py:2"}
    padding = found(entry, "padding")
    assert (padding.line, padding.gain_basis, padding.gain) == (line, "ceiling", pytest.approx(1 / 0.6 - 1))
