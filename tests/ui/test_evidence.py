"""What the screen offers as evidence: the call tree, the timeline, the charts, and how sure a figure is."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from driving import asynchronous, replaying
from support import TESTS

from dltui.analysis.comparison import Side, compare
from dltui.analysis.findings import Finding
from dltui.analysis.findings.causes import all_causes
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.intervals import Estimate
from dltui.analysis.job import Job
from dltui.report.summary import trial_summary
from dltui.session.reading import Session
from dltui.ui.evidence import chart_of
from dltui.ui.snapshot_builder import Choices, SnapshotBuilder
from dltui.ui.tabs import panels

RECORDINGS = TESTS / "data/recordings"


def trial_rows(name):
    session = Session.load(RECORDINGS / name)
    return session, SnapshotBuilder().build(session, Choices()).trials


def line_with(user, text):
    return next(line for line in user.sees().splitlines() if text in line)


@asynchronous
async def test_the_call_tree_starts_at_the_costliest_line_and_opens_into_its_library():
    async with replaying(RECORDINGS / "tuned", (140, 40)) as user:
        await user.look_at(2)
        assert "train.py:24 __getitem__  row = self.labels[self.labels.name == name]" in line_with(user, "│ ▌")
        assert "pandas.core" not in user.sees()
        await user.press("right", "right")
        assert "pandas.core" in line_with(user, "│ ▌")
        await user.press("left", "left")
        assert "train.py:24" in line_with(user, "│ ▌") and "pandas.core" not in user.sees()


@asynchronous
async def test_s_saves_the_tree_for_speedscope():
    async with replaying(RECORDINGS / "tuned") as user:
        await user.look_at(2)
        await user.press("s")
        await user.expect("Exported")
    document = json.loads(Path("dltui-tuned/stacks.speedscope.json").read_text())
    frames = document["shared"]["frames"]
    [line] = [at for at, frame in enumerate(frames) if (frame.get("file"), frame.get("line")) == ("train.py", 24)]
    profile = next(
        each for each in document["profiles"] if each["name"].startswith("trial 3") and "loading" in each["name"]
    )
    at_line = sum(weight for stack, weight in zip(profile["samples"], profile["weights"], strict=True) if line in stack)
    assert 0.6 < at_line / profile["endValue"] < 0.9


@asynchronous
async def test_a_worker_without_data_has_an_empty_lane_and_a_rare_stall_still_leads():
    async with replaying(RECORDINGS / "stream") as user:
        await user.look_at(3)
        assert line_with(user, "worker 3").split()[3:5] == ["·" * 55, "ended"]
        assert user.app.snapshot.focus.findings[0].cause == "short_prefetch"


@pytest.mark.parametrize("name", ["tuned", "stream", "ranks", "images"])
def test_any_cause_can_be_charted_for_any_trial(name):
    """A finding stays on screen for a moment after its evidence has gone."""
    job = Job(Session.load(RECORDINGS / name).entries())
    causes = [each.name for each in all_causes()]
    for entry in job.entries:
        charts = [chart_of(Evidence(entry, job), Finding(cause, "", "", "")) for cause in causes]
        assert not entry.trial.is_probed or sum(chart is not None for chart in charts) > 15


@pytest.mark.parametrize("name", ["tuned", "images"])
def test_a_gain_has_the_verdict_that_compare_gives(name):
    session, rows = trial_rows(name)
    entries, row = session.entries(), rows[-1]
    sides = (Side(str(at), [trial_summary(entries[at - 1], ())], {}) for at in (row.baseline, row.number))
    assert compare(*sides)["verdict"] == row.gain.verdict == "faster"
    assert panels.gain(row).role == "good bold"


@pytest.mark.parametrize(
    ("interval", "seconds", "shown"), [((95, 105), 5, "±5%"), ((29, 171), 5, "settling"), ((29, 171), 90, "rough")]
)
def test_a_wide_margin_is_a_word(interval, seconds, shown):
    row = trial_rows("images")[1][0]
    row = replace(row, status="measuring", figures=replace(row.figures, seconds=seconds))
    assert panels.certainty(replace(row, estimate=Estimate.from_interval(100, interval, 0))).text == shown
