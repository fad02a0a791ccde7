"""A session keeps to its share of the disk, with exact totals, whatever the storage does."""

import errno
import os
import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest
from simulation import Simulation
from support import TESTS, until

from dltui.engine.recording import recent, recorder, storage
from dltui.engine.recording.merging import HeldEvents
from dltui.report.exports import export
from dltui.report.summary import summary
from dltui.session import checkpoints, fold
from dltui.session.budget import MIB, Budget
from dltui.session.history import History
from dltui.session.log import LogReader
from dltui.session.reading import Session
from dltui.session.state import Node

RUN = Path("run")
RECORDED = sorted((TESTS / "data").glob("**/events-000.log"))


@pytest.fixture
def disk(monkeypatch):
    """Its free bytes are what a test says."""
    space = {"free": 4 * MIB}
    monkeypatch.setattr(storage, "free_bytes", lambda place: space["free"])
    return space


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def calls_in(session):
    return [entry.trial.totals().calls for entry in session.entries()]


def numbers_in(value, path=""):
    if hasattr(value, "__dict__"):
        value = vars(value)
    if not isinstance(value, dict):
        return {path: value}
    return {name: each for key in value for name, each in numbers_in(value[key], f"{path}/{key}").items()}


@pytest.mark.parametrize("log", RECORDED, ids=lambda log: log.parent.name)
def test_merging_a_real_recording_changes_no_total(log):
    fine, coarse, held = Node(), Node(), HeldEvents()
    for line in LogReader(log).read():
        fold.apply(fine, line)
        held.add(line)
    for line in held.lines():
        fold.apply(coarse, line)
    for exact, merged in zip(fine.trials, coarse.trials, strict=True):
        expected, found = (numbers_in(trial.totals()) for trial in (exact, merged))
        for name in [name for name in expected if name.endswith("cpu_slices")]:
            assert bool(found.pop(name)) == bool(expected.pop(name))
        assert found == pytest.approx(expected)
        for name in ("status", "warmup_calls", "calls_kept", "memory_peak", "sites", "code", "position", "failures"):
            assert getattr(merged, name) == getattr(exact, name)


def test_merged_setups_keep_the_path_of_every_line():
    held = HeldEvents()
    for paths in ({"a.py:1": "/job/a.py"}, {"b.py:2": "/job/b.py"}, {}):
        held.add({"type": "setup", "t": 0, "trial": 1, "traits": {}, "sites": {}, "code": {}, "paths": paths})
    [merged] = held.lines()
    assert merged["paths"] == {"a.py:1": "/job/a.py", "b.py:2": "/job/b.py"}


def test_a_long_session_stays_small_while_a_viewer_sees_every_moment(disk):
    simulation, viewer = Simulation(RUN, ranks=(0, 1)), Session(RUN)
    for step in range(1, 41):
        simulation.run(12.5)
        if step % 20 < 15:  # a viewer may also fall behind
            viewer.read()
            assert calls_in(viewer) == [1250 * step] * 2 and viewer.gaps(running=True) == []
        assert size_of(RUN) < MIB
    latecomer = Session.load(RUN)
    points = latecomer.nodes[0].charts["0/train"]["throughput"].recent[-20:]
    assert calls_in(latecomer) == [50_000] * 2 and [end - start for start, end, *_ in points] == [0.5] * 20
    export(latecomer, Path("out"))
    assert pd.read_csv("out/system.csv").t_s.max() == 500

    simulation.close()
    viewer.read()
    assert viewer.closed and calls_in(viewer) == [50_000] * 2
    assert {path.name for path in RUN.iterdir()} <= {"events-000.log", "calls-000.log", "checkpoints-000"}
    shutil.rmtree(RUN / "checkpoints-000", ignore_errors=True)
    whole = summary(Session.load(RUN))
    assert whole["gaps"] == [] and [(each["calls"], each["seconds"]) for each in whole["trials"]] == [(50_000, 500)] * 2


def test_a_latecomer_begins_in_the_last_minutes_and_sees_what_a_viewer_sees(disk, monkeypatch):
    monkeypatch.setattr(recent, "_ROOM_FOR_CHECKPOINTS", 0)
    monkeypatch.setattr(checkpoints, "EVERY_RECENT_BYTES", 20_000)
    simulation, viewer = Simulation(RUN, ranks=(0, 1)).run(100), Session(RUN)
    for _ in range(6):
        simulation.run(12.5)
        viewer.read()
        latecomer = Session.load(RUN)
        assert calls_in(latecomer) == calls_in(viewer) and History(latecomer).gaps() == viewer.gaps()
        [reader] = latecomer.readers
        assert reader.skipped_bytes == reader.part.offset and len(list(RUN.glob("*.checkpoint/*"))) <= 2

    [last] = Session.load(RUN).readers
    last.part.path.write_bytes(last.part.path.read_bytes().replace(b"calls", b"cells", 1))
    assert "damage" in [gap.cause for gap in History(Session.load(RUN)).gaps()]
    simulation.close()
    assert not list(RUN.glob("recent-*"))


def test_the_recording_slows_as_the_disk_fills_and_recovers_with_it(disk):
    disk["free"] = 1 << 40
    simulation = Simulation(RUN).run(20)
    disk["free"] = 40_000
    before = size_of(RUN)
    simulation.run(100)
    assert size_of(RUN) - before < 10_000
    disk["free"] = 0
    simulation.run(20)
    assert "No space" in simulation.recorder.problem
    disk["free"] = 1 << 40
    simulation.run(10)
    assert simulation.recorder.problem is None and not list(RUN.glob("recent-*"))
    assert calls_in(Session.load(RUN)) == [15_000]


@pytest.mark.parametrize("free", [0, 4 * MIB, 1 << 30, 1 << 50])
@pytest.mark.parametrize("machines", [1, 2, 8])
def test_a_budget_is_a_small_share_and_under_a_gibibyte(free, machines):
    whole = machines * sum(vars(Budget.of(free, machines)).values())
    assert whole <= min(free / 4, max(free / 25, MIB), 900 * MIB)


def test_many_machines_take_no_larger_share_of_a_disk_than_one(disk):
    disk["free"] = 25 * MIB
    machines = [Simulation(RUN, ranks=(rank,)) for rank in range(6)]
    for machine in machines:
        machine.run(150)
    assert size_of(RUN) < MIB
    for machine in machines:
        machine.close()
    assert calls_in(Session.load(RUN)) == [15_000] * 6


@pytest.mark.parametrize("is_cleared", [True, False])
def test_a_full_disk_loses_nothing_unless_it_is_still_full_at_the_end(is_cleared, monkeypatch):
    def refuse(self, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    simulation = Simulation(RUN).run(5)
    with monkeypatch.context() as full:
        full.setattr(storage._Log, "write", refuse)
        simulation.run(20)
        assert "No space" in simulation.recorder.problem
        if is_cleared:
            full.undo()
        simulation.close()
    session = Session.load(RUN)
    assert calls_in(session) == [2500 if is_cleared else 500]
    assert [gap.cause for gap in session.gaps()] == ([] if is_cleared else ["disk_full"])


def test_storage_that_hangs_holds_up_nothing_and_is_named(monkeypatch):
    answers, write = threading.Event(), storage._Log.write
    monkeypatch.setattr(storage._Log, "write", lambda self, data: answers.wait() and write(self, data))
    monkeypatch.setattr(storage, "_MOST_BACKLOG_BYTES", 10_000)
    monkeypatch.setattr(recorder, "_HANGS_AFTER_S", 0.01)
    simulation = Simulation(RUN)
    wait, simulation.recorder.wait_until_written = simulation.recorder.wait_until_written, lambda: None
    simulation.run(60)
    assert until(lambda: simulation.recorder.alert).startswith("Waiting for storage")
    assert simulation.recorder.problem is None
    simulation.recorder.close(patience_s=0)
    answers.set()
    wait()
    assert calls_in(Session.load(RUN)) == [6000]


@pytest.fixture
def long_session(monkeypatch):
    Simulation(RUN).run(60).close()
    monkeypatch.setattr(checkpoints, "EVERY_BYTES", 20_000)
    return summary(Session.load(RUN))


def opens_from_its_end(expected):
    session = Session.load(RUN)
    assert summary(session) == expected
    return session.readers[0].skipped_bytes > session.readers[0].size - checkpoints.EVERY_BYTES


@pytest.mark.parametrize("fate", ["deleted", "outdated", "damaged"])
def test_a_reader_rebuilds_checkpoints(fate, long_session):
    for path in list(RUN.glob("checkpoints-000/*")):
        if fate == "deleted":
            path.unlink()
        elif fate == "outdated":
            path.rename(path.with_name(f"0{path.name}"))
        else:
            path.write_bytes(path.read_bytes()[:-99])
    assert not opens_from_its_end(long_session) and opens_from_its_end(long_session)
    assert not list(RUN.glob("checkpoints-000/0*"))


def test_another_users_session_is_left_as_it_is_and_still_opens_quickly(long_session, monkeypatch):
    shutil.rmtree(RUN / "checkpoints-000")
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert not opens_from_its_end(long_session) and opens_from_its_end(long_session)
    assert not (RUN / "checkpoints-000").exists()
