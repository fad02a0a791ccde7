import pytest

from dltui.probe.measure.label_runs import LabelRuns


@pytest.mark.parametrize(
    ("labels", "are_sorted"),
    [
        ([0] * 64 + [1] * 64, True),
        ([0] * 128, False),
        (list(range(128)), False),
        ([0] * 60 + [1] + [0] * 67, False),
    ],
)
def test_labels_are_sorted_only_in_long_runs_that_go_one_way(labels, are_sorted):
    runs = LabelRuns()
    for first in range(0, len(labels), 16):
        runs.add(labels[first : first + 16])
    assert runs.are_sorted == are_sorted
