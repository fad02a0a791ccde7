"""A job that trains on is neither called stuck nor cleared by workers that it does not use."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from running_jobs import attached, attached_until, forked, may_trace
from support import until, write
from warm import warm_processes  # noqa: F401

from dltui.engine.outside.stillness import Stillness
from dltui.engine.system import processes, procfs
from dltui.engine.system.training_jobs import job_of

BESIDE_IDLE_WORKERS = """
    import faulthandler, pathlib, time, torch
    from torch.utils.data import DataLoader

    class Slow:
        def __len__(self):
            return 10**6
        def __getitem__(self, index):
            time.sleep(0.1)
            return index

    faulthandler.enable()
    without_a_name = lambda _: torch.multiprocessing._set_thread_name("python")
    val_loader = DataLoader(range(8), 2, num_workers=2, persistent_workers=True, worker_init_fn=without_a_name)
    list(val_loader)
    for batch in DataLoader(Slow()):
        pathlib.Path("ready").touch()
"""


def stall_of(monkeypatch, wakes_every_s, busy=False, worker_age_s=100):
    """When a rank with workers is found to have stalled, after 20 s in which it asks them for nothing."""
    crew = SimpleNamespace(busy={2} if busy else set(), workers=[SimpleNamespace(age_s=worker_age_s)])
    observer = SimpleNamespace(pid=1, began=0, longest_gap_s=0.1, asked_at=0.5, can_count=True, crews=[crew])
    observer.process = SimpleNamespace(state="S")
    stillness, since = Stillness(observer), None
    for now in range(1, 21):
        schedule = procfs.Schedule(0, 0, 1 + int(now / wakes_every_s))
        monkeypatch.setattr(procfs, "schedule", lambda pid, schedule=schedule: schedule)
        since = stillness.since(now)
    return since


def test_only_a_rank_that_stands_still_or_waits_for_its_workers_is_stuck(monkeypatch):
    assert stall_of(monkeypatch, wakes_every_s=0.03) is None
    assert stall_of(monkeypatch, wakes_every_s=0.03, busy=True, worker_age_s=0.1) is None
    assert stall_of(monkeypatch, wakes_every_s=0.03, busy=True) == 0.5
    assert stall_of(monkeypatch, wakes_every_s=5) == stall_of(monkeypatch, wakes_every_s=1000) == 1


@pytest.mark.slow
def test_what_a_child_has_read_is_not_its_parents():
    def read():
        return processes.describe(procfs.stat(os.getpid()))["read"]

    before = read()
    subprocess.run([sys.executable, "-c", "f = open('/dev/zero', 'rb'); [f.read(2**20) and 0 for _ in range(500)]"])
    assert read() - before < 2**20


@pytest.mark.slow
def test_a_loader_without_workers_beside_idle_ones():
    with forked(write("train.py", BESIDE_IDLE_WORKERS)) as job:
        until(Path("ready").exists)
        assert [rank.workers for rank in job_of(job.pid).ranks] == [2]
        [outside], _ = attached(job.pid, "outside", 2)
        assert (outside["state"], outside["batches_per_s"]) == ("unclear", None)
        if may_trace(job.pid):
            [stacks], _ = attached_until(
                job.pid, "stacks", lambda seen: seen[0]["state"] != "unclear" and seen[0]["batches_per_s"]
            )
            assert (stacks["state"], stacks["knobs"]) == ("starved", {"workers": 0})
            assert 0 < stacks["batches_per_s"] < 15
