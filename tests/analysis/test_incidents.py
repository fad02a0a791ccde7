"""When a run slowed, and what is then said of it, on made-up runs."""

import contextlib
import json
from pathlib import Path

import pytest
from made_up_runs import IN_THE_STEP, READING, STEPPING, Box, Loader, Rank, Slowdown, Training, in_function
from support import TESTS

from dltui.analysis.run import Run
from dltui.engine.recording.recorder import Recorder
from dltui.model.errors import UsageError
from dltui.model.secrets import Redactor
from dltui.model.stack_samples import StackSample
from dltui.report.summary import summary
from dltui.report.whole_run import run_verdict
from dltui.session import checkpoints, fold
from dltui.session.reading import Entry, Session
from dltui.session.store import claim_log

FAULT = Slowdown(60, 120, 15)


def slowed(*slowdowns, seconds=200, **settings):
    return Training(**{"fetch_s": 0.04, **settings}, slowdowns=slowdowns).run(seconds)


def test_slow_reads_have_their_time_their_loss_and_their_line():
    [incident] = Run(slowed(FAULT)).incidents
    assert (incident.start_s, incident.end_s) == pytest.approx((60, 120), abs=2)
    assert incident.lost_s == pytest.approx(40, abs=2)
    assert (incident.cause, incident.line) == ("io_wait", "data.py:7")
    assert incident.what == "reads became 15 times slower in read()"


@pytest.mark.parametrize(
    ("slowdown", "settings", "cause", "lost_s"),
    [
        (Slowdown(60, 120, 2, "steps"), {}, "slow_step", 30),
        (Slowdown(40, 170, 1.12, "steps"), {"noise": 0.02}, "slow_step", 14),
        (Slowdown(60, 80, 1000, "steps"), {}, "slow_step", 20),
        (Slowdown(60, 80, 1000), {}, "stalled", 20),
        (Slowdown(100, 140, 10, "checkpoints"), {"checkpoint_every": 300}, "pause", 27),
        (Slowdown(60, 150, 3), {"workers": 16, "fetch_s": 3.2}, "io_wait", 60),
    ],
)
def test_each_kind_of_slowdown_is_one_incident(slowdown, settings, cause, lost_s):
    [incident] = Run(slowed(slowdown, **settings)).incidents
    assert (incident.cause, incident.lost_s) == (cause, pytest.approx(lost_s, rel=0.2))
    assert slowdown.since - 5 <= incident.start_s <= slowdown.since + 5


@pytest.mark.parametrize(
    "settings",
    [
        {"checkpoint_every": 600, "checkpoint_s": 20},
        {"epoch_steps": 300, "epoch_start_s": 12, "validation_steps": 200},
        {"noise": 0.3, "drift": 0.02, "hiccups": 0.002},
        {"workers": 16, "fetch_s": 9.6, "step_s": 0.3},
        {"slowdowns": [Slowdown(0, 60, 10)]},
    ],
    ids=["checkpoints", "epochs", "noise", "waves", "warm-up"],
)
def test_what_belongs_to_a_job_is_no_incident(settings):
    assert Run(Training(**settings).run(300)).incidents == []


def test_the_final_verdict_covers_the_whole_run_and_judges_the_fault_on_its_own_figures():
    verdict = run_verdict(slowed(Slowdown(60, 240, 15), seconds=600))
    assert verdict.answer.headline.startswith("Waited for data 20% of the time")
    leader = verdict.findings[0]
    assert leader.cause == "io_wait" and leader.evidence.startswith("From 1:00 to 3:59: ")
    assert leader.setting in ("num_workers=6", "num_workers=7"), "600 ms a batch needs six workers for 100 ms steps"
    assert leader.predicted_gain == pytest.approx(600 / 480 - 1, abs=0.03)


def test_the_live_figures_begin_with_the_phase():
    [entry] = slowed(FAULT, seconds=80)
    assert entry.trial.recent_since == pytest.approx(63, abs=3)
    assert entry.trial.recent().wait_share == pytest.approx(2 / 3, abs=0.03)
    assert entry.trial.totals().calls == entry.trial.loop.calls


def test_the_figures_after_a_fault_hold_none_of_its_batches():
    [entry] = slowed(FAULT, seconds=135)
    assert entry.trial.recent().batch_times.high < 0.06e9 and entry.trial.recent().calls > 100


@pytest.mark.parametrize(("shift_s", "count"), [(0, 0), (13, 10)])
def test_slow_phases_are_the_jobs_habit_only_if_they_come_like_clockwork(shift_s, count):
    starts = [60 * nth + shift_s * (nth % 2) for nth in range(1, 11)]
    entries = slowed(*(Slowdown(since, since + 20, 2, "steps") for since in starts), seconds=650, step_s=0.25)
    assert len(Run(entries).incidents) == count


def test_a_week_of_merged_readings_keeps_its_incidents():
    box = Box()
    record = box.recorder.record
    record({"type": "trial", "source": "Data", "kind": "dataloader", "knobs": {"workers": 2}}, 0)
    for t in range(120, 7 * 86400, 120):
        calls = 400 if t % (6 * 3600) == 0 else 1200 + t % 7
        loop = {"warmup": False, "since": t - 120, "ns": 120e9, "wait_ns": 1e9, "calls": calls, "samples": 8 * calls}
        record({"type": "loop", "trial": 1, **loop}, t)
    assert [round(each.lost_s) for each in Run(box.entries()).incidents] == [80] * 27


def test_very_many_phases_stay_bounded_and_the_worst_are_kept():
    small = [Slowdown(since, since + 8 + since % 7, 1.5, "steps") for since in range(150, 1800, 29)]
    [entry] = slowed(FAULT, *small, seconds=1800, step_s=0.25, fetch_s=0.1)
    assert len(entry.trial.course.phases) <= 64 and len(checkpoints.freeze(entry.node)) < 500_000
    assert Run([entry]).incidents[0].start_s == pytest.approx(60, abs=3)


@pytest.fixture
def stored():
    Path("run").mkdir()
    recorder = Recorder(claim_log(Path("run")), Redactor())
    recorder.now = lambda: recorder.node.t
    recorder.seconds = lambda ns: round(ns / 1e9, 4)
    recorder.keep_calls = lambda trial, record: 0
    Training(fetch_s=0.04, checkpoint_every=200, slowdowns=[FAULT]).run(200, Box(recorder))
    recorder.close(patience_s=60)
    return Path("run")


def test_a_stored_run_and_its_saved_state_tell_the_same(stored):
    session = Session.load(stored)
    job = summary(session)["job"]
    session.redact_again()
    assert summary(session)["job"] == job and len(job["incidents"]) == 1
    assert {"name", "share", "line"} <= job["time_shares"][0].keys()


def test_a_part_has_only_its_own_time(stored):
    calm, during = (summary(Session.load(stored, part=part))["job"] for part in ((130, 190), (90, 94)))
    assert calm["incidents"] == [] and calm["wait_share"] < 0.01 and calm["seconds"] == pytest.approx(60, abs=4)
    [incident] = during["incidents"]
    assert incident["start_s"] == 90 and during["wait_share"] > 0.5
    with pytest.raises(UsageError, match="has no reading"):
        Session.load(stored, part=(300, 400))


def test_a_session_of_an_earlier_release_says_what_it_cannot_tell():
    verdict = run_verdict(Session.load(TESTS / "data/format-1-job").entries())
    assert "steps and pauses" in [part.name for part in verdict.account.parts]
    assert "Only its waits" in verdict.unsearched


@pytest.mark.parametrize("value", [None, "text", -1, 0, 1e308, [], [None], [{}], {"a": "b"}], ids=repr)
def test_a_loop_event_with_any_unsound_field_is_passed_over_or_harmless(value):
    sound = {"type": "loop", "trial": 1, "t": 31, "since": 30, "warmup": False, "ns": 1e9, "wait_ns": 1e8, "calls": 9}
    pause = {"name": "save()", "lines": ["train.py:9"], "since": 30, "until": 31, "ns": 5e8, "span": "all", "count": 1}
    sound |= {"samples": 9, "openings": [1], "ranks_ns": 1, "spans": {"all": 1}, "pauses": [pause], "unfinished": pause}
    lines = [sound | {name: value} for name in sound.keys() - {"type", "trial", "t"}]
    lines += [sound | {"pauses": [pause | {name: value}]} for name in pause]
    frozen = checkpoints.freeze(Training().run(10)[0].node)
    for line in lines:
        node = checkpoints.thaw(json.loads(frozen), Redactor())
        for _ in range(9):
            with contextlib.suppress(*fold.MALFORMED):
                fold.apply(node, line)
        node = checkpoints.thaw(json.loads(checkpoints.freeze(node)), Redactor())
        assert run_verdict([Entry(1, node.trials[0], node)]).answer.headline


def test_without_a_probe_the_batches_show_an_incident_and_late_stacks_spoil_no_phase():
    box, waited_s = Box(), 0
    record = box.recorder.record
    record({"type": "trial", "source": "Data", "kind": "dataloader", "level": "stacks", "knobs": {"workers": 2}}, 0)
    for t in range(1, 121):
        is_slow = 42 < t <= 84
        waited_s += 0.7 * is_slow
        record({"type": "batches", "trial": 1, "since": t - 1, "count": 3 if is_slow else 10}, t)
        work = {"type": "work", "trial": 1, "stages": [], "counts": {"seen.watched": 1e9}}
        if t % 8 == 0:
            work["counts"] |= {"spied.stacks": 400, "spied.waiting": round(50 * waited_s)}
            work["stacks"], waited_s = {READING: 50}, 0
        record(work, t)
    run = Run(box.close())
    [incident] = run.incidents
    assert (incident.cause, incident.line, round(incident.start_s)) == ("slow_loading", "data.py:7", 42)
    assert [phase.wait_share for phase in run.phases] == pytest.approx([0, 0.7, 0], abs=0.01)


@pytest.mark.parametrize(("area", "rank", "line"), [("step", 1, "train.py:10"), ("backward", None, "train.py:17")])
def test_a_rank_that_may_only_wait_in_its_backward_pass_is_not_blamed(area, rank, line):
    box = Box()
    for number, slow_at in enumerate([("backward", "train.py:17 in main"), (area, f"{line} in main")]):
        loader = Loader(Rank(box, number), "train", workers=0)
        for step in range(500):
            is_slow = 200 <= step < 300
            loader.stepping = StackSample(*slow_at, (), "").key if is_slow else STEPPING
            loader.call(0)
            loader.step((0.19 - 0.001 * number if is_slow else 0.08, IN_THE_STEP))
    [incident] = Run(box.close()).incidents
    assert (incident.cause, incident.rank, incident.line) == ("slow_step", rank, line)


def looping(parts_of_step):
    box = Box()
    loader = Loader(Rank(box), "train", workers=0)
    for step in range(1, 801):
        loader.call(0)
        loader.step(*parts_of_step(step))
    loader.report()
    return box.close()


def test_a_job_that_creeps_slower_loses_time_until_its_end():
    entries = looping(lambda step: [(0.05 + 0.12 * step / 800, IN_THE_STEP)])
    [incident] = Run(entries).incidents
    assert incident.end_s == pytest.approx(entries[0].node.t, abs=1) and incident.lost_s == pytest.approx(44, rel=0.15)


@pytest.mark.parametrize(
    ("saving_s", "count"), [(lambda nth: 0.6 * nth, 1), (lambda nth: 20 if nth % 4 == 0 else 1, 0)]
)
def test_checkpoints_that_grow_are_an_incident_and_a_larger_one_in_turn_is_none(saving_s, count):
    def parts(step):
        if step % 50:
            return [(0.05, IN_THE_STEP)]
        return [(0.05, IN_THE_STEP), (saving_s(step // 50), in_function("save"))]

    assert [each.cause for each in Run(looping(parts)).incidents] == ["pause"] * count
