"""A job that times its own parts, and prints them. Sleeps stand for the GPU and the storage."""

import argparse
import json
import time
from collections import Counter
from contextlib import contextmanager

import psutil
import torch
from torch import distributed
from torch.utils.data import DataLoader, Dataset

import dltui

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--steps", type=int, default=100, help="in an epoch")
parser.add_argument("--step-s", type=float, default=0.05)
parser.add_argument("--read-s", type=float, default=0.001, help="for a sample")
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--together", type=int, default=1, help="batches that are taken for one step")
parser.add_argument("--validation", type=int, default=0, help="its steps after an epoch")
parser.add_argument("--save-every", type=int, default=0)
parser.add_argument("--save-s", type=float, default=2)
parser.add_argument("--span-s", type=float, default=0)
parser.add_argument("--ranks", action="store_true")
parser.add_argument("--fault", type=float, nargs=3, default=(0, 0, 1), metavar=("FROM", "UNTIL", "FACTOR"))
parser.add_argument("--fault-in", choices=("reads", "steps"), default="reads")
options = parser.parse_args()
spent, ends = Counter(), []


@contextmanager
def clock(name):
    began = time.time()
    yield
    spent[name] += time.time() - began


def take(seconds, what):
    since, until, factor = options.fault
    is_slowed = what == options.fault_in and since <= time.time() - loop_began < until
    time.sleep(seconds * factor if is_slowed else seconds)


class Samples(Dataset):
    def __init__(self, batches):
        self.length = 4 * batches

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        take(options.read_s, "reads")
        return torch.zeros(4)


def timed(loader, name):
    with clock(name):
        batches = iter(loader)
    while True:
        with clock(name):
            batch = next(batches, None)
        if batch is None:
            return
        yield batch


def save():
    if not options.ranks or distributed.get_rank() == 0:
        time.sleep(options.save_s)
    if options.ranks:
        distributed.barrier()


def train_an_epoch(train_loader):
    for taken, _ in enumerate(timed(train_loader, "waiting for data"), 1):
        if taken % options.together:
            continue
        with clock("steps"):
            take(options.step_s, "steps")
        if options.span_s:
            with clock("augment"), dltui.span("augment"):
                time.sleep(options.span_s)
        ends.append(time.time())
        if options.save_every and len(ends) % options.save_every == 0:
            with clock("save()"):
                save()


if options.ranks:
    distributed.init_process_group("gloo")
train_loader = DataLoader(Samples(options.steps * options.together), 4, shuffle=True, num_workers=options.workers)
val_loader = DataLoader(Samples(options.validation), 4, num_workers=options.workers)
loop_began = time.time()
for _ in range(options.epochs):
    train_an_epoch(train_loader)
    for _ in timed(val_loader, "waiting for validation data") if options.validation else ():
        with clock("validation"):
            time.sleep(options.step_s)
if not options.ranks or distributed.get_rank() == 0:
    process = psutil.Process()
    spent["start-up"] = loop_began - (process.parent() if options.ranks else process).create_time()
    print(json.dumps({"spent": spent, "loop_began": loop_began, "ends": ends}))
