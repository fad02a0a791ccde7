"""Small datasets and samplers, each with one trait that decides whether other workers may load it."""

import itertools
import multiprocessing
import os
import random
import socket
import subprocess
import threading
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import get_worker_info

SIZE = 60
MODULES_GENERATOR = np.random.default_rng()


class Rows:
    """Each sample is its index, with what `load` gives for it."""

    def __init__(self, load=lambda rows, index: 0, size=SIZE, **held):
        self.load, self.size = load, size
        vars(self).update(held)

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return index, self.load(self, index)


class Jitter:
    """It notes what it has drawn, as the transforms of MONAI and albumentations do."""

    def __init__(self):
        self.generator, self.last = np.random.RandomState(0), None

    def __call__(self):
        self.last = self.generator.rand()
        return self.last


def records():
    Path("records").write_bytes(b"".join(b"%08d" % index * 2048 for index in range(SIZE)))
    return "records"


def read_record(rows, index):
    rows.file.seek(index * 16384)
    return int(rows.file.read(8))


def read_with_own_handle(rows, index):
    if rows.pid != os.getpid():
        rows.file, rows.pid = open("records", "rb"), os.getpid()  # noqa: SIM115
    return read_record(rows, index)


def count_calls(rows, index):
    rows.calls += 1
    return rows.calls


def count_in_shared_memory(rows, index):
    rows.counter.value += 1
    return 0


def over_a_connection():
    ours, servers = socket.socketpair()

    def serve():
        while request := servers.recv(8):
            servers.sendall(request)

    def ask(rows, index):
        rows.connection.sendall(b"%8d" % index)
        return int(rows.connection.recv(8))

    threading.Thread(target=serve, daemon=True).start()
    return Rows(ask, connection=ours)


def by_way_of_one_file(rows, index):
    Path("scratch").write_text(str(index))
    return int(Path("scratch").read_text())


def by_way_of_another_program(rows, index):
    subprocess.run(f"echo {index} > scratch", shell=True, check=True)
    return int(Path("scratch").read_text())


def consuming_files():
    for index in range(SIZE):
        Path(f"{index}.sample").touch()
    return Rows(lambda rows, index: os.remove(f"{index}.sample") or 0)


def start_a_process(rows, index):
    process = multiprocessing.get_context("fork").Process(target=int)
    process.start(), process.join()
    return 0


def log_each_sample(rows, index):
    with open("log", "a") as log:
        print(index, file=log)
    return 0


def mix_with_earlier_ones(rows, index):
    rows.recent = [*rows.recent[-7:], index]
    return random.choice(rows.recent) + random.random()


def endless_numbers():
    return (number for number in itertools.count())


PLAIN = {
    "plain": Rows,
    "a handle for each process": lambda: Rows(read_with_own_handle, pid=records()),
    "a mapped file": lambda: Rows(lambda rows, index: int(rows.map[index]), map=np.memmap(records(), mode="r")),
    "a log": lambda: Rows(log_each_sample),
    "paths": lambda: Rows(lambda rows, index: len(str(rows.paths[index])), paths=[Path("a", "b") for _ in range(SIZE)]),
}
RANDOM = {
    "torch": lambda: Rows(lambda rows, index: torch.rand((), dtype=torch.float64)),
    "python and numpy": lambda: Rows(lambda rows, index: random.random() + np.random.rand()),
    "seeded anew": lambda: Rows(lambda rows, index: random.seed() or random.random()),
    "its own generator": lambda: Rows(lambda rows, index: rows.own.random(), own=random.Random(0)),
    "a module's generator": lambda: Rows(lambda rows, index: MODULES_GENERATOR.random()),
    "a transform's generator": lambda: Rows(lambda rows, index: rows.jitter(), jitter=Jitter()),
}
UNFIT = {
    "a shared handle": (lambda: Rows(read_record, file=open(records(), "rb")), "share its position"),  # noqa: SIM115
    "a file that the job writes": (
        lambda: Rows(lambda rows, index: os.pread(rows.file, 1, index)[0], file=os.open(records(), os.O_RDWR)),
        "open for writing",
    ),
    "a connection": (over_a_connection, "writes to a connection"),
    "a position": (lambda: Rows(count_calls, calls=0), "keeps state in dataset.calls"),
    "a hidden position": (lambda: Rows(lambda rows, _: next(rows.rest), rest=endless_numbers()), "loaded before it"),
    "notes": (lambda: Rows(lambda rows, index: rows.seen.append(index) or 0, seen=[]), "changes dataset.seen"),
    "a shared counter": (lambda: Rows(count_in_shared_memory, counter=multiprocessing.Value("i")), "share"),
    "the worker's number": (lambda: Rows(lambda *_: getattr(get_worker_info(), "id", 0)), "one worker to the next"),
    "being a worker": (lambda: Rows(lambda *_: get_worker_info() is None), "another batch[1]"),
    "one scratch file": (lambda: Rows(by_way_of_one_file), "each other's way"),
    "files that it uses up": (consuming_files, "removes or replaces"),
    "a process of its own": (lambda: Rows(start_a_process, size=18), "daemonic processes"),
}
"""Each with some words of the reason, for a loader that has no workers."""


class Passes:
    """Its epochs are cut from endless passes, each shuffled as it is reached."""

    def __init__(self, generator=None, size=SIZE):
        passes = (torch.randperm(size, generator=generator).tolist() for _ in itertools.count())
        self.indices = itertools.chain.from_iterable(passes)

    def __iter__(self):
        return itertools.islice(self.indices, SIZE)


class Resumable:
    """It keeps its place for a checkpoint."""

    place = 0

    def __iter__(self):
        for self.place in range(SIZE):
            yield SIZE - 1 - self.place


class Steered:
    """The training tells it what to give."""

    offset = 0

    def __iter__(self):
        return ((index + self.offset) % SIZE for index in range(SIZE))


class Repeating(torch.utils.data.DataLoader):
    """One iterator serves all of its epochs, as in Ultralytics and timm."""

    iterator = None

    def __iter__(self):
        if self.iterator is None:
            self.iterator = self._get_iterator()
        return (next(self.iterator) for _ in range(20))
