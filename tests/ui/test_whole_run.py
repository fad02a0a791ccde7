"""The account, the incidents and the final verdict on the screen, and moving through a session's time.

The recording `slowed` is of a job that saves a checkpoint every 100 steps, and whose reads were slow from 0:25 to 0:42.
"""

import contextlib
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from driving import User, asynchronous, replaying, viewing
from simulation import Simulation
from support import TESTS, screen

from dltui.model import units
from dltui.report.whole_run import run_verdict
from dltui.session.log import unframe
from dltui.session.reading import Session
from dltui.ui import all_ranks, session_reader, whole_run
from dltui.ui.app import Dashboard
from dltui.ui.drawing.lines import width_of
from dltui.ui.session_reader import SessionReader
from dltui.ui.snapshot_builder import Choices, SnapshotBuilder
from dltui.ui.tabs import panels
from dltui.ui.themes import choose_theme
from dltui.ui.whole_run import WholeRun

pytestmark = pytest.mark.usefixtures("in_utc")
SLOWED = TESTS / "data/recordings/slowed"


def last_snapshot(folder, **options):
    reader = SessionReader(folder, None, replays=True, **options)
    while True:
        snapshot, caught_up = reader.snapshot()
        if caught_up:
            return snapshot


class Growing:
    """The recording, as if its engine were still writing it."""

    def __init__(self, monkeypatch):
        self.folder = Path("growing")
        self.folder.mkdir()
        self._lines = (SLOWED / "events-000.log").read_bytes().splitlines(keepends=True)
        monkeypatch.setattr(session_reader.client, "is_recording", lambda folder: True)
        monkeypatch.setattr(session_reader, "_SILENT_S", 10**6)
        # Otherwise one slow reckoning of the run would put the next off until after the recording's end.
        monkeypatch.setattr(whole_run, "_TIMES_ITS_COST", 0)

    def write_until(self, t):
        with open(self.folder / "events-000.log", "ab") as log:
            while self._lines and unframe(self._lines[0])["t"] <= t:
                log.write(self._lines.pop(0))

    @contextlib.asynccontextmanager
    async def watched(self, at=None):
        app = Dashboard(SessionReader(self.folder, None, at=at), choose_theme("midnight"))
        try:
            async with app.run_test(size=(80, 24)) as pilot:
                yield User(pilot)
        finally:
            app.reader.close()


@pytest.mark.parametrize("name", ["slowed", "ranks", "tuned"])
def test_a_replay_ends_with_the_verdict_of_the_summary(name):
    folder = SLOWED.with_name(name)
    verdict, snapshot = run_verdict(Session.load(folder).entries()), last_snapshot(folder)
    assert snapshot.focus.answer == verdict.answer
    assert list(snapshot.focus.findings) == verdict.findings
    assert (snapshot.run.account, list(snapshot.incidents)) == (verdict.account, verdict.incidents)


@asynchronous
async def test_the_overview_leads_with_the_account_and_keeps_its_panels():
    async with viewing(SLOWED) as user:
        await user.expect("Waited for data", "whole run", "▲ 1 incident", "waited for in 16% of the run")
        bar, legend = user.sees().splitlines()[3:5]
        assert "Whole run 1:07" in bar and "lost" in bar
        assert "steps 60%" in legend and "save_checkpoint() 18% train.py:23" in legend
        await user.expect("samples/s", "p99", "CPU", "Mem", "Wait", "ready", "workers", "read_remote", "┴21:56", "step")

        overview, snapshot = user.app.tabs[0], user.app.snapshot
        many = replace(snapshot, run=replace(snapshot.run, incidents=snapshot.incidents * 50))
        outside = replace(
            snapshot, attached=7, focus=replace(snapshot.focus, row=replace(snapshot.focus.row, is_probed=False))
        )
        for each in (snapshot, many, outside, replace(snapshot, run=WholeRun())):
            for width, height in [(40, 10), (60, 14), (80, 18), (119, 40), (120, 32), (200, 55)]:
                lines = overview.draw(each, width, height)
                assert len(lines) == height and set(map(width_of, lines)) == {width}


@asynchronous
async def test_keys_go_to_an_incident_to_a_time_and_back():
    async with viewing(SLOWED) as user:
        await user.expect("whole run")
        [incident], clock = user.app.snapshot.incidents, user.app.snapshot.moments.clock
        at_its_end = f"{units.clock(incident.end_s)} of 1:07"
        its_span = f"{clock(incident.start_s)} to {clock(incident.end_s)}"
        await user.press("n")
        await user.expect(at_its_end, "Waiting for data", "hour.  last ", "Whole run 1:07")
        await user.press("g", *"9:00", "enter")
        await user.expect("past the session's end")
        await user.press(*["backspace"] * 4, *"0:20", "enter")
        await user.expect("0:20 of 1:07", "Not held back by data")
        await user.press("escape", "5")
        await user.expect("1:07 of 1:07", its_span, "times slower in read_remote()", "Over the whole run")
        await user.click(its_span)
        await user.expect(at_its_end, "Over the last ")


@asynchronous
async def test_incidents_are_gone_through_in_order_of_time():
    async with replaying(SLOWED) as user:
        await user.look_at(1)
        snapshot, [costliest] = user.app.snapshot, user.app.snapshot.incidents
        others = [replace(costliest, start_s=start, end_s=start + 5, lost_s=3) for start in (50, 10)]
        user.app.snapshot = replace(snapshot, run=replace(snapshot.run, incidents=(costliest, *others)))
        places = []
        for key in "nnnnNN":
            await user.press(key)
            places.append(int(user.app.reader.playhead.t))
        middle = int(costliest.end_s)
        assert places == [15, middle, 55, 15, 55, middle]


@asynchronous
async def test_a_running_job_is_looked_back_at_and_ends_with_the_whole_run(monkeypatch):
    session = Growing(monkeypatch)
    session.write_until(40)
    async with session.watched() as user:
        await user.expect("▲ incident now", "Waiting for data", "▲ now")
        await user.press("g", *"20", "enter")
        await user.expect("○ past", "Not held back by data", "esc now", "▲ incident now")
        await user.press("right")
        await user.expect("The screen shows the past")
        session.write_until(60)
        await user.expect("0:20 of 0:59", "▲ 1 incident")
        await user.press("escape")
        await user.until(lambda: user.app.snapshot.can_change and user.app.snapshot.t > 59)
        await user.expect("Not held back by data")
        session.write_until(99)
        await user.expect("Waited for data 17%", "whole run", "has ended with status 0", "train.py:10")


@asynchronous
async def test_a_running_job_is_opened_at_a_time(monkeypatch):
    session = Growing(monkeypatch)
    session.write_until(40)
    async with session.watched(at=20) as user:
        await user.expect("○ past", "0:20 of")


@pytest.mark.slow
def test_open_begins_at_a_time_and_refuses_one_past_the_end():
    folder = shutil.copytree(SLOWED, Path("slowed").resolve())
    with screen("open", folder, "--at", "0:00:40") as terminal:
        terminal.expect("0:40 of 1:07")
    with screen("open", folder, "--at", "600") as terminal:
        terminal.expect("10:00 is past the session's end")


@pytest.mark.parametrize(("ranks", "charted"), [(3, 3), (17, 1)])
def test_the_throughput_is_totalled_over_ranks(ranks, charted):
    Simulation(Path("ranks"), range(ranks)).run(3).close()
    snapshot = last_snapshot(Path("ranks"))
    assert snapshot.total.samples_per_s == pytest.approx(ranks * 3200)
    assert {point[-1] for point in snapshot.series["throughput"]} == {charted * 3200}
    title = "".join(span.text for span in panels.throughput(snapshot, 40, 6)[0])
    assert f"all {ranks} ranks" in title and ("chart" in title) == (charted == 1)


def test_the_total_is_the_same_when_it_is_followed_as_when_it_is_opened(monkeypatch):
    monkeypatch.setattr(all_ranks, "_SETTLED_S", 3)
    session, following = Session(SLOWED.with_name("ranks")), SnapshotBuilder()
    for t in (15, 22, 30):
        session.read(until=t)
        followed = following.build(session, Choices()).series["throughput"]
    assert len(followed) > 20 and followed == SnapshotBuilder().build(session, Choices()).series["throughput"]


def test_a_new_dataset_begins_a_new_scale_and_a_new_setting_does_not():
    session = Session.load(SLOWED.with_name("images"))
    assert SnapshotBuilder().build(session, Choices()).dataset_since == 0
    second = session.entries()[1].trial
    second.source = "sample:text"
    assert SnapshotBuilder().build(session, Choices()).dataset_since == second.began
