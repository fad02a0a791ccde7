"""A job that prints what each way of timing adds to a call, in nanoseconds of CPU time. `dltui run` must start it."""

import itertools
import json
import time
from collections import deque
from statistics import median

import torch
from torch.utils.data import DataLoader

import dltui
from dltui.frameworks.torch.timing.hooks import untap

SECONDS = 8


def stopwatch(iterator):
    """What a user would write instead."""
    clock, times = time.perf_counter_ns, deque(maxlen=100_000)
    while True:
        start = clock()
        item = next(iterator)
        times.append(clock() - start)
        yield item


def without_hooks(iterator):
    kind = type(iterator)
    hooked = [name for name in ("__next__", "_next_index", "_try_put_index") if hasattr(kind, name)]
    iterator.__class__ = type("Bare", (kind,), {name: getattr(kind, name).__wrapped__ for name in hooked})
    untap(iterator)
    return iterator


def added_ns(bare, timed, calls):
    """The two take short turns. All that other threads of this process do meanwhile counts against the timed one."""

    def turn(iterator):
        began = time.thread_time_ns()
        for _ in itertools.islice(iterator, calls):
            pass
        return (time.thread_time_ns() - began) / calls

    def of_other_threads():
        return time.process_time_ns() - time.thread_time_ns()

    for seconds in (2, SECONDS):  # the first stretch warms up
        differences, others, end = [], of_other_threads(), time.monotonic() + seconds
        while time.monotonic() < end:
            differences.append((turn(timed) - turn(bare) - turn(bare) + turn(timed)) / 2)
    return median(differences), (of_other_threads() - others) / (2 * calls * len(differences))


def main():
    torch.set_num_threads(1)
    batch, costs = (torch.zeros(32, 8), torch.zeros(32)), {}

    def loader(workers):
        return iter(DataLoader(range(10**9), 8, num_workers=workers, collate_fn=list))

    costs["stopwatch"] = added_ns(itertools.repeat(0), stopwatch(itertools.repeat(0)), 5000)[0]
    for name, item in (("watch(), numbers", 0), ("watch(), pairs of tensors", batch)):
        costs[name] = sum(added_ns(itertools.repeat(item), dltui.watch(itertools.repeat(item), name), 5000))
    costs["DataLoader, no workers"] = sum(added_ns(without_hooks(loader(0)), loader(0), 200))
    # torch's feeder threads work for both sides here, so only the consumer's thread can be compared.
    costs["DataLoader, a worker"] = added_ns(without_hooks(loader(1)), loader(1), 20)[0]
    print(json.dumps(costs))


if __name__ == "__main__":
    main()
