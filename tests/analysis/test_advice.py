"""The number of workers that is advised, and whether a change has helped."""

import pytest

from dltui.analysis.advice import MOST_WORKERS, advised_workers, most_useful_workers
from dltui.analysis.intervals import Estimate
from dltui.analysis.judging import has_helped


@pytest.mark.parametrize(
    ("workers", "lost", "most", "advised"),
    [
        (4, 0.5, 64, 9),
        (0, 0.75, 64, 4),
        (4, 0.9, 8, 8),
        (4, 0.9, 2, 5),
        (4, 1.0, 10_000, MOST_WORKERS),
    ],
)
def test_enough_workers_to_keep_up_are_advised(workers, lost, most, advised):
    assert advised_workers(workers, lost, most) == advised


def test_workers_that_compute_fill_the_cores_and_those_that_wait_grow_by_steps():
    assert most_useful_workers(2, computing=1, cores=64, most_growth=4) == 64
    assert most_useful_workers(2, computing=0.01, cores=64, most_growth=4) == 8


@pytest.mark.parametrize(
    ("gain", "error", "helped"),
    [(1.02, 0.001, False), (1.04, 0.01, True), (1.1, 0.1, False), (1.25, 0.5, True), (1.1, None, True)],
)
def test_a_small_gain_must_be_clear_of_the_noise(gain, error, helped):
    assert has_helped(Estimate(gain, error, degrees=7)) == helped
