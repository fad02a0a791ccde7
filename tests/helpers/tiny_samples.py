"""`tiny_samples.py KIND STEPS` trains on samples that take microseconds to load. Its step is a sleep of no length."""

import hashlib
import json
import sys
import time

import numpy

BATCH_SIZE = 128
ROWS = numpy.arange(4096 * 16, dtype=numpy.float32).reshape(4096, 16)


def load(index):
    return ROWS[index] * 2


def with_grain(threads):
    import grain

    reading = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=500 if threads else 0)
    samples = grain.MapDataset.source(range(len(ROWS))).shuffle(seed=0).repeat().map(load)
    return samples.to_iter_dataset(reading).batch(BATCH_SIZE)


def with_nodes(threads):
    import torchdata.nodes as tn

    samples = tn.ParallelMapper(tn.IterableWrapper(range(len(ROWS))), load, num_workers=threads)
    return tn.Loader(tn.Mapper(tn.Batcher(samples, BATCH_SIZE), numpy.stack))


LOADERS = {
    "grain": lambda: with_grain(16),
    "grain-unthreaded": lambda: with_grain(0),
    "nodes": lambda: with_nodes(4),
    "nodes-unthreaded": lambda: with_nodes(0),
}


def train(kind, steps):
    train_loader = LOADERS[kind]()
    checksum, batches = hashlib.sha256(), 0
    while batches < steps:
        for batch in train_loader:
            checksum.update(batch.tobytes())
            time.sleep(0)
            batches += 1
            if batches == steps:
                break
    return {"checksum": checksum.hexdigest()}


if __name__ == "__main__":
    print(json.dumps(train(sys.argv[1], int(sys.argv[2]))))
