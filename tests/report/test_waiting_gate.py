"""What `--fail-if-wait`, `--progress` and `--report-to` make of a run's figures."""

from types import SimpleNamespace

import pytest
from made_up_runs import IN_THE_STEP, Box, Loader, Rank, Slowdown, Training

from dltui.analysis.run import Run
from dltui.cli.unattended.follower import ending_time
from dltui.engine.job.tracker_figures import Readings
from dltui.report.gate import gate_of
from dltui.report.progress_line import progress_line
from dltui.report.whole_run import run_verdict
from dltui.session.gaps import Gap


def status(entries, limit, gaps=()):
    return gate_of(Run(entries), gaps, limit).status


def half_starved():
    return Training(step_s=0.1, fetch_s=0.4).run(60)


def train(loader, steps, wait_s, step_s=0.1):
    for _ in range(steps):
        loader.call(wait_s)
        loader.step((step_s, IN_THE_STEP))
    loader.report()


def test_the_gate_holds_the_summarys_share_against_the_limit():
    entries = half_starved()
    gate = gate_of(Run(entries), [], 0.1)
    assert gate.status == 3 and gate.lost_share == pytest.approx(0.5, abs=0.03)
    assert f"{gate.lost_share:.0%}" in str(run_verdict(entries).answer)
    assert status(entries, 0.6) == 0
    assert status(Training().run(60), 0.1) == 0


@pytest.mark.parametrize(
    ("wait_s", "next_epoch_s", "lost"),
    [(0, 0, 0), (0.1, 0, 0.5), (0, 2.5, 2.5 / 10.5)],
    ids=["cured", "slow", "epochs"],
)
def test_a_job_that_is_cut_short_is_not_judged_by_its_first_wait(wait_s, next_epoch_s, lost):
    box = Box()
    loader = Loader(Rank(box), "train (Data)", 2)
    take = loader.ingest.take
    loader.ingest.take = lambda record, at: take(record | {"warmup": True}, at)
    loader.call(2.5, opens_an_epoch=True)
    loader.ingest.take = take
    take({"type": "measuring"}, loader.rank.now)
    train(loader, steps=40, wait_s=wait_s)
    loader.call(next_epoch_s, opens_an_epoch=True)
    train(loader, steps=40, wait_s=wait_s)
    loader.ingest.record({"type": "end", "status": "stopped"})
    gate = gate_of(Run(box.entries()), [], 0.1)
    assert gate.lost_share == pytest.approx(lost, abs=0.01) and gate.status == (3 if lost else 0)
    assert run_verdict(box.entries()).answer.state == ("starved" if lost else "keeping_up")


def test_unseen_ranks_let_a_job_fail_but_never_pass():
    healthy, starved = Training().run(60), half_starved()
    for entry in (*healthy, *starved):
        entry.trial.traits["world_size"] = 2
    assert [status(healthy, 0.1), status(starved, 0.1), status(starved, 0.6)] == [4, 3, 4]


def test_only_gaps_in_the_figures_keep_a_job_from_passing():
    entries = Training().run(60)
    assert status(entries, 0.1, [Gap("measurements", "dropped", 3, 4)]) == 4
    assert status(entries, 0.1, [Gap("output", "disk_full", 3, 4)]) == 0


def test_no_loader_and_too_few_batches_cannot_be_told():
    box = Box()
    train(Loader(Rank(box), "train (Data)", 2), steps=2, wait_s=0)
    assert status([], 0.1) == status(box.close(), 0.1) == 4


def test_a_job_that_ends_stuck_in_its_loader_fails():
    box = Box()
    loader = Loader(Rank(box), "train (Data)", 2)
    train(loader, steps=100, wait_s=0)
    loader.ingest.record({"type": "waiting", "since": loader.rank.t, "stacks": {}}, loader.rank.t + 30)
    assert status(box.close(), 0.1) == 3


def test_the_seconds_count_from_the_trainings_first_measurement():
    box = Box()
    node, rank = box.recorder.node, Rank(box, start_up_s=100)
    assert ending_time(node, 60) == 600
    train(Loader(rank, "val (Data)", 2), steps=200, wait_s=0)
    assert ending_time(node, 60) == 160
    Loader(rank, "train (Data)", 2)
    assert ending_time(node, 60) == pytest.approx(180, abs=0.01)


def test_a_progress_line_tells_a_late_change_from_the_whole_run():
    entries = Training(slowdowns=[Slowdown(1500, 1800, 4)]).run(1800)
    line = progress_line(SimpleNamespace(entries=lambda: entries), 1800)
    assert str(run_verdict(entries).answer) in line and "steps" in line and "Lately it waits" in line


def test_a_trackers_figures_cover_every_rank_since_the_last_ones():
    box = Box()
    fed, starved = (Loader(Rank(box, number), "train (Data)", 2) for number in (0, 1))
    readings = Readings(box.recorder.node)
    assert readings.take() is None
    for loader in (fed, starved):
        train(loader, steps=50, wait_s=0)
    assert readings.take()["values"]["dltui/wait_share"] < 0.01
    train(fed, steps=50, wait_s=0, step_s=0.2)
    train(starved, steps=50, wait_s=0.1)
    figures = readings.take()
    assert figures["step"] == 100
    assert figures["values"]["dltui/wait_share"] == pytest.approx(0.5, abs=0.01)
    assert figures["values"]["dltui/samples_per_s"] == pytest.approx(80, abs=1)
    assert readings.take() is None
