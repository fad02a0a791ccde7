"""Reads Grain pipelines of several shapes, and prints a checksum of each one's batches and states."""

import hashlib
import json
import sys
import time

import grain.python as grain
import numpy as np


def decode(index):
    time.sleep(0.002)  # slow
    return np.full(4, index)


class Decode(grain.MapTransform):
    def map(self, index):
        time.sleep(0.002)
        return np.full(4, index)


class Jitter(grain.RandomMapTransform):
    def random_map(self, sample, generator):
        return sample + generator.random(4)


class Squares(grain.MapDataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        if isinstance(index, slice):
            return self.slice(index)
        time.sleep(0.002)
        return np.full(4, index**2)


def numbers():
    return grain.MapDataset.source(range(400)).shuffle(seed=0)


def data_loader():
    sampler = grain.IndexSampler(400, grain.NoSharding(), shuffle=True, seed=0)
    operations = [Decode(), Jitter(), grain.Batch(4)]
    return grain.DataLoader(data_source=range(400), sampler=sampler, operations=operations)


def in_a_thread():
    batches = numbers().to_iter_dataset().map(decode).batch(4)
    return grain.experimental.ThreadPrefetchIterDataset(batches, prefetch_buffer_size=3)


def in_a_worker():
    batches = numbers().map(decode).to_iter_dataset(grain.ReadOptions(1, 4)).batch(4)
    return batches.mp_prefetch(grain.MultiprocessingOptions(num_workers=1))


def mixed():
    """Grain imports the class of a mixture only now."""
    return grain.IterDataset.mix([numbers().map(decode).batch(4).to_iter_dataset(grain.ReadOptions(0, 0))] * 2)


def move_an_inside():
    pool = sys.modules["grain._src.python.dataset.transformations.prefetch"].PrefetchDatasetIterator
    pool._read_options = property(lambda self: self.moved, lambda self, value: setattr(self, "moved", value))


def read(loader):
    iterator, checksum = iter(loader), hashlib.sha256()
    first = iterator.get_state()
    for step in range(80):
        if step == 10:
            iterator.set_state(first)
        checksum.update(next(iterator).tobytes() + repr(iterator.get_state()).encode())
    return checksum.hexdigest()


if __name__ == "__main__":
    checksums = [read(numbers().map(decode).batch(4))]
    checksums.append(read(data_loader()))
    checksums.append(read(in_a_thread()))
    checksums.append(read(Squares().to_iter_dataset(grain.ReadOptions(2, 4)).batch(4)))
    checksums.append(read(in_a_worker()))
    checksums.append(read(mixed()))
    move_an_inside()
    checksums.append(read(numbers().map(decode).batch(4)))
    print(json.dumps(checksums))
