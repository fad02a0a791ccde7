"""Naming moments, and drawing them under the charts."""

import os
import time

import pytest

from dltui.model.errors import UsageError
from dltui.ui.drawing import axis, charts
from dltui.ui.moments import DAY_S, Moments

pytestmark = pytest.mark.usefixtures("in_utc")
STARTED = 1_800_000_000  # Friday, 15 January 2027, at 08:00:00
TEN_STEPS_A_SECOND = [(t, t + 1, 10 * t, 10 * t + 10) for t in range(600)]
MOMENTS = Moments(STARTED, TEN_STEPS_A_SECOND)


def text(line):
    return "".join(span.text for span in line)


@pytest.mark.parametrize(
    ("typed", "t"),
    [
        ("90", 90),
        (" 90.5 s", 90.5),
        ("1:30", 90),
        ("0:01:30", 90),
        ("8:05", 485),
        ("@8:05", 300),
        ("08:05:07", 307),
        ("Step 1,205", 120.5),
        ("step 0", 0),
    ],
)
def test_a_moment_is_typed_as_the_screen_shows_it(typed, t):
    assert MOMENTS.parse(typed, end=600) == t


def test_the_clock_means_its_last_day():
    assert MOMENTS.parse("@9:00", end=3 * DAY_S) == 2 * DAY_S + 3600
    assert MOMENTS.parse("2d 1:00", end=3 * DAY_S) == 2 * DAY_S + 3600


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("601", "10:01 is past the session's end, which is at 10:00"),
        ("@7:00", "ran from 08:00:00 to 08:10:00"),
        ("step 6001", "the last step is 6,000"),
        *((typed, "not a time") for typed in ("", "nan", "-5", "1:75", "9" * 5000)),
    ],
    ids=lambda each: each[:12],
)
def test_a_moment_that_the_session_lacks_is_refused(typed, said):
    with pytest.raises(UsageError, match=said):
        MOMENTS.parse(typed, end=600)


def test_the_clock_and_the_step_stand_under_the_column_of_their_moment():
    timeline = charts.Timeline(100, 60, moments=MOMENTS)
    points = [(t, t + 1, 0, 0) if t != 60 else (t, t + 1, 5, 5) for t in range(100)]
    spike = text(charts.time_chart(points, timeline, (68, 3), ["cpu", "cpu soft"])[0]).index("█")
    edge = text(axis.edge(timeline, 72))
    assert len(edge) == 72 and edge[spike + 2 :].startswith("┴08:01:00")
    assert text(axis.step_row(timeline, 68))[spike:].startswith("│600")
    assert text(axis.edge(timeline, 72, counts_steps=True))[spike + 2 :].startswith("┴600")


@pytest.mark.parametrize(("seconds", "label"), [(3000, "┴08:30─"), (2 * DAY_S, "┴Sat 12:00─"), (7 * DAY_S, "┴Jan 1")])
def test_a_longer_span_has_a_coarser_clock(seconds, label):
    assert label in text(axis.edge(charts.Timeline(seconds, seconds, moments=MOMENTS), 80))


@pytest.mark.parametrize("started", [0, -5, 1e300])
def test_without_a_start_the_axis_counts_from_it(started):
    assert "┴1:00─" in text(axis.edge(charts.Timeline(100, 60, moments=Moments(started)), 72))


def test_the_clock_is_the_local_one():
    os.environ["TZ"] = "IST-5:30"  # The fixture puts it back.
    time.tzset()
    assert "┴14:00─" in text(axis.edge(charts.Timeline(20_000, 20_000, moments=MOMENTS), 100))


@pytest.mark.parametrize("width", range(20, 60))
def test_the_axis_fills_its_edge_exactly(width):
    timeline = charts.Timeline(597, 120, incidents=[(500, 9999)], moments=MOMENTS)
    assert {len(text(axis.edge(timeline, width, steps))) for steps in (False, True)} == {width}


def test_an_incident_is_marked_without_colours_too():
    timeline = charts.Timeline(60, 60, incidents=[(20, 29.5), (70, 80)])
    rows = charts.time_chart([(t, t + 1, 1, 1) for t in range(60)], timeline, (68, 3), ["cpu", "cpu soft"])
    assert text(rows[0]).index("▼") == 8 + 20 and text(rows[0]).count("▼") == 1
    assert [len(span.text) for span in rows[-1] if span.role == "bad"] == [10]
    assert "━" in text(axis.edge(timeline, 72))


def test_the_scale_is_that_of_the_present_dataset():
    points = [(t, t + 1, rate, rate) for t, rate in enumerate([90_000] * 10 + [75] * 10)]
    timeline = charts.Timeline(20, 20, dataset_since=10)
    top = text(charts.time_chart(points, timeline, (27, 4), ["cpu", "cpu soft"])[0])
    assert top.split() == ["80", "↑" * 10 + "▆" * 10]
