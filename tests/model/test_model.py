import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dltui.kinds.images.spec import KIND
from dltui.model import units
from dltui.model.cgroup import Cgroup
from dltui.model.errors import UsageError
from dltui.model.histogram import Histogram
from dltui.model.knobs import Knob, show_value, split_values
from dltui.model.order import OrderSums
from dltui.model.text import printable

durations = st.lists(st.integers(1, 10**13), min_size=1, max_size=200)


@given(durations, st.floats(0, 1))
def test_percentiles_are_within_half_a_percent(values, share):
    assert Histogram.of(values).quantiles(share)[0] == pytest.approx(np.quantile(values, share), rel=0.0051)


@given(durations, durations)
def test_merged_histograms_equal_one_of_everything(first, second):
    merged = Histogram.unpack(Histogram.of(first).pack())
    merged.merge(Histogram.of(second))
    assert merged == Histogram.of(first + second)


@given(st.sampled_from(KIND.knobs), st.text() | st.integers() | st.floats())
def test_a_knob_refuses_a_value_or_round_trips_it(knob, given_value):
    with contextlib.suppress(UsageError):
        value = knob.parse(given_value)
        assert type(value) is type(knob.default)
        assert Knob.unpack(knob.pack()).parse(show_value(value)) == value


@given(st.sampled_from(KIND.knobs), st.lists(st.sampled_from([-1, 1]), max_size=40))
def test_arrow_keys_stay_within_bounds(knob, presses):
    value = knob.default
    for direction in presses:
        value = knob.stepped(value, direction)
    assert knob.parse(value) == value


def test_a_backslash_keeps_a_comma():
    assert split_values(r"a\,b,c") == ["a,b", "c"]


@given(st.permutations(range(30)))
def test_order_correlation_is_pearsons(indices):
    sums = OrderSums.of(0, indices[:7])
    sums.merge(OrderSums.of(7, indices[7:]))
    assert sums.correlation() == pytest.approx(np.corrcoef(range(30), indices)[0, 1], abs=1e-9)


def test_order_correlation_is_absent_where_undefined():
    assert OrderSums.of(0, [3, 3, 3]).correlation() is None


def test_text_from_outside_cannot_steer_the_terminal():
    assert printable("a\x1b[31mb\x1b]0;title\x07\x9b\udcff") == "ab??"


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (units.duration(999_700), "1.0 ms"),
        (units.duration(None), "-"),
        (units.size(1023 * 2**20), "1.0 GiB"),
        (units.number(999_999), "1M"),
        (units.percent(0.001), "<1%"),
        (units.change(0.999), "+0%"),
        (units.clock(3725), "1:02:05"),
    ],
)
def test_units(shown, expected):
    assert shown == expected


def cgroup_of(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return Cgroup(root)


def test_a_parent_group_binds_in_cgroup_v2(tmp_path):
    files = {
        "proc/self/cgroup": "0::/job/step\n",
        "proc/self/mountinfo": "1 0 0:1 / /cg rw - cgroup2 none rw\n",
        "cg/job/cpu.max": "150000 100000\n",
        "cg/job/cpu.stat": "throttled_usec 2000000\n",
        "cg/job/step/cpu.max": "max 100000\n",
        "cg/job/memory.max": "1000\n",
        "cg/job/memory.current": "700\n",
        "cg/job/memory.stat": "inactive_file 100\n",
        "cg/job/step/memory.max": "max\n",
    }
    group = cgroup_of(tmp_path, files)
    assert (group.quota, group.memory_limit, group.memory_available(), group.throttled_s()) == (1.5, 1000, 400, 2)


def test_a_container_on_cgroup_v1(tmp_path):
    files = {
        "proc/self/cgroup": "3:cpu,cpuacct:/box/1\n2:memory:/box/1\n0::/\n",
        "proc/self/mountinfo": "1 0 0:1 /box/1 /cg/cpu rw - cgroup none rw,cpu,cpuacct\n"
        "2 0 0:2 /box/1 /cg/memory rw - cgroup none rw,memory\n",
        "cg/cpu/cpu.cfs_quota_us": "400000\n",
        "cg/cpu/cpu.cfs_period_us": "100000\n",
        "cg/memory/memory.limit_in_bytes": "9223372036854771712\n",
    }
    group = cgroup_of(tmp_path, files)
    assert (group.quota, group.memory_limit) == (4, None)


def test_a_throttling_limit_counts_and_so_does_what_is_left_of_a_parents(tmp_path):
    files = {
        "proc/self/cgroup": "0::/job/step\n",
        "proc/self/mountinfo": "1 0 0:1 / /cg rw - cgroup2 none rw\n",
        "cg/job/memory.max": "1600\n",
        "cg/job/memory.current": "1500\n",
        "cg/job/step/memory.max": "max\n",
        "cg/job/step/memory.high": "800\n",
        "cg/job/step/memory.current": "100\n",
    }
    group = cgroup_of(tmp_path, files)
    assert (group.memory_limit, group.memory_available()) == (800, 100)
