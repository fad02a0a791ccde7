"""timeline.csv, and the export of a part of a session."""

import csv
import json
import os
import time
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest
from scripted_job import BATCH, STARTED, TOKENS, ScriptedJob, checkpoint, stall, steady
from simulation import Simulation
from support import TESTS
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dltui.cli import options
from dltui.cli.main import main
from dltui.engine.recording.merging import HeldEvents
from dltui.model.histogram import Histogram
from dltui.report import readings
from dltui.report.exports import export
from dltui.session import history
from dltui.session.log import LogReader, frame
from dltui.session.reading import Session

LOG = Path("run/events-000.log")


def timeline(folder="run", part=None):
    export(Session.load(Path(folder), part=part), Path("out"), force=True)
    return pd.read_csv("out/timeline.csv")


def during(rows, start, end):
    found = rows[(rows.t_s > start) & (rows.t_s < end)]
    assert len(found)
    return found


def rewrite(lines):
    LOG.write_bytes(b"".join(map(frame, list(lines))))


@pytest.fixture
def in_kolkata():
    before = dict(os.environ)
    os.environ["TZ"] = "IST-5:30"
    time.tzset()
    yield
    os.environ.pop("TZ")
    os.environ.update(before)
    time.tzset()


def test_rates_are_totals_over_ranks_at_times_with_their_zone(in_kolkata):
    ScriptedJob("run", ranks=(0, 1)).play(steady(10), steady(10, step_s=0.15, wait_s=0.05)).close()
    rows = timeline()
    assert list(rows) == ["time", "t_s", "step", "samples_per_s", "tokens_per_s", "wait_share"]
    assert 19 <= len(rows) <= 21 and rows.step.iloc[-1] == 100
    assert all(each.endswith("+05:30") for each in rows.time)
    assert [datetime.fromisoformat(each).timestamp() - STARTED for each in rows.time] == pytest.approx(list(rows.t_s))
    later = during(rows, 2, 11)
    assert list(later.samples_per_s) == pytest.approx([15 * BATCH] * len(later), rel=0.01)
    assert list(later.tokens_per_s) == pytest.approx([15 * BATCH * TOKENS] * len(later), rel=0.01)
    assert list(later.wait_share) == pytest.approx([0.25] * len(later), abs=0.01)


@pytest.mark.parametrize(("trouble", "wait_share"), [(checkpoint(20), 0), (stall(20), 1)])
def test_a_pause_and_a_stall_have_rows_of_their_own(trouble, wait_share):
    ScriptedJob("run", ranks=(0, 1)).play(steady(10) + trouble + steady(10)).close()
    rows = timeline()
    silent, after = during(rows, 10.5, 29.5), during(rows, 30.5, 41)
    assert len(silent) >= 18 and set(silent.samples_per_s) == {0} and set(silent.step) == {100}
    assert list(silent.wait_share) == pytest.approx([wait_share] * len(silent), abs=0.01)
    assert list(after.samples_per_s) == pytest.approx([160] * len(after), rel=0.01)
    assert (rows.samples_per_s * rows.t_s.diff().fillna(rows.t_s[0])).sum() == pytest.approx(2 * 201 * BATCH, rel=0.002)


def test_slow_steps_are_no_pauses():
    ScriptedJob("run").play(steady(100, step_s=4.999)).close()
    assert list(timeline().samples_per_s) == pytest.approx([BATCH / 5] * 20)


def test_a_stall_that_never_ended_lasts_to_the_end():
    job = ScriptedJob("run").play(steady(5))
    job.t = 35
    job.record("waiting", 1, since=5.1, stacks={})
    job.close()
    stuck = during(timeline(), 5.5, 36)
    assert len(stuck) == 30 and set(stuck.samples_per_s) == {0} and stuck.wait_share.min() > 0.99


def test_lost_readings_are_empty_and_not_a_pause():
    ScriptedJob("run", ranks=(0, 1)).play(steady(20)).close()
    rewrite(line for line in LogReader(LOG).read() if not (line.get("trial") == 2 and 5 < line["t"] < 12))
    rows = timeline()
    assert during(rows, 5.5, 11.5)[["samples_per_s", "tokens_per_s", "wait_share"]].isna().all(axis=None)
    assert during(rows, 13, 21).samples_per_s.round().eq(160).all()


def test_machines_are_aligned_by_their_clocks():
    ScriptedJob("run", ranks=(0,)).play(steady(10) + checkpoint(6) + steady(10)).close()
    ScriptedJob("run", ranks=(1,), started=STARTED + 4).play(steady(6) + checkpoint(6) + steady(10)).close()
    rows = timeline()
    rates = [set(during(rows, *span).samples_per_s.round()) for span in ((0, 4), (5, 10), (11.5, 15.5), (17, 26))]
    assert rates == [{80}, {160}, {0}, {160}]


def test_a_running_job_ends_with_a_row_that_has_every_rank():
    job = ScriptedJob("run", ranks=(0, 1)).play(steady(10), steady(9))
    assert set(timeline().samples_per_s.round()) == {160}
    job.close()


@pytest.mark.parametrize("part", [None, (10.1, 15)])
def test_validation_is_not_counted_as_training(part):
    job = ScriptedJob("run").play(steady(10))
    val = job.recorder.begin_trial({"type": "trial", "source": "Data", "kind": "dataloader", "loader": "val"}).id
    latency, job.t = Histogram.of([50_000_000] * 40), 15
    figures = {"ns": 5e9, "wait_ns": latency.total, "latency": latency.pack(), "parts": [[320, 5e9]]}
    job.record("calls", val, warmup=False, since=10, kept=0, **figures)
    job.play(steady(5)).close()
    rows = during(timeline(part=part), 10.5, 15.1)
    assert set(zip(rows.step, rows.samples_per_s, rows.wait_share, strict=True)) == {(100, 0, 0.4)}


def test_a_job_seen_from_outside_has_steps_and_waits_and_no_samples():
    job = Simulation(Path("run"), ranks=())
    job.recorder.begin_trial({"type": "trial", "source": "job", "kind": "dataloader", "level": "stacks"})
    job.record("measuring", 1)
    for job.t in range(1, 11):
        job.record("batches", 1, since=job.t - 1, count=10)
        job.record("work", 1, stages=[], counts={"spied.stacks": 50, "spied.waiting": 20})
    job.record("end", 1, status="done")
    job.close()
    rows = timeline()
    assert list(rows.step) == list(range(10, 101, 10)) and rows.samples_per_s.isna().all()
    assert rows.wait_share.isna()[0] and set(rows.wait_share[1:]) == {0.4}


def test_merged_readings_keep_their_totals_and_a_long_stall():
    ScriptedJob("run", ranks=(0, 1)).play(steady(60) + stall(300) + steady(40)).close()
    held, lines = HeldEvents(), []
    for line in LogReader(LOG).read():
        if held.lines() and line["t"] // 20.01 > held.lines()[-1]["t"] // 20.01:
            lines += held.lines()
            held.clear()
        held.add({name: value for name, value in line.items() if name != "n"})
    rewrite(lines + held.lines())
    rows = timeline()
    assert len(during(rows, 0, 61)) == 3 and set(during(rows, 0, 61).samples_per_s.round()) == {160}
    assert set(during(rows, 62, 359).samples_per_s) == {0} and rows.step.iloc[-1] == 1001


def test_a_long_session_of_short_readings_is_held_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(readings, "MOST_STRETCHES", 20)
    ScriptedJob("run", ranks=(0, 1)).play(steady(50)).close()
    rows = timeline()
    assert 5 <= len(rows) <= 11 and set(rows.samples_per_s.round()) == {160}


@pytest.mark.parametrize("name", ["format-1", "format-1-job", "format-1-pipeline"])
def test_stored_sessions_have_a_timeline_with_every_call(name):
    rows, trials = timeline(TESTS / "data" / name), pd.read_csv("out/trials.csv")
    counted = trials[(trials["rank"] == 0) & trials.loader.str.startswith("train")]
    assert rows.t_s.is_monotonic_increasing and rows.tokens_per_s.isna().all()
    assert rows.step.iloc[-1] == (counted.calls + counted.warmup_calls).sum()


def test_a_part_is_all_that_any_file_holds():
    ScriptedJob("run", ranks=(0, 1)).play(steady(20) + steady(20, wait_s=0.101) + steady(20)).close()
    for form in ("csv", "json", "trace", "tensorboard", "markdown"):
        assert main(["export", "run", "--out", form, "--format", form, "--from", "0:00:25", "--to", "35"]) == 0
    rows, calls = pd.read_csv("csv/timeline.csv"), pd.read_csv("csv/calls.csv")
    assert rows.t_s.between(25, 35).all() and set(rows.samples_per_s.round()) == {80}
    assert list(rows.step) == pytest.approx(list(100 + 5 * rows.t_s), abs=0.5)
    assert calls.t_s.between(24.8, 35).all() and calls.call.min() in (224, 225) and 96 <= len(calls) <= 102
    summary = json.loads(Path("json/summary.json").read_text())
    assert summary["part"] == {"from_s": 25, "to_s": 35} and summary["gaps"] == []
    assert summary["job"]["wait_share"] == pytest.approx(0.5, abs=0.03)
    slices = [each for each in json.loads(Path("trace/trace.json").read_text())["traceEvents"] if each["ph"] == "X"]
    assert len(slices) > 190 and all(24.8e6 < each["ts"] < 35e6 for each in slices)
    for run, tag in (("tensorboard", "job/samples_per_s"), ("tensorboard/trial-1", "loader/samples_per_s")):
        points = EventAccumulator(run).Reload().Scalars(tag)
        assert len(points) >= 9 and all(25 < point.wall_time - STARTED <= 35 for point in points)
    assert pd.read_csv("csv/job.csv")[["from_s", "to_s"]].to_numpy().tolist() == [[25, 35]]
    for told in ("trace/trace.json", "markdown/report.md"):
        assert "part of the session from 0:25 to 0:35" in Path(told).read_text(encoding="utf-8")


def test_a_part_that_begins_in_a_pause_shows_it():
    ScriptedJob("run").play(steady(10) + checkpoint(20) + steady(10)).close()
    rows = timeline(part=(20, 35))
    assert len(during(rows, 20, 29.5)) == 9 and set(during(rows, 20, 29.5).samples_per_s) == {0}
    assert rows.step.iloc[0] == 100 and rows.tokens_per_s.notna().all()


def test_a_part_leaves_out_the_trials_that_had_ended():
    whole = Session.load(TESTS / "data/format-1").entries()
    timeline(TESTS / "data/format-1", (whole[-1].trial.began + 0.001, 1e9))
    assert len(whole) > 1 and list(pd.read_csv("out/trials.csv").trial) == [len(whole)]


def test_a_part_of_a_long_log_is_found_without_reading_the_rest(monkeypatch):
    monkeypatch.setattr(history, "_SEEK_STEP_BYTES", 2000)
    monkeypatch.setattr(history, "_LONGEST_DELAY_S", 2)
    ScriptedJob("run").play(steady(200)).close()
    session = Session.load(Path("run"), part=(100, 110))
    whole_lines, times_read = LogReader.whole_lines, []

    def noting(reader, until_offset):
        for line in whole_lines(reader, until_offset):
            times_read.append(history._time_of(line))
            yield line

    monkeypatch.setattr(LogReader, "whole_lines", noting)
    export(session, Path("out"))
    assert 60 < min(times_read) < 100 and 110 < max(times_read) < 150
    assert len(list(csv.DictReader(Path("out/calls.csv").read_text().splitlines()))) in (99, 100)


@pytest.mark.parametrize(
    ("words", "refusal"),
    [
        ("--from 1:75", "'1:75' is not a time"),
        ("--to nan", "'nan' is not a time"),
        ("--from 0:61:00", "is not a time"),
        ("--from 9 --to 3", "--to 3 must be later than --from 9"),
        ("--to 0", "must be later"),
        ("--from 1:00:00", "that part of run has no reading"),
        ("--to 2", "from 0:00 to 0:02"),
    ],
)
def test_a_part_that_holds_nothing_is_refused(words, refusal, capsys):
    job = ScriptedJob("run")
    job.t = 1
    job.recorder.notice("starting")
    job.t = 5
    job.play(steady(5)).close()
    assert main(["export", "run", "--out", "out", *words.split()]) == 2
    assert refusal in capsys.readouterr().err and not Path("out").exists()


def test_a_time_can_be_typed_as_the_summary_prints_it():
    assert [options.moment(text) for text in ("90", "1:30", "0:01:30", "2:00:05")] == [90, 90, 90, 7205]
