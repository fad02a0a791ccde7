"""A job that reads graphs of torchdata.nodes in every way, and prints what it got. Each has a function to itself."""

import copy
import itertools
import pickle
import time
import traceback

import torch
import torchdata.nodes as tn


def decode(index):
    time.sleep(0.005)  # slow
    return index


def broken(index):
    raise ValueError(index)


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return decode(index)


class Doubled(tn.BaseNode):
    def __init__(self, source):
        super().__init__()
        self.source = source

    def reset(self, initial_state=None):
        self.source.reset(initial_state)
        super().reset(initial_state)

    def next(self):
        return next(self.source) * 2


class Files:
    def __iter__(self):
        for _ in range(2):
            yield from tn.Loader(tn.ParallelMapper(numbers(20), decode, 2))


def numbers(count=40):
    return tn.SamplerWrapper(range(count))


def batched(node):
    return tn.Mapper(tn.Batcher(node, 2), torch.tensor)


def two_epochs(node):
    loader = tn.Loader(node)
    return [*loader, *loader]


def bare():
    node = Doubled(batched(tn.ParallelMapper(numbers(), decode, 2, prebatch=2)))
    for _ in range(2):
        node.reset()
        yield from node


def resumed():
    loader = tn.Loader(tn.Prefetcher(batched(tn.ParallelMapper(numbers(80), decode, 2)), 3))
    yield from itertools.islice(loader, 20)
    time.sleep(1)  # After a slow start, the probe reads the queues only five times a second.
    print(state := loader.state_dict())
    loader.load_state_dict(state)
    yield from loader


def mixed():
    sources = {name: tn.ParallelMapper(numbers(count), decode, 1) for name, count in (("a", 10), ("b", 30))}
    return two_epochs(batched(tn.MultiNodeWeightedSampler(sources, {"a": 0.5, "b": 0.5})))


def wrapped():
    return two_epochs(tn.Prefetcher(tn.IterableWrapper(torch.utils.data.DataLoader(Rows(), 2)), 2))


def hidden():
    return two_epochs(batched(tn.IterableWrapper(Files())))


def pinned():
    """There is no GPU to pin memory for."""
    torch.cuda.current_device = lambda: 0
    torch.Tensor.pin_memory = lambda tensor, *_: decode(tensor)
    return two_epochs(tn.PinMemory(batched(numbers())))


def in_processes(context):
    mapper = tn.ParallelMapper(numbers(160), decode, 1, method="process", multiprocessing_context=context)
    return list(tn.Loader(batched(mapper)))


def forked():
    return in_processes("fork")


def spawned():
    return in_processes("spawn")


if __name__ == "__main__":
    for read in (bare, resumed, mixed, wrapped, hidden, pinned, forked, spawned):
        print(read.__name__, [batch.tolist() for batch in read()])
    node = tn.Batcher(tn.IterableWrapper([1, 2, 3]), 1)
    print(next(node), pickle.dumps(node), list(copy.deepcopy(node)))
    for workers in (0, 1):
        try:
            list(tn.Loader(tn.ParallelMapper(numbers(1), broken, workers)))
        except ValueError:
            print(traceback.format_exc())
