"""Mixtures of faults that no cause's sample has, and healthy loaders that look like them. Each setting plants one."""

import hashlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate, get_worker_info

SHARED_GENERATOR = random.Random(1)


def spend(kind, ms):
    if kind == "sleep":
        time.sleep(ms / 1000)
    elif kind == "python":
        end = time.thread_time() + ms / 1000
        while time.thread_time() < end:
            sum(range(200))
    elif kind == "hash":
        hashlib.sha512(bytes(int(ms * 500_000)))
    elif kind == "matmul":
        torch.ones(int(200 * ms ** (1 / 3)), 400) @ torch.ones(400, 400)


class Planted(Dataset):
    def __init__(self, knobs):
        self.knobs = knobs
        self.kept = {}
        self.pool = None
        self.table = [[str(row)] for row in range(knobs["python_rows"])]

    def __len__(self):
        return self.knobs["length"]

    def __getitem__(self, index):
        k = self.knobs
        if k["pool"]:
            self.pool = self.pool or ThreadPoolExecutor(k["pool"])
            list(self.pool.map(spend, [k["work"]] * k["pool"], [k["ms"]] * k["pool"]))
        elif k["slow_every"] and index % k["slow_every"] == 7:
            spend(k["work"], k["slow_ms"])
        else:
            spend(k["work"], k["ms"])
        if k["sleep_ms"]:
            spend("sleep", k["sleep_ms"])
        if k["keep_kb"] and index % k["keep_most"] not in self.kept:
            self.kept[index % k["keep_most"]] = b"x" * (1000 * k["keep_kb"])
        for _ in range(k["python_rows"] // 2000):
            random.choice(self.table)[0]
        draw = {"module": SHARED_GENERATOR.random, "global": np.random.rand, "none": float}
        return torch.zeros(k["floats"]) + draw[k["noise"]](), 0 if k["constant"] else index % 10


def indexed(
    work="sleep", ms=0.2, sleep_ms=0.0, length=200_000, slow_every=0, slow_ms=0.0, pool=0, keep_kb=0, keep_most=10**9,
    python_rows=0, noise="none", floats=16, constant=False, collate="default", collate_ms=0.0, start="",
):  # fmt: skip
    knobs = dict(locals())

    def collated(samples):
        if collate in ("sleep", "python"):
            spend(collate, collate_ms)
        if collate == "numpy":
            return np.stack([sample[0].numpy() for sample in samples])
        return default_collate(samples)

    def begin(worker):
        if start == "seed":
            np.random.seed(0)
        elif start == "threads":
            torch.set_num_threads(8 * os.cpu_count())

    return DataLoader(Planted(knobs), 16, num_workers=2, collate_fn=collated, worker_init_fn=begin)


def streamed(sharded=True, buffer=1, form="dict", augmented=False):
    class Stream(IterableDataset):
        def __iter__(self):
            info, held = get_worker_info(), []
            for index in range(info.id, 20_000, info.num_workers) if info and sharded else range(20_000):
                x = torch.rand(4) if augmented else torch.full((4,), index / 7)
                held.append(
                    {
                        "dict": {"x": x, "index": index},
                        "id": (x, index),
                        "sorted": (x, index // 100),
                        "constant": (x, 1),
                    }[form]
                )
                if len(held) >= buffer:
                    yield held.pop(random.randrange(len(held)))
            yield from random.sample(held, len(held))

    return DataLoader(Stream(), 16, num_workers=2)


def plain(work="sleep", ms=2.0, pool=0, keep_kb=0):
    kept = []
    with ThreadPoolExecutor(pool or 1) as threads:
        while True:
            if pool:
                list(threads.map(spend, [work] * pool, [ms] * pool))
            else:
                spend(work, ms)
            kept.append(b"x" * (1000 * keep_kb))
            yield 0


def piped(work="sleep", ms=5.0, threads=1):
    from spdl.pipeline import PipelineBuilder

    builder = (
        PipelineBuilder()
        .add_source(range(10**9))
        .pipe(lambda _: spend(work, ms) or 0, concurrency=threads, name="work")
    )
    return builder.add_sink(4).build(num_threads=threads)
