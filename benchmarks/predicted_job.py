"""Training jobs in which each change that `dltui whatif` predicts can really be made.

    python benchmarks/predicted_job.py jpeg workers=2 faster.decode=3

A stage repeats a fixed piece of work, so that making it three times faster is doing a third of the repeats.
"""

import argparse
import io
import json
import multiprocessing
import os
import tempfile
import time
from dataclasses import dataclass, field, replace

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image
from torch.utils.data import DataLoader, Dataset

import dltui

WARM_UP_S = 0.8
BATCH_SIZE = 8


def make_jpeg():
    rng = np.random.default_rng(0)
    coarse = Image.fromarray(rng.integers(0, 240, (12, 16, 3), dtype=np.uint8)).resize((448, 336))
    file = io.BytesIO()
    Image.fromarray(np.asarray(coarse) + rng.integers(0, 16, (336, 448, 1), dtype=np.uint8)).save(file, "JPEG")
    return file.getvalue()


JPEG = make_jpeg()
PICTURE = Image.open(io.BytesIO(JPEG)).convert("RGB")
SIGNAL = np.random.default_rng(0).standard_normal(16_384)
SENTENCE = "The quick brown fox, tired of waiting, jumps over the lazy loader. " * 40


def decode(repeats):
    for _ in range(round(repeats)):
        Image.open(io.BytesIO(JPEG)).load()


def resize(repeats):
    for _ in range(round(repeats)):
        PICTURE.resize((112, 112), Image.Resampling.BILINEAR)


def parse(repeats):
    counts = {}
    for _ in range(round(repeats)):
        for word in SENTENCE.split():
            word = word.strip(",.").lower()
            counts[word] = counts.get(word, 0) + 1


def spectrum(repeats):
    for _ in range(round(repeats)):
        np.log1p(np.abs(np.fft.rfft(SIGNAL)))


def read(milliseconds):
    if milliseconds:
        time.sleep(milliseconds / 1000)


@dataclass
class Setup:
    stages: dict  # each stage's function, and how much of it a sample takes
    workers: int
    step_ms: float
    prefetch: int = 2
    cores: int = 2
    length: int = 50_000
    tail: float = 1  # one sample in 50 takes this many times as much
    start_ms: float = 0  # what a new worker waits for
    step_parses: int = 0  # work on the CPU in each step
    ranks: int = 1
    last_rank: float = 1  # the last rank's samples take this many times as much
    faster: dict = field(default_factory=dict)

    def changed(self, changes):
        setup = self
        for change in changes:
            name, value = change.split("=")
            if name.startswith("faster."):
                setup = replace(setup, faster={**setup.faster, name.removeprefix("faster."): float(value)})
            else:
                setup = replace(setup, **{name: float(value) if name == "step_ms" else int(value)})
        return setup


LOADERS = {
    "jpeg": Setup({decode: 6, resize: 2}, workers=1, step_ms=15),
    "python": Setup({parse: 90}, workers=2, step_ms=10),
    "numpy": Setup({spectrum: 24}, workers=1, step_ms=60),
    "storage": Setup({read: 15}, workers=2, step_ms=15),
    "mixed": Setup({read: 8, decode: 6, parse: 24}, workers=2, step_ms=15),
    "heavy_tail": Setup({read: 2}, workers=2, step_ms=20, tail=80),
    "short_epochs": Setup({read: 6}, workers=2, step_ms=15, length=96, start_ms=100),
    "busy_step": Setup({decode: 12}, workers=1, step_ms=0, step_parses=400),
    "two_ranks": Setup({read: 5}, workers=1, step_ms=25, ranks=2, last_rank=2),
}


class Samples(Dataset):
    def __init__(self, setup, rank):
        self.setup, self.rank = setup, rank

    def __len__(self):
        return self.setup.length

    def __getitem__(self, index):
        setup = self.setup
        scale = 1
        if index % 50 == 0:
            scale *= setup.tail
        if self.rank == setup.ranks - 1:
            scale *= setup.last_rank
        for stage, amount in setup.stages.items():
            with dltui.span(stage.__name__):
                stage(amount * scale / setup.faster.get(stage.__name__, 1))
        return torch.rand(256)


def train(rank, setup, seconds, folder):
    if setup.ranks > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", f"file://{folder}/store", world_size=setup.ranks, rank=rank)
    torch.manual_seed(rank)
    loader = DataLoader(
        Samples(setup, rank),
        BATCH_SIZE,
        shuffle=True,
        num_workers=setup.workers,
        prefetch_factor=setup.prefetch if setup.workers else None,
        worker_init_fn=lambda _: read(setup.start_ms),
    )
    began = time.perf_counter()
    warm = None
    samples = 0
    over = False
    while not over:
        for number, batch in enumerate(loader, 1):
            read(setup.step_ms)
            parse(setup.step_parses)
            now = time.perf_counter()
            # Short epochs are measured whole, so that their starts count in proportion.
            at_boundary = len(loader) > 100 or number == len(loader)
            if warm is not None:
                samples += len(batch)
                over = at_boundary and now - warm > seconds
            elif at_boundary and now - began > WARM_UP_S:
                warm = now
            if setup.ranks > 1:
                votes = torch.tensor(int(over))
                dist.all_reduce(votes)
                over = bool(votes)
            if over:
                break
    if rank == 0:
        with open(f"{folder}/rate", "w") as file:
            file.write(str(samples / (now - warm)))
    if setup.ranks > 1:
        dist.destroy_process_group()


def measure(name, changes, seconds):
    """One rank's samples/s. The job runs in forks, which saves importing torch again."""
    setup = LOADERS[name].changed(changes)
    cores = sorted(os.sched_getaffinity(0))[: setup.cores]

    def start(rank, folder):
        os.sched_setaffinity(0, cores)
        multiprocessing.set_start_method("fork", force=True)
        torch.set_num_threads(1)
        train(rank, setup, seconds, folder)

    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(start, (folder,), setup.ranks, start_method="fork")
        with open(f"{folder}/rate") as file:
            return float(file.read())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("loader", choices=LOADERS)
    parser.add_argument("changes", nargs="*", metavar="CHANGE")
    parser.add_argument("--seconds", type=float, default=7 - WARM_UP_S, help="of measuring, after the warm-up")
    arguments = parser.parse_args()
    print(json.dumps({"samples_per_s": round(measure(arguments.loader, arguments.changes, arguments.seconds), 1)}))
