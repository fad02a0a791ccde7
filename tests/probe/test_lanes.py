"""The timeline's lanes, from a real job to the session's state."""

import sys

import pytest
from jobs import watched
from support import newest_session, write
from warm import warm_processes  # noqa: F401

from dltui.engine.recording.lanes import LaneBuilder
from dltui.session.lanes import KEPT_CELLS, Lane
from dltui.ui.drawing.lanes import Window, mean_busy

UNEVEN = """
    import time, torch

    class Shards(torch.utils.data.IterableDataset):
        def __iter__(self):
            worker = torch.utils.data.get_worker_info().id
            for index in range([150, 150, 1][worker]):
                time.sleep(1 if (worker, index) == (1, 80) else 0.02)
                yield index

    for batch in torch.utils.data.DataLoader(Shards(), num_workers=3, collate_fn=list, persistent_workers=True):
        pass
"""
MS = 10**6


@pytest.mark.slow
@pytest.mark.alone
def test_a_slow_batch_an_idle_worker_and_blocked_ones_all_show():
    watched(sys.executable, write("uneven.py", UNEVEN))
    [lanes] = newest_session().nodes[0].lanes.values()
    columns = {name: Window(KEPT_CELLS, 1).columns(lane, lane.end) for name, lane in lanes.items()}
    assert mean_busy(columns["consumer"]) > 0.7 and mean_busy(columns["worker 1"]) > 0.5
    assert mean_busy(columns["worker 2"]) < 0.1
    seen = [each for each in columns["worker 0"] if each]
    assert sum(each.blocked for each in seen) > 0.5 * sum(each.busy for each in seen)
    slow = lanes["worker 1"].slow
    assert any(0.95 < end - start < 2 for start, end in zip(slow[::2], slow[1::2], strict=True))


@pytest.mark.parametrize(("delay_ms", "cells"), [(0, "84840000"), (100, "80800000"), (None, "80800000")])
def test_waiting_for_a_core_is_not_called_blocked(delay_ms, cells):
    builder = LaneBuilder(lambda ns: ns / 1e9)
    readings = [(0, 0, 0), (200 * MS, 200 * MS, 100 * MS), (450 * MS, 200 * MS, 100 * MS)]
    builder.take({"name": "worker 0", "readings": readings, "delay_ns": delay_ms and delay_ms * MS, "slow": []})
    assert builder.event()["lanes"] == {"worker 0": (0, cells, [])}


def test_a_lane_keeps_its_last_minute_and_marks_gaps():
    lane = Lane().with_cells(10, "8040", [(1.0, 1.1)]).with_cells(13, "11", [])
    assert lane.between(9, 15) == "--8040--11--" and lane.slow == (1.0, 1.1)
    late = lane.with_cells(10**9, "22", [])
    assert (late.end, len(late.cells), late.slow) == (10**9 + 1, 2 * KEPT_CELLS, ())
    with pytest.raises(ValueError, match="cells"):
        lane.with_cells(14, "9x", [])
