"""From what /proc and py-spy give to figures, without a process."""

import os
from types import SimpleNamespace

import pytest
from support import write

from dltui.analysis.from_outside import state_from_outside
from dltui.engine.attach.spied_stacks import StackReader
from dltui.engine.attach.spy import parse_record
from dltui.engine.outside import feeders
from dltui.engine.outside.crew import Crew, Tally
from dltui.engine.outside.stillness import Stillness
from dltui.engine.system import procfs
from dltui.frameworks import Framework
from dltui.frameworks.torch.spec import Torch
from dltui.model.stack_samples import StackSample
from dltui.session.totals import Totals

TORCH = "/env/lib/python3.14/site-packages/torch"
NEXT = f"_BaseDataLoaderIter.__next__ ({TORCH}/utils/data/dataloader.py:7)"
UTILS = f"{TORCH}/utils/data/_utils"
FETCH = f"_worker_loop ({UTILS}/worker.py:3);_MapDatasetFetcher.fetch ({UTILS}/fetch.py:5)"


def counted(monkeypatch, *polls, framework=Torch):
    """Each poll has the sizes of the messages that one feeder has written since the last."""
    writes = []
    monkeypatch.setattr(procfs, "io", lambda *_: procfs.Io(sum(writes), 0, len(writes), 0))
    feeder, total = feeders.Feeder(1, procfs.stat(os.getpid()), is_new=True), 0
    for sizes in polls:
        writes += [part for size in sizes for part in ((4, size - 4) if size > 16388 else (size,))]
        total += feeders.count_batches([feeder], framework())
    return total


@pytest.mark.parametrize("size", [53, 300, 9000, 17_000, 90_000])
def test_each_batch_counts_once_however_long_its_indices_are(monkeypatch, size):
    assert counted(monkeypatch, [size], [size] * 2, [], [size], [size] * 3) == 7


def test_the_messages_that_end_a_worker_or_begin_its_epoch_are_no_batches(monkeypatch):
    assert counted(monkeypatch, [53, 53], [54], [], [85, 53, 52], [53], [8]) == 6


def test_every_message_is_a_batch_for_a_framework_that_declares_no_others(monkeypatch):
    assert counted(monkeypatch, [53, 53], [54], [], [85, 53, 52], [53], [8], framework=Framework) == 8


@pytest.mark.parametrize(
    ("seen", "state"),
    [
        ({"looks": 5, "behind": 5}, "unclear"),
        ({"looks": 100, "behind": 95, "idle_looks": 100, "idle": 2}, "starved"),
        ({"looks": 100, "behind": 0, "idle_looks": 100, "idle": 1}, "starved"),  # at prefetch 1
        ({"looks": 100, "behind": 2, "idle_looks": 100, "idle": 60}, "keeping_up"),
        ({"looks": 100, "unread": 95, "idle_looks": 100, "idle": 90}, "starved"),  # by the pin thread
        ({"looks": 100, "behind": 30, "idle_looks": 100, "idle": 40}, "unclear"),
        ({"looks": 100, "behind": 0, "unpinned": 100, "waiting": 50}, "starved"),
        ({"looks": 100, "behind": 0, "unpinned": 100, "waiting": 1, "ready": 95}, "keeping_up"),
        ({"looks": 100, "unpinned": 100, "ready": 95, "starting": 4e9, "watched": 1e10}, "starved"),
    ],
)
def test_the_state_from_proc_alone_never_gives_a_wait(seen, state):
    totals = Totals(counts={f"seen.{name}": amount for name, amount in seen.items()})
    assert (state_from_outside(totals), totals.wait_share) == (state, None)


def reader():
    return StackReader(procfs.stat(os.getpid())._replace(start=2**60))


def test_the_wait_is_the_training_threads():
    main = "thread (5): MainThread;main (/job/train.py:9)"
    stacks = parse_record(
        5, f"py-spy> Sampling\n{main};{NEXT} 30\n{main} 70\nthread (6): Feeder;wait (/x/threading.py:1) 100"
    )
    reading = reader().of_consumer(stacks, has_workers=True)
    assert reading.counts == {"spied.stacks": 100, "spied.waiting": 30}
    assert reading.setup["sites"] == {"iterated": "train.py:9"}


def test_a_lone_thread_without_a_name_is_the_trainings():
    main = "thread (0x7F00);main (/job/train.py:9)"
    reading = reader().of_consumer(parse_record(5, f"{main};{NEXT} 30\n{main} 70"), has_workers=False)
    assert reading.counts == {"spied.stacks": 100, "spied.waiting": 30}


def test_no_wait_is_given_for_a_thread_that_loads_ahead_or_where_no_loader_shows():
    main = "thread (5): MainThread;main (/job/train.py:9) 100"
    ahead = parse_record(5, f"{main}\nthread (6): Thread-1;run (/job/ahead.py:2);{NEXT} 100")
    assert not reader().of_consumer(ahead, has_workers=True).counts
    assert not reader().of_consumer(parse_record(5, main), has_workers=False).counts


def test_a_workers_stack_names_the_users_line_and_not_its_parents_frames():
    script = write("data.py", "def get():\n    return Image.open(path).convert('RGB')\n")
    decode = "Image.convert (/env/lib/python3.14/site-packages/PIL/Image.py:9)"
    inherited = f"thread (8): MainThread;main (/job/train.py:9);{NEXT}"
    reading = reader().of_worker(
        parse_record(8, f"{inherited};{FETCH};Photos.get ({script}:2);{decode} 12\n{inherited} 50")
    )
    assert reading.stacks == {StackSample("loading", "data.py:2 in get", ("PIL.Image.Image.convert",), "fetch").key: 12}
    assert reading.setup["code"] == {"data.py:2": "return Image.open(path).convert('RGB')"}


def test_a_busy_worker_stays_busy_between_rare_looks():
    crew = Crew(os.getpid(), Torch())
    crew.workers, crew.has_served = [procfs.stat(os.getpid())], True
    crew._indices, crew._shows_sleep = {os.getpid(): SimpleNamespace(backlog=lambda: 53)}, True
    crew.take_work(0.5, is_in_use=True)
    crew.look(Tally())
    assert [crew.take_work(0.5, is_in_use=True)["fetch.wall"] for _ in range(3)] == [5e8] * 3
    assert not crew.take_work(0.5, is_in_use=False)


def stalled(monkeypatch, workers):
    """A rank that has stood still from 1 s to 20 s, and has then begun to run."""
    monkeypatch.setattr(procfs, "schedule", lambda pid: procfs.Schedule(0, 0, 9))
    observer = SimpleNamespace(pid=1, began=0, longest_gap_s=0.3, process=SimpleNamespace(state="S"))
    observer.crews = [SimpleNamespace(pids=workers, busy=set(), workers=[])] * bool(workers)
    observer.can_count, observer.asked_at = bool(workers), 1 if workers else None
    stillness = Stillness(observer)
    assert (stillness.since(1), stillness.since(20)) == (None, 1)
    observer.process.state, observer.can_count = "R", False
    assert stillness.since(21) is None
    return observer, stillness


def test_a_stall_ends_at_once_with_a_batch(monkeypatch):
    observer, stillness = stalled(monkeypatch, workers=[2])
    observer.asked_at = 21
    assert stillness.has_gone_on(21)


def test_a_stall_lasts_while_its_workers_are_stopped_and_its_process_dies(monkeypatch):
    observer, stillness = stalled(monkeypatch, workers=[2])
    assert not stillness.has_gone_on(60)
    observer.crews = []
    assert not stillness.has_gone_on(62)
    observer.process.state = "Z"
    assert not stillness.has_gone_on(90)


@pytest.mark.parametrize("workers", [[], [2]])
def test_a_stall_ends_once_the_job_has_run_for_a_while_without_workers(monkeypatch, workers):
    observer, stillness = stalled(monkeypatch, workers)
    observer.crews = []
    assert [stillness.has_gone_on(now) for now in (21, 26)] == [False, True]
