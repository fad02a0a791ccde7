"""A job that reads a tf.data pipeline."""

import argparse
import json
import sys
import time
import zlib

import numpy as np
import tensorflow as tf

BATCH_SIZE = 4

parser = argparse.ArgumentParser()
parser.add_argument("--load-ms", type=float, default=0)
parser.add_argument("--step-ms", type=float, default=10)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--threads", type=int, default=1)
options = parser.parse_args()


def load(index):
    time.sleep(options.load_ms / 1000)  # slow
    return np.full(16, index, np.float32)


def read(index):
    return index, tf.numpy_function(load, [index], tf.float32)


def augment(index, values):
    return values + tf.random.stateless_uniform([16], seed=[index, 7])


dataset = tf.data.Dataset.range(options.steps * BATCH_SIZE).shuffle(64, seed=1)
dataset = dataset.map(read, num_parallel_calls=options.threads)
dataset = dataset.map(augment).batch(BATCH_SIZE).prefetch(4)

checksum = samples = batches = 0
first = last = None
for batch in dataset:
    last = time.perf_counter()
    first = first or last
    checksum = zlib.crc32(batch.numpy().tobytes(), checksum)
    samples, batches = samples + len(batch), batches + 1
    time.sleep(options.step_ms / 1000)
result = {"checksum": checksum, "samples": samples, "batches": batches, "seconds": last - first}
print(json.dumps(result | {"torch": "torch" in sys.modules}))
