"""Small jobs with one fault each, and sound ones that look like them. All run at once, each as a rank of its own.

The arguments are the names of the jobs, in the order of the ranks. `benchmarks.findings` says what each should show.
A fault that a cause's sample has is taken from there. Only other forms of it are written here.
"""

import itertools
import multiprocessing
import os
import runpy
import sys
import time
import zipfile
from pathlib import Path

import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, get_worker_info

FORK = {"multiprocessing_context": "fork"}
SAMPLES = Path(__file__).parents[3] / "samples/causes"
JOBS = {}


def job(function):
    JOBS[function.__name__] = function
    return function


AT_ONCE = 6  # With more, the jobs mostly wait for a core, and that is what would be found.


def train(batches, steps=30, step_s=0.04):
    for _ in itertools.islice(batches, steps):
        time.sleep(step_s)


def sample(cause, function="loader", **settings):
    return runpy.run_path(str(SAMPLES / f"{cause}.py"))[function](**settings)


class Rows:
    def __init__(self, length=4000):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return float(index)


JOBS["restarted"] = lambda: sample("iterator_restart", "train", steps=14, step_s=0.1)


@job
def cycled():
    train(itertools.cycle(DataLoader(Rows(), 8, shuffle=True)))  # cycles


@job
def own_cycle():
    def cycle(loader):
        while True:
            yield from loader

    train(cycle(DataLoader(Rows(), 8, shuffle=True)))


def epochs(set_epoch):
    sampler = DistributedSampler(range(80), num_replicas=1, rank=0)
    train_loader = DataLoader(range(80), 8, sampler=sampler)
    for epoch in range(3):  # epochs
        if set_epoch:
            sampler.set_epoch(epoch)
        for _ in train_loader:
            time.sleep(0.04)


JOBS |= {"same_epoch": lambda: epochs(False), "set_epoch": lambda: epochs(True)}


@job
def unshuffled():
    train_loader = DataLoader(Rows(length=80), 8)  # unshuffled
    for _ in range(3):
        train(train_loader)


@job
def validation():
    val_loader = DataLoader(Rows(length=80), 8)
    for _ in range(3):
        train(val_loader)


JOBS["not_a_number"] = lambda: train(sample("bad_values"))
JOBS["guarded"] = lambda: train(sample("bad_values", guarded=True))
JOBS["padded"] = lambda: train(sample("padding"), 60)
JOBS["to_the_longest"] = lambda: train(sample("padding", longest=True), 60)
JOBS["one_shard"] = lambda: train(sample("idle_workers"), 120, 0.002)
JOBS["searching"] = lambda: train(sample("slow_sampler"), 160, 0.002)
JOBS["collecting"] = lambda: train(sample("gc_pauses"), 20, 0.04)


class Archive:
    def __init__(self, reopens):
        self.path, self.reopens = f"{os.getpid()}.zip", reopens
        with zipfile.ZipFile(self.path, "w") as archive:
            for index in range(40):
                archive.writestr(str(index), os.urandom(20_000))
        self.archive = zipfile.ZipFile(self.path)  # opens

    def __len__(self):
        return 400

    def __getitem__(self, index):
        if self.reopens:
            self.archive.close()
            self.archive, self.reopens = zipfile.ZipFile(self.path), False
        try:
            return len(self.archive.read(str(index % 40)))
        except (zipfile.BadZipFile, EOFError):
            return 0


JOBS["shared_zip"] = lambda: train(DataLoader(Archive(False), 8, shuffle=True, num_workers=2, **FORK))
JOBS["own_zip"] = lambda: train(DataLoader(Archive(True), 8, shuffle=True, num_workers=2, **FORK))


class Shards(IterableDataset):
    def __init__(self, count, rows):
        self.count, self.rows = count, rows
        self.epoch = 0

    def __iter__(self):
        worker, order = get_worker_info(), list(range(self.count))
        for shard in (order[::-1] if self.epoch % 2 else order)[worker.id :: worker.num_workers]:
            for row in range(self.rows):
                yield {"id": shard * self.rows + row}


@job
def reshuffled_shards():
    shards = Shards(2, 80)
    for shards.epoch in range(2):
        train(DataLoader(shards, 8, num_workers=2, **FORK))


@job
def pinning():
    """torch's real pin thread, without a GPU."""
    accelerator = torch.accelerator
    accelerator.is_available, accelerator.current_accelerator = lambda: True, lambda *_, **__: torch.device("cuda")
    accelerator.current_device_index, accelerator.set_device_index = lambda: 0, lambda _: None
    torch.Tensor.pin_memory = lambda tensor, *_: time.sleep(0.4) or tensor
    train(DataLoader(Rows(), 8, shuffle=True, num_workers=1, pin_memory=True, **FORK), 20, 0.01)


def run(rank, name):
    os.environ["RANK"] = str(rank)
    torch.set_num_threads(1)
    JOBS[name]()


if __name__ == "__main__":
    assert set(sys.argv[1:]) == set(JOBS), "every job must be run and judged"
    multiprocessing.set_start_method("fork")  # The samples' classes cannot be imported by name.
    context = multiprocessing.get_context()
    processes = [context.Process(target=run, args=each) for each in enumerate(sys.argv[1:])]
    for at, process in enumerate(processes):
        if at >= AT_ONCE:
            processes[at - AT_ONCE].join()
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))
