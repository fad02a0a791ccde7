"""The log, and sessions after they have ended."""

import contextlib
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from driving import asynchronous, viewing
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import endless, finishing, in_background
from simulation import Simulation
from support import (
    TESTS,
    bench,
    cli,
    engine_of,
    is_gone,
    measured_trial,
    newest_session,
    refusal,
    screen,
    ticker,
    until,
    write,
)
from warm import cold, warm_processes  # noqa: F401

from dltui.engine.recording.recorder import Recorder
from dltui.model.errors import UsageError
from dltui.model.secrets import Redactor
from dltui.report.exports import export
from dltui.report.summary import summary
from dltui.session import checkpoints
from dltui.session.log import LogReader, frame, unframe
from dltui.session.reading import Session
from dltui.ui.snapshot_builder import Choices, SnapshotBuilder

FIXTURE = TESTS / "data/format-1"
LOG = (FIXTURE / "events-000.log").read_bytes()
LINES = LOG.splitlines(keepends=True)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@contextlib.contextmanager
def session_with(log):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "events-000.log").write_bytes(log)
        yield Path(folder)


@given(st.lists(st.dictionaries(st.text(), json_values), max_size=5), st.data())
def test_a_log_cut_anywhere_gives_the_events_before_the_cut(events, data):
    log = b"".join(map(frame, events))
    cut = log[: data.draw(st.integers(0, len(log)))]
    with session_with(cut) as folder:
        reader = LogReader(folder / "events-000.log")
        assert list(reader.read()) == events[: cut.count(b"\n")]
        (folder / "events-000.log").write_bytes(log)
        assert list(reader.read()) == events[cut.count(b"\n") :]


@given(st.integers(0, len(LOG) - 1), st.binary(min_size=1, max_size=20))
def test_damage_is_read_past_and_said(at, junk):
    damaged = LOG[:at] + junk + LOG[at + len(junk) :]
    with session_with(damaged) as folder:
        session = Session.load(folder)
        assert bool(summary(session)["gaps"]) == (damaged != LOG)
        assert session.closed or at + len(junk) > len(LOG) - len(LINES[-1])


def a_few_of_each_sort(lines):
    """A shorter log that still has every sort of line, of every trial."""
    seen, kept = Counter(), []
    for line in lines:
        event = unframe(line)
        sort = tuple(event), event["type"], event.get("trial"), event.get("warmup")
        seen[sort] += 1
        if seen[sort] <= 2:
            kept.append(line)
    return kept


FEW_LINES = a_few_of_each_sort(LINES)


@settings(max_examples=300)
@given(st.integers(0, len(FEW_LINES) - 1), st.data(), json_values)
@pytest.mark.slow
def test_a_sound_line_with_unsound_content_never_crashes_a_reader(number, data, value):
    event = unframe(FEW_LINES[number])
    event[data.draw(st.sampled_from(sorted(event)))] = value
    with (
        session_with(b"".join([*FEW_LINES[:number], frame(event), *FEW_LINES[number + 1 :]])) as folder,
        contextlib.suppress(UsageError),
    ):
        session = Session.load(folder)
        SnapshotBuilder().build(session, Choices())
        assert len(export(session, folder / "out")) >= 6


@pytest.mark.slow
def test_a_newer_format_is_refused_and_unknown_events_are_passed_over():
    Path("newer").mkdir()
    Path("newer/events-000.log").write_bytes(frame(unframe(LINES[0]) | {"format": 2}))
    assert "upgrade dltui" in refusal("export", "newer", "--out", "out")
    with session_with(LINES[0] + frame({"type": "novelty", "t": 0}) + b"".join(LINES[1:])) as folder:
        assert Session.load(folder).gaps() == []


@pytest.mark.slow
def test_a_long_session_is_bounded_and_checkpoints_change_nothing(monkeypatch):
    monkeypatch.setattr(checkpoints, "EVERY_BYTES", 1 << 20)
    Simulation(Path("long")).run(3000).close()
    quick, halfway = Session.load(Path("long")), Session(Path("long"))
    halfway.read(until=1500)
    shutil.rmtree("long/checkpoints-000")
    slow = Session.load(Path("long"))
    assert summary(quick) == summary(slow) and summary(slow)["trials"][0]["calls"] == 300_000
    slow.read(until=1500)
    assert summary(halfway) == summary(slow) and summary(slow)["trials"][0]["calls"] == 150_000
    series = quick.nodes[0].charts["0/train"]["throughput"]
    assert len(series.recent) + len(series.whole) < 900 and len(quick.entries()[0].trial.blocks) < 240


@asynchronous
async def test_many_ranks_on_machines_whose_clocks_differ():
    for node in range(4):
        Simulation(Path("ranks"), range(64 * node, 64 * node + 64), slow_rank=77, started=1.8e9 - node * 9e4).run(
            3
        ).close()
    async with viewing(Path("ranks")) as user:
        await user.expect("256 in all", "Rank 77 waits")
        assert any("77" in line and "slowest" in line for line in user.sees().splitlines())
        await user.press("right_square_bracket")
        await user.expect("rank 1 train")


@asynchronous
async def test_a_replay_seeks_plays_and_compares():
    async with viewing(FIXTURE) as user:
        await user.expect("replay", "trial 2")
        await user.press("4", "up", "m", "down", "m")
        await user.expect("B against A", "workers 0 to 2")
        await user.press("less_than_sign")
        await user.until(lambda: not user.app.snapshot.trials)
        await user.press("plus", "plus", "space")
        await user.until(lambda: user.app.reader.playhead.speed == 5 and len(user.app.snapshot.trials) == 2)


@pytest.mark.slow
def test_a_replay_starts_again_from_a_trial_only_when_asked():
    code = """
        import time
        open("ran", "a").write("x")
        def loader(size=1):
            while not time.sleep(0.002):
                yield [0] * size
    """
    source = write("marked.py", code)
    bench(f"{source}:loader", "--set", "size=7", "--calls", 9)
    with screen("open") as terminal:
        terminal.expect("replay")
        terminal.press("4\r")
        terminal.expect("Start a new session")
        assert Path("ran").read_text() == "x"
        terminal.press("y")
        terminal.expect("● trial 1", "◂ 7 ▸")


@pytest.mark.slow
def test_sessions_are_listed_and_removed():
    for _ in range(3):
        bench(ticker(), "--calls", 2)
    log = newest_session().folder / "events-000.log"
    os.truncate(log, log.stat().st_size - 5)
    listed = json.loads(cli("sessions", "--json", "-").stdout)["sessions"]
    assert [each["state"] for each in listed] == ["ended", "ended", "cut off"] and all(each["bytes"] for each in listed)
    assert "cut off" in cli("export", "--out", "out").stderr
    os.utime(Path(listed[0]["folder"], "events-000.log"), (0, 0))
    cli("sessions", "--older-than", 30, "--remove", listed[1]["name"])
    assert [Path(each["folder"]).exists() for each in listed] == [False, False, True]


@pytest.mark.slow
@cold
def test_sessions_are_private_and_hold_no_tokens(home, monkeypatch):
    secrets = ["hf_" + "s" * 34, "on-the-command-line", "in-the-environment"]
    monkeypatch.setenv("WANDB_API_KEY", secrets[2])
    code = """
        import os, stat, sys
        def loader(token=""):
            print(token, os.environ["WANDB_API_KEY"], oct(os.stat(os.path.dirname(os.environ["TMPDIR"])).st_mode))
            raise ValueError(token)
    """
    bench(f"{write('leaky.py', code)}:loader", "--set", f"token={secrets[1]}", "--out", "out", status=1)
    assert "0o40700" in newest_session().nodes[0].log[0].text
    cli("run", "--", sys.executable, "-c", "pass", "--token", secrets[1], secrets[0])
    for path in (*home.rglob("*"), *Path("out").iterdir()):
        assert path.parent.name == "out" or not stat.S_IMODE(path.stat().st_mode) & 0o077
        assert path.is_dir() or not any(secret in path.read_text() for secret in secrets), path


@pytest.mark.parametrize("hidden", ["its socket", "its socket and its pid", "its engine"])
@pytest.mark.slow
def test_a_running_session_is_never_removed(hidden):
    with in_background("--", *endless(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), finishing():
        measured_trial(1)
        session = newest_session()
        engine, address = engine_of(session), session.folder / "engine-000.json"
        if hidden == "its engine":
            engine.kill()
            until(lambda: is_gone(engine))
        else:  # as from a private /tmp, and from another container
            elsewhere = {"runtime": "/tmp/dltui-unseen"} | ({"pid": 1} if "pid" in hidden else {})
            address.write_text(json.dumps(json.loads(address.read_text()) | elsewhere))
            (session.folder / "job-000.json").unlink()
        assert "still running" in refusal("sessions", "--remove", session.folder.name)
        assert "running" in cli("sessions", "--older-than", 0).stdout
    assert "name is empty" in refusal("sessions", "--remove", "") and session.folder.exists()


def test_logs_are_synced_as_they_grow(monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_size))
    recorder = Recorder(Path("events-000.log"), Redactor())
    recorder.record({"type": "session", "format": 1, "mode": "run", "machine": {}})
    for _ in range(2):
        recorder.notice("more")
        until(lambda: recorder.flush() or Path("events-000.log").stat().st_size in synced)
    recorder.close()
