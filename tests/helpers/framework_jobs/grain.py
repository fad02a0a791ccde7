"""A training job that loads with Grain."""

import argparse
import hashlib
import json
import os
import sys
import time
from functools import partial

# This file has the library's name, and would be imported in its place.
sys.path[:] = [each for each in sys.path if os.path.realpath(each) != os.path.dirname(os.path.realpath(__file__))]

import grain  # noqa: E402
import numpy as np  # noqa: E402

BATCH_SIZE = 4


def decode(index, seconds):
    time.sleep(seconds)  # slow
    return np.full(16, index, np.float32)


def augment(sample, generator):
    return sample + generator.random(16, np.float32)


def make_loader(options):
    samples = grain.MapDataset.source(range(1000)).shuffle(seed=0).repeat()
    samples = samples.map(partial(decode, seconds=options.load_ms / 1000)).random_map(augment, seed=1)
    reading = grain.ReadOptions(num_threads=options.threads, prefetch_buffer_size=16)
    batches = samples.to_iter_dataset(reading).batch(BATCH_SIZE)
    return batches.mp_prefetch(grain.MultiprocessingOptions(num_workers=options.workers))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--load-ms", type=float, default=0)
    parser.add_argument("--step-ms", type=float, default=0)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    train_loader = make_loader(options)
    checksum, arrivals = hashlib.sha256(), []
    for batch in train_loader:
        arrivals.append(time.perf_counter())
        checksum.update(batch.tobytes())
        time.sleep(options.step_ms / 1000)
        if len(arrivals) == options.steps:
            break
    result = {
        "checksum": checksum.hexdigest(),
        "samples": len(arrivals) * BATCH_SIZE,
        "batches": len(arrivals),
        "seconds": arrivals[-1] - arrivals[0],
        "torch": "torch" in sys.modules,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
