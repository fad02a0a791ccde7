"""What the screen says of records that are missing, and of storage that does not answer."""

import shutil
import threading
from pathlib import Path

from driving import User, asynchronous, replaying

from dltui.engine.attach import survey
from dltui.ui import job_chooser
from dltui.ui.themes import choose_theme

RECORDINGS = Path(__file__).parents[1] / "data" / "recordings"


@asynchronous
async def test_a_gap_is_counted_on_every_tab_and_named_in_the_log():
    folder = shutil.copytree(min(RECORDINGS.iterdir()), Path("session"))
    log = bytearray((folder / "events-000.log").read_bytes())
    log[log.index(b"\n", len(log) // 2) + 20] ^= 1
    (folder / "events-000.log").write_bytes(log)
    async with replaying(folder, size=(120, 30)) as user:
        await user.look_at(1)
        assert "▲ 1 gap" in user.sees()
        await user.look_at(6)
        assert "│ ▲ Measurements are missing" in user.sees() and "events-000.log is damaged" in user.sees()


@asynchronous
async def test_the_list_of_jobs_says_that_it_waits_for_the_sessions(monkeypatch):
    answers = threading.Event()

    def running_sessions():
        answers.wait()
        return []

    monkeypatch.setattr(survey, "running_sessions", running_sessions)
    monkeypatch.setattr(survey, "find_jobs", list)
    monkeypatch.setattr(job_chooser, "PATIENCE_S", 0.1)
    async with job_chooser.JobChooser(choose_theme("midnight"), False).run_test() as pilot:
        user = User(pilot)
        await user.expect("No training job", "Waiting for the sessions' storage")
        answers.set()
        await user.until(lambda: "Waiting" not in user.sees())
