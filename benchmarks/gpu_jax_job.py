"""A JAX training that loads with Grain. It writes how long its GPU stood idle, from the time of a step run alone."""

import argparse
import json
import time
from pathlib import Path

import grain
import jax
import jax.numpy as jnp
import numpy as np

_MATRIX = 4096


def read(index, seconds):
    time.sleep(seconds)  # line: read
    return np.full(_MATRIX, index % 7, np.float32)


@jax.jit
def step(weights, batch, products):
    return jax.lax.fori_loop(0, products, lambda _, each: jnp.tanh(each @ weights), weights + batch.mean())


def seconds_of_step(weights, products):
    began = time.perf_counter()
    step(weights, np.ones((1, _MATRIX), np.float32), products).block_until_ready()
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load-ms", type=float, required=True)
    parser.add_argument("--gpu-ms", type=float, required=True)
    parser.add_argument("--seconds", type=float, default=8)
    arguments = parser.parse_args()
    weights = jnp.eye(_MATRIX)
    seconds_of_step(weights, 1)  # This one compiles.
    products = round(arguments.gpu_ms / 1000 / seconds_of_step(weights, 200) * 200)
    step_s = min(seconds_of_step(weights, products) for _ in range(5))
    samples = grain.MapDataset.range(10**6).map(lambda index: read(index, arguments.load_ms / 1000))
    loader = samples.to_iter_dataset(grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)).batch(1)
    began, steps = time.perf_counter(), 0
    for batch in loader:
        weights = step(weights, batch, products)
        steps += 1
        if time.perf_counter() - began > arguments.seconds:
            break
    weights.block_until_ready()
    idle_share = 1 - steps * step_s / (time.perf_counter() - began)
    Path("truth-0.json").write_text(json.dumps({"idle_share": idle_share}))


if __name__ == "__main__":
    main()
