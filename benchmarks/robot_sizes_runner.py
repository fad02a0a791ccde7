"""Measures one reader for robot_sizes.py, in its own interpreter, and prints the figures as JSON."""

import json
import os
import random
import resource
import sys
import time

import psutil
import torch  # before pyarrow, as lerobot's environment needs

BATCH = 16
ROUNDS, ROUND_S = 7, 0.3
WINDOWS = {"action": [step / 30 for step in range(50)], "observation.state": [-1 / 30, 0]}


def opened(reader, root, windows=None):
    if reader == "lerobot":
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

        return LeRobotDataset("local/bench", root=root, delta_timestamps=windows)
    from dltui.datasets import LeRobotReader

    return LeRobotReader(root, delta_timestamps=windows)


def seconds_a_sample(dataset):
    """Through a DataLoader, which reads whole batches where the dataset can."""
    order = iter(lambda: random.randrange(len(dataset)), None)
    batches = iter(torch.utils.data.DataLoader(dataset, BATCH, sampler=order, collate_fn=len))
    began, samples = time.process_time(), 0
    while (taken := time.process_time() - began) < ROUND_S:
        samples += next(batches)
    return taken / samples


def times(reader, *roots):
    figures = {root: {"opening": [], "plain": [], "windows": []} for root in roots}
    datasets = {}
    # Both are opened again after the unpacking, during which the system may have dropped either from memory.
    for way, windows in (("plain", None), ("windows", WINDOWS)):
        for root in roots:
            began = time.process_time()
            datasets[root, way] = opened(reader, root, windows)
            figures[root]["opening"].append(time.process_time() - began)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
    for _ in range(ROUNDS):
        for (root, way), dataset in datasets.items():
            figures[root][way].append(seconds_a_sample(dataset))
    return figures | {"disk_reads": resource.getrusage(resource.RUSAGE_SELF).ru_majflt - faults}


def memory(reader, root, start, workers):
    """In MiB: the unpacked rows that the workers have mapped, what these really take, and one worker's own memory."""
    dataset, workers = opened(reader, root), int(workers)
    order = (random.randrange(len(dataset)) for _ in range(10**9))
    loader = torch.utils.data.DataLoader(
        dataset, 1000, sampler=order, collate_fn=len, num_workers=workers, multiprocessing_context=start
    )
    batches = iter(loader)
    for _ in range(15 * workers):
        next(batches)
    mapped, own = [], []
    for worker in psutil.Process().children():
        maps = worker.memory_maps()
        if rows := [each for each in maps if each.path.endswith(".unpacked")]:
            mapped += rows
            own.append(sum(each.private_dirty for each in maps))
    sizes = {"mapped": sum(each.rss for each in mapped), "taken": sum(each.pss for each in mapped), "own": max(own)}
    sizes["file"] = os.path.getsize(mapped[0].path)
    return {name: size / 2**20 for name, size in sizes.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    random.seed(0)
    answers, sys.stdout = sys.stdout, sys.stderr
    print(json.dumps({"times": times, "memory": memory}[sys.argv[1]](*sys.argv[2:])), file=answers)
