"""Whatever happens to dltui's workers, the job goes on with its own settings and loses no sample."""

import contextlib
import functools
import gc
import multiprocessing
import os
import signal
import subprocess
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from changing import ask, await_copies, probing, train
from loadings import SIZE, Rows
from support import until
from torch.utils.data import DataLoader

from dltui.frameworks.torch.live import attempt, crew

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This DataLoader will create")]

MORE = {2: {"workers": 3}}
LATE = 50
SETTINGS = {"scale": 1}


def is_dltuis_worker():
    return Path("/proc/self/comm").read_text() == "dltui worker\n"


def assert_went_back(changed, bare, words):
    assert changed.outcomes == ["identical", "refused"] and words in changed.answers[1]["reason"], changed.answers
    assert (changed.batches, changed.draws) == (bare.batches, bare.draws)
    assert changed.workers[-1] == changed.workers[0]


@pytest.mark.parametrize("own", [0, 1])
@pytest.mark.parametrize(
    ("fail", "words"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: os._exit(1), "died"),
        (lambda: os.kill(os.getpid(), signal.SIGSTOP), "gave nothing"),
        (lambda: os.kill(os.getppid(), signal.SIGKILL) or time.sleep(60), "died"),
    ],
)
def test_a_worker_that_fails_late_costs_no_sample(monkeypatch, fail, words, own):
    monkeypatch.setattr(crew, "LEAST_PATIENCE_S", 2 if words == "gave nothing" else 60)

    def make():
        return DataLoader(Rows(lambda _, index: index == LATE and is_dltuis_worker() and fail()), 3, num_workers=own)

    assert_went_back(train(make, MORE), train(make), words)


def test_the_jobs_own_workers_catch_up_with_kept_ones_that_died():
    def load(rows, index):
        if index == LATE and is_dltuis_worker():
            os._exit(1)
        return torch.rand(())

    def make():
        return DataLoader(Rows(load), 3, num_workers=2)

    assert_went_back(train(make, {2: {"persistent": 1}}, epochs=3), train(make, epochs=3), "died")


def test_the_datasets_own_error_reaches_the_job_at_the_same_batch():
    seen = []
    with probing() as probe, pytest.raises(ZeroDivisionError):
        for indices, _ in (loader := DataLoader(Rows(lambda _, index: 1 / (index - LATE)), 2)):
            seen += indices.tolist()
            if len(seen) == 2:
                ask(probe, loader, workers=2)
            await_copies(probe)
    assert seen == list(range(LATE))


def test_what_the_loading_does_only_rarely_is_left_to_the_job():
    def make():
        return DataLoader(Rows(lambda rows, index: bool(index == LATE and rows.bad.add(index)), bad=set()), 3)

    changed = train(make, MORE)
    assert_went_back(changed, train(make), "begun to change dataset.bad")
    assert changed.loader.dataset.bad == {LATE}


EDITS = {
    "dataset.size_now": lambda rows: vars(rows).update(size_now=2),
    "dataset.labels": lambda rows: rows.labels.__setitem__(LATE, 1),
    "dataset.array": lambda rows: rows.array.__setitem__(LATE, 1),
    "dataset.model": lambda rows: torch.nn.init.ones_(rows.model.weight),
    "SETTINGS": lambda rows: SETTINGS.update(scale=2),
    "dataset.mapped": lambda rows: rows.mapped.__setitem__(LATE, 1),
    "stage.txt": lambda rows: Path("stage.txt").write_text("22"),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_in_mid_epoch_shows_in_the_very_next_batch(name):
    def load(rows, index):
        held = [rows.size_now, rows.labels[index], rows.array[index], rows.model.weight.item(), rows.mapped[index]]
        return [*held, SETTINGS["scale"], Path("stage.txt").read_text()]

    def make():
        SETTINGS["scale"] = Path("stage.txt").write_text("1")
        arrays = {"array": np.zeros(9000), "mapped": np.memmap("mapped", "f4", "w+", shape=SIZE)}
        return DataLoader(Rows(load, size_now=1, labels=[0] * 2000, model=torch.nn.Linear(1, 1), **arrays), 3)

    def step(loader, epoch, number):
        if number == 15:
            EDITS[name](loader.dataset)

    assert_went_back(train(make, MORE, 1, step), train(make, None, 1, step), name)


def test_an_edit_as_an_epoch_begins_keeps_the_change():
    def make():
        return DataLoader(Rows(lambda rows, index: rows.epoch, epoch=0), 3)

    def step(loader, epoch, number):
        loader.dataset.epoch = epoch

    changed = train(make, MORE, 3, step)
    assert changed.outcomes == ["identical"] and changed.batches == train(make, None, 3, step).batches


def test_workers_that_cannot_start_leave_the_loader_as_it_was(monkeypatch):
    def fail():
        raise OSError("no memory")

    def step(loader, epoch, number):
        if number == 19:
            monkeypatch.setattr(os, "fork", fail)

    def make():
        return DataLoader(Rows(), 3, True)

    assert_went_back(train(make, MORE, step=step), train(make), "no memory")


def test_a_worker_holds_no_pipe_and_no_file_lock_of_the_jobs():
    with probing() as probe, open("lock", "w") as lock:
        subprocess.run(["flock", str(lock.fileno())], pass_fds=[lock.fileno()], check=True)
        reader = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        for step, _ in enumerate(loader := DataLoader(Rows(), 2)):
            if step == 1:
                ask(probe, loader, workers=2)
            await_copies(probe)
            if step == 20:
                reader.stdin.close(), lock.close()
                assert probe.dataloaders.has_changed_any and reader.wait(30) == 0
                subprocess.run(["flock", "-w", "30", "lock", "true"], check=True)


def test_a_signal_to_the_whole_job_runs_its_handler_once():
    def step(loader, epoch, number):
        if number == 12:
            for process in (job, *(set(job.children(recursive=True)) - earlier)):
                with contextlib.suppress(psutil.NoSuchProcess):  # The copies of the trial are just ending.
                    process.send_signal(signal.SIGUSR1)

    job = psutil.Process()
    earlier = set(job.children(recursive=True))
    before = signal.signal(signal.SIGUSR1, lambda *_: Path(f"saved-by-{os.getpid()}").touch())
    try:
        changed = train(lambda: DataLoader(Rows(), 3), MORE, 1, step)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert changed.outcomes == ["identical"] and [each.name for each in Path().glob("saved-*")] == [
        f"saved-by-{job.pid}"
    ]


def test_a_signal_handlers_exception_reaches_the_job_and_costs_no_sample():
    def expire(*_):
        raise TimeoutError

    def load(rows, index, job=os.getpid()):  # noqa: B008
        if index == LATE and is_dltuis_worker():
            until(Path("waiting").exists)
            time.sleep(0.5), os.kill(job, signal.SIGUSR1), time.sleep(0.5)
        return 0

    before, seen = signal.signal(signal.SIGUSR1, expire), []
    try:
        with probing() as probe:
            iterator = iter(loader := DataLoader(Rows(load), 2, num_workers=1))
            with pytest.raises(TimeoutError):
                for indices, _ in iterator:
                    seen += indices.tolist()
                    if len(seen) == 2:
                        ask(probe, loader, workers=2)
                    await_copies(probe)
                    if len(seen) == LATE:
                        Path("waiting").touch()
            seen += [index for indices, _ in iterator for index in indices.tolist()]
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert seen == list(range(SIZE))


def in_use():
    job = psutil.Process()
    return len(job.children(recursive=True)) + job.num_fds() + job.num_threads()


@pytest.mark.parametrize("own", [0, 1])
def test_sixteen_workers_leave_nothing_behind(monkeypatch, own):
    def make():
        return DataLoader(Rows(lambda *_: torch.zeros(9), size=120), 2, num_workers=own)

    a_minute_later = threading.Event()  # One thread sleeps until the verdict expires.
    monkeypatch.setattr(attempt, "sleep", lambda _: a_minute_later.wait())
    train(make, epochs=1), multiprocessing.active_children(), gc.collect()
    before = in_use()
    gc.disable()
    changed = train(make, {2: {"workers": 16}}, step=lambda loader, epoch, number: (epoch, number) == (1, 5))
    assert changed.outcomes == ["identical"]
    del changed
    a_minute_later.set()
    until(lambda: in_use() <= before)


@pytest.mark.skipif(not hasattr(torch, "accelerator"), reason="torch has accelerator from 2.6 on")
def test_batches_are_pinned_in_a_thread_as_the_jobs_own_were(monkeypatch):
    stand_ins = {"is_available": lambda: True, "current_device_index": int, "set_device_index": int}
    for name, stand_in in (stand_ins | {"current_accelerator": lambda: torch.device("cuda")}).items():
        monkeypatch.setattr(torch.accelerator, name, stand_in)
    pinned_in, threads = [], torch.get_num_threads()
    monkeypatch.setattr(
        torch.Tensor, "pin_memory", lambda tensor, *_: pinned_in.append(threading.get_ident()) or tensor
    )
    changed = train(lambda: DataLoader(range(SIZE), 3, num_workers=1, pin_memory=True), MORE, 1)
    torch.set_num_threads(threads)
    assert changed.outcomes == ["identical"] and sum(changed.batches, []) == list(range(SIZE))  # noqa: RUF017
    assert len(pinned_in) == 20 and len(set(pinned_in) - {threading.get_ident()}) == 2


@pytest.mark.parametrize("own", [0, 1])
def test_a_change_keeps_nothing_alive_that_the_job_has_replaced(own):
    replaced = []

    def step(loader, epoch, number):
        if number == 19:
            replaced.append(weakref.ref(loader.dataset.array))
            loader.dataset.array = np.zeros(3)
        if (epoch, number) == (2, 5):
            assert [each() for each in replaced] == [None, None]

    changed = train(lambda: DataLoader(Rows(array=np.zeros(3)), 3, num_workers=own), MORE, 3, step)
    assert changed.outcomes == ["identical"]


def test_kept_workers_serve_no_cached_file_that_has_been_rewritten():
    class Cached(Rows):
        @functools.cache  # noqa: B019
        def __getitem__(self, index):
            return Path(f"{index}.label").read_text()

    def make():
        for index in range(SIZE):
            Path(f"{index}.label").write_text("old")
        return DataLoader(Cached(), 3, num_workers=1)

    def step(loader, epoch, number):
        if (epoch, number) == (1, 19):
            Path(f"{LATE}.label").write_text("newer")

    assert_went_back(train(make, {2: {"persistent": 1}}, 3, step), train(make, None, 3, step), "old contents")
