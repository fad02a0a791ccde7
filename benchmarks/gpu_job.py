"""A small real training with planted costs. It writes what it measured of itself, for dltui to be held to."""

import argparse
import contextlib
import hashlib
import json
import os
import time
from pathlib import Path

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile, record_function
from torch.utils.data import DataLoader, default_collate

BATCH = 8
_WIDTH = 256
_MATRIX = 4096


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cuda")
    add("--load-ms", type=float, default=0, help="what each batch takes to load")
    add("--gpu-ms", type=float, default=0, help="the kernels that each step adds")
    add("--loop-ms", type=float, default=0, help="work on the CPU in the training loop")
    add("--stall-s", type=float, default=0, help="what one sample of each epoch takes besides")
    add("--copy-mb", type=int, default=0, help="the MiB that each batch has besides its rows")
    add("--non-blocking", action="store_true")
    add("--workers", type=int, default=0)
    add("--seconds", type=float, default=8)
    add("--steps", type=int, help="end after this many, in place of --seconds")
    add("--epoch", type=int, default=100_000, help="batches in an epoch")
    add("--sync", action="store_true", help="read the loss in each step, which waits for the GPU")
    add("--pin", action="store_true")
    add("--profile", action="store_true", help="write torch.profiler's trace")
    add("--garbage", action="store_true", help="leave cycles that hold CUDA objects")
    add("--graphs", action="store_true", help="capture a CUDA graph now and then")
    add("--compile", action="store_true")
    add("--on-gpu", choices=["data", "collate", "sampler"], help="the part of the loader that uses the GPU")
    return parser.parse_args()


class Rows(torch.utils.data.Dataset):
    def __init__(self, arguments):
        self.length, self.read_s = arguments.epoch * BATCH, arguments.load_ms / 1000 / BATCH
        self.stall_s = arguments.stall_s
        self.rows = torch.randn(64, _WIDTH)
        if arguments.on_gpu == "data":
            self.rows = self.rows.to(arguments.device)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        time.sleep(self.read_s)  # line: read
        if index == 0:
            time.sleep(self.stall_s)
        for _ in range(1000):  # These make a worker collect garbage.
            cycle = []
            cycle.append(cycle)
        return self.rows[index % len(self.rows)] + 1


class Kernels:
    """Matrix products that keep the GPU busy for a given time. On a CPU, a sleep stands for them."""

    def __init__(self, device, ms):
        self._device, self._ms, self._spans = device, ms, []
        if device == "cuda" and ms:
            self._matrix = torch.randn(_MATRIX, _MATRIX, device=device)
            self._launch(5)
            self._launch(20)
            torch.cuda.synchronize()
            self._count = max(1, round(ms / (self._spans[-1][0].elapsed_time(self._spans[-1][1]) / 20)))
            self._spans.clear()

    def _launch(self, count):
        began, ended = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        began.record()
        for _ in range(count):
            torch.mm(self._matrix, self._matrix)
        ended.record()
        self._spans.append((began, ended))

    def run(self):
        if self._device == "cuda" and self._ms:
            self._launch(self._count)
        else:
            time.sleep(self._ms / 1000)

    def idle_share(self):
        """From the second step on, as the first one waits for the workers to start."""
        if len(spans := self._spans[1:]) < 2:
            return None
        spans[-1][1].synchronize()
        return 1 - sum(began.elapsed_time(ended) for began, ended in spans) / spans[0][0].elapsed_time(spans[-1][1])


def loader_of(arguments):
    rows, extra = Rows(arguments), {"shuffle": True}
    if arguments.on_gpu == "collate":
        extra["collate_fn"] = lambda samples: default_collate(samples).to(arguments.device)
    if arguments.copy_mb:
        ballast = torch.ones(arguments.copy_mb << 20, dtype=torch.uint8)
        if arguments.pin:
            ballast = ballast.pin_memory()
        extra["collate_fn"] = lambda samples: (default_collate(samples), ballast)
    if arguments.on_gpu == "sampler":
        extra = {"sampler": torch.randperm(len(rows), device=arguments.device)}
    return DataLoader(rows, BATCH, num_workers=arguments.workers, pin_memory=arguments.pin, **extra)


def forever(loader):
    while True:
        yield from loader


def work_on_the_cpu(ms, values):
    end = time.perf_counter() + ms / 1000
    while time.perf_counter() < end:
        np.sort(values)  # line: loop


def leave_garbage(batch):
    cycle = [batch * 2]
    if batch.is_cuda:
        cycle += [torch.cuda.current_stream().record_event(), torch.cuda.Stream(), torch.ones(64).pin_memory()]
        cycle[0].record_stream(cycle[2])
    cycle.append(cycle)


def capture_graph(batch):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        batch.mul_(0.5)
        time.sleep(0.05)  # Whatever dltui does from another thread gets the time to spoil the capture.
    graph.replay()


def build_model(arguments):
    layers = torch.nn.Linear(_WIDTH, _WIDTH), torch.nn.Dropout(), torch.nn.Tanh(), torch.nn.Linear(_WIDTH, 1)
    model = torch.nn.Sequential(*layers).to(arguments.device)
    if "RANK" in os.environ:
        # NCCL refuses two ranks on one card.
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    if arguments.compile:
        model.compile(mode="reduce-overhead")
    return model


def train(arguments, model, kernels):
    """Returns the number of steps, and how many of their batches were pinned."""
    optimizer, values = torch.optim.SGD(model.parameters(), 0.01), np.random.default_rng(0).random(100_000)
    batches, steps, pinned = forever(loader_of(arguments)), 0, 0
    end = time.perf_counter() + arguments.seconds
    while steps < (arguments.steps or 0) or (not arguments.steps and time.perf_counter() < end):
        with record_function("next batch"):
            batch = next(batches)
        steps += 1
        if arguments.copy_mb:
            batch, ballast = batch
            ballast.to(arguments.device, non_blocking=arguments.non_blocking)  # line: copy
        pinned += arguments.pin and batch.is_pinned()
        work_on_the_cpu(arguments.loop_ms, values)
        batch = batch.to(arguments.device)
        if arguments.graphs and batch.is_cuda and steps % 10 == 0:
            capture_graph(batch)
        loss = model(batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        kernels.run()
        if arguments.sync and torch.isnan(loss):  # line: sync
            raise FloatingPointError
        if arguments.garbage:
            leave_garbage(batch)
        print("STEP", flush=True)
    return steps, pinned


def main():
    arguments = options()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = build_model(arguments)
    model(torch.ones(BATCH, _WIDTH, device=arguments.device)).sum().backward()  # The libraries load on first use.
    kernels = Kernels(arguments.device, arguments.gpu_ms)
    profiler = contextlib.nullcontext()
    if arguments.profile:
        profiler = profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])
    with profiler:
        steps, pinned = train(arguments, model, kernels)
    weights = b"".join(each.detach().cpu().numpy().tobytes() for each in model.parameters())
    if arguments.profile:
        profiler.export_chrome_trace("trace.json")
    truth = {
        "steps": steps,
        "idle_share": kernels.idle_share(),
        "pinned": pinned,
        "weights": hashlib.sha256(weights).hexdigest(),
        "has_context": torch.cuda.is_initialized(),
    }
    Path(f"truth-{os.environ.get('RANK', 0)}.json").write_text(json.dumps(truth))


if __name__ == "__main__":
    main()
