"""The metrics of made-up sessions. This process stands in for their engine and for their job."""

import json
import os
from pathlib import Path

import pytest
from made_up_runs import IN_THE_STEP, Box, Folding, Loader, Rank
from support import TESTS

from dltui.engine.system import procfs
from dltui.engine.system.training_jobs import TrainingJob
from dltui.metrics import jobs, logs
from dltui.metrics.counters import MOST_LOADERS, Counts, Lane
from dltui.metrics.families import families_of
from dltui.metrics.jobs import JobFigures, JobWatch
from dltui.protocol.events import FORMAT
from dltui.report.job_list import JobRow
from dltui.session.log import frame
from dltui.session.store import home

PID = os.getpid()
TRAIN = "train (Photos, train.py:12)"


class Written(Folding):
    """A running session's log."""

    def __init__(self, name):
        super().__init__()
        self.folder, self.pid = home() / "sessions" / name, PID
        self.folder.mkdir(parents=True)
        self.log = self.folder / "events-000.log"
        (self.folder / "engine-000.json").write_text(json.dumps({"pid": PID}))
        self.error_file = (self.folder / "engine-000.txt").open("w")

    def record(self, event, t):
        if event["type"] == "trial":
            event = {**event, "pid": self.pid}
        super().record(event, t)
        with self.log.open("ab") as file:
            file.write(frame({"t": t, **event}))


class Listed:
    """In place of the search of /proc."""

    def __init__(self):
        self.jobs, self.found = [], []

    def add(self, pid, *family, **figures):
        self.jobs.append(TrainingJob(procfs.stat(pid), [], [], frozenset({pid, *family})))
        self.found.append(JobRow(pid, None, "python train.py --token hunter2", "ada", 10, **figures))

    def rows(self):
        return self.found

    def search_again(self):
        """It always knows."""


class Machine:
    def __init__(self, listed):
        self.listed = listed
        self.problems, self.sessions = [], []
        self.watch = JobWatch(self.problems.append)

    def rank(self):
        self.sessions.append(Written(f"session-{len(self.sessions)}"))
        return Rank(Box(self.sessions[-1]))

    def samples(self):
        return [sample for family in families_of(self.watch.look()) for sample in family.samples]

    def values(self):
        """For one job with one loader."""
        return {sample.name.removeprefix("dltui_"): sample.value for sample in self.samples()}


@pytest.fixture
def machine(monkeypatch):
    listed = Listed()
    monkeypatch.setattr(jobs, "Survey", lambda reads_sessions: listed)
    monkeypatch.setattr(logs, "_PATIENCE_S", 600)
    made = Machine(listed)
    yield made
    for session in made.sessions:
        session.error_file.close()


def train(loader, batches, wait_s=0.0):
    for _ in range(batches):
        loader.call(wait_s)
        loader.step((0.1, IN_THE_STEP))
    loader.report()
    return loader


def end(loader):
    loader.ingest.record({"type": "end", "status": "done"})


def test_a_job_seen_from_outside_has_only_what_was_measured(machine):
    machine.listed.add(PID, ranks=1, workers=0, memory_mb=2, disk_mb_per_s=0)
    values = machine.values()
    assert values.pop("job_start_time_seconds") > 0
    assert values == {
        "job_info": 1,
        "ranks_seen": 1,
        "workers": 0,
        "memory_bytes": 2 << 20,
        "disk_read_bytes_per_second": 0,
    }


def test_counters_are_exact_and_run_on_across_a_change_and_its_warm_up(machine):
    rank = machine.rank()
    first = train(Loader(rank, TRAIN, 1), 50, wait_s=0.1)
    before = machine.values()
    assert (before["batches_total"], before["samples_total"], before["starved"]) == (50, 400, 1)
    assert (before["wait_seconds_total"], before["lost_ratio"]) == pytest.approx((5, 0.5), rel=0.02)
    end(first)
    second = Loader(rank, TRAIN, 4)
    second.call(0.5)
    second.ingest.take(second.ledger.take(warmup=True), rank.now)
    train(second, 30)
    after = machine.values()
    assert (after["batches_total"], after["samples_total"], after["starved"]) == (81, 648, 0)
    assert after["wait_seconds_total"] == pytest.approx(5.5, rel=0.01)
    assert machine.values()["batches_total"] == 81


def test_a_later_session_goes_on_with_the_counters_and_between_two_there_are_none(machine, monkeypatch):
    machine.listed.add(PID)
    loader = train(Loader(machine.rank(), TRAIN, 1), 20)
    assert machine.values()["batches_total"] == 20
    end(train(loader, 5))
    machine.sessions[0].error_file.close()
    with monkeypatch.context() as ended:
        [log] = machine.watch._logs.read()
        ended.setattr(log, "engine", log.engine._replace(start=-1))
        assert machine.values()["batches_total"] == 25
    assert "batches_total" not in machine.values()
    train(Loader(machine.rank(), TRAIN, 1), 10)
    assert machine.values()["batches_total"] == 35


def test_a_call_that_hangs_counts_as_waiting_once_and_clears_nobody(machine):
    loader = train(Loader(machine.rank(), TRAIN, 1), 50)
    assert machine.values()["starved"] == 0
    since = loader.rank.t
    loader.ingest.record({"type": "waiting", "since": since, "stacks": {}}, since + 30)
    hung = machine.values()
    assert (hung["current_wait_seconds"], hung["wait_seconds_total"]) == pytest.approx((30, 30), abs=0.01)
    assert not {"starved", "lost_ratio"} & hung.keys()
    train(loader, 1, wait_s=31)
    after = machine.values()
    assert (after["current_wait_seconds"], after["wait_seconds_total"]) == pytest.approx((0, 31), abs=0.01)


def test_a_job_that_has_long_asked_for_nothing_is_not_still_called_starved(machine):
    loader = train(Loader(machine.rank(), TRAIN, 1), 50, wait_s=0.1)
    machine.sessions[0].record({"type": "notice", "text": "later", "error": False}, loader.rank.t + 100)
    values = machine.values()
    assert values["batches_total"] == 50 and "starved" not in values


def test_ranks_on_other_machines_leave_the_verdict_open(machine):
    loader = train(Loader(machine.rank(), TRAIN, 1), 50)
    loader.ingest.record({"type": "setup", "traits": {"world_size": 16}, "sites": {}, "code": {}})
    values = machine.values()
    assert (values["ranks_seen"], values["world_size"]) == (1, 16) and "starved" not in values


def test_each_job_of_a_session_has_its_own_counters_under_the_pid_that_ps_lists(machine):
    launcher, rank = os.getppid(), machine.rank()
    machine.listed.add(launcher, PID)
    train(Loader(rank, TRAIN, 1), 20)
    machine.sessions[0].pid = 2**22 + 1  # No process has it, so that job has ended.
    train(Loader(rank, TRAIN, 1), 7)
    counted = [(each.labels, each.value) for each in machine.samples() if each.name == "dltui_batches_total"]
    assert counted == [({"pid": str(launcher), "rank": "0", "loader": "train"}, 20)]


def test_labels_hold_no_words_of_the_job_and_are_few(machine):
    machine.listed.add(PID)
    rank = machine.rank()
    for name in (TRAIN, "train (Clips, train.py:30)", *(f"/data/hunter2/{number}" for number in range(40))):
        train(Loader(rank, name, 1), 1)
    samples = machine.samples()
    batches = {each.labels["loader"]: each.value for each in samples if each.name == "dltui_batches_total"}
    assert list(batches)[:4] == ["train", "train_2", "loader", "loader_2"]
    assert (len(batches), sum(batches.values())) == (MOST_LOADERS + 1, 42)
    labels = {value for each in samples for value in each.labels.values()}
    assert labels == {str(PID), "0", "ada", "inside", *batches}


def test_a_log_counts_only_once_it_has_been_caught_up_with_and_while_it_grows(machine, monkeypatch):
    train(Loader(machine.rank(), TRAIN, 1), 50)
    monkeypatch.setattr(logs, "_PATIENCE_S", 0)
    assert [machine.values() for _ in range(8)] == [{}] * 8
    monkeypatch.setattr(logs, "_PATIENCE_S", 600)
    assert machine.values()["batches_total"] == 50
    monkeypatch.setattr(logs, "SILENT_S", -1)
    assert machine.values() == {}


def test_a_log_whose_engine_is_not_that_process_is_not_read(machine):
    train(Loader(machine.rank(), TRAIN, 1), 20)
    machine.sessions[0].error_file.close()
    assert machine.values() == {}


def test_a_log_that_cannot_be_read_is_named_once_and_costs_no_other_job(machine):
    machine.rank()
    machine.sessions[0].log.write_bytes(frame({"t": 0, "type": "session", "format": FORMAT + 1}))
    train(Loader(machine.rank(), TRAIN, 1), 20)
    assert [machine.values()["batches_total"] for _ in range(2)] == [20, 20]
    [problem] = machine.problems
    assert "upgrade dltui" in problem


def test_the_manual_lists_every_metric():
    row = JobRow(1, None, "", "ada", 1, 1, 1, 1, 1, "starved", 1, 1, 1, 1)
    lane = Lane(0, "train")
    families = families_of([JobFigures(row, "inside", 0.5, {lane: Counts()}, {lane: 0})])
    manual = Path(TESTS.parent, "docs/metrics.md").read_text(encoding="utf-8")
    assert [each.samples[0].name for each in families if f"`{each.samples[0].name}`" not in manual] == []
