"""A training loop over torchdata.nodes, with a set time for each sample's loading and for each step."""

import argparse
import hashlib
import json
import sys
import time

import numpy
import torch
import torchdata.nodes as tn

BATCH_SIZE, SAMPLES = 4, 4096

parser = argparse.ArgumentParser()
parser.add_argument("--load-ms", type=float, default=0)
parser.add_argument("--step-ms", type=float, default=0)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--method", default="thread")
options = parser.parse_args()


def load(index):
    if options.load_ms:
        time.sleep(options.load_ms / 1000)  # slow
    # It uses numpy, as Python aborts if it ends while a daemon thread is inside torch.
    return numpy.random.default_rng(index).random(8) + index


def load_batch(indices):
    return [load(index) for index in indices]


def main():
    sampler = torch.utils.data.RandomSampler(range(SAMPLES), generator=torch.Generator().manual_seed(0))
    node = tn.Batcher(tn.SamplerWrapper(sampler), BATCH_SIZE)
    node = tn.ParallelMapper(node, load_batch, num_workers=options.threads, method=options.method)
    train_loader = tn.Loader(tn.Prefetcher(tn.Mapper(node, numpy.stack), prefetch_factor=4))
    checksum, samples, batches, began = hashlib.sha256(), 0, 0, None
    while batches < options.steps:
        for batch in train_loader:
            last = time.perf_counter()
            began = began or last
            checksum.update(batch.tobytes())
            samples, batches = samples + len(batch), batches + 1
            if batches == options.steps:
                break
            time.sleep(options.step_ms / 1000)
    result = {"checksum": checksum.hexdigest(), "samples": samples, "batches": batches, "seconds": last - began}
    print(json.dumps(result | {"torch": "torch" in sys.modules}))


if __name__ == "__main__":
    main()
