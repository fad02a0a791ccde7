"""A training loop on a DALI pipeline that runs on the CPU, for the tests and the benchmark of frameworks."""

import argparse
import json
import sys
import time
import zlib

import numpy
from nvidia.dali import fn, pipeline_def

SAMPLES, BATCH_SIZE, SIDE = 512, 8, 16

parser = argparse.ArgumentParser()
parser.add_argument("--load-ms", type=float, default=0)
parser.add_argument("--step-ms", type=float, default=10)
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--workers", type=int, default=0, help="processes for the external source")
options = parser.parse_args()

ORDER = numpy.random.default_rng(0).permutation(SAMPLES)
IMAGES = numpy.random.default_rng(1).integers(0, 256, (SAMPLES, SIDE, SIDE, 3), dtype=numpy.uint8)


def load(info):
    index = ORDER[(info.idx_in_epoch + info.idx_in_epoch // SAMPLES) % SAMPLES]
    if options.load_ms:
        time.sleep(options.load_ms / 1000)  # slow
    return IMAGES[index], numpy.array(index)


@pipeline_def(batch_size=BATCH_SIZE, device_id=None, seed=7, prefetch_queue_depth=2)
def training_pipeline():
    images, indices = fn.external_source(load, num_outputs=2, batch=False, parallel=options.workers > 0)
    return fn.flip(images, horizontal=fn.random.coin_flip()), indices


def main():
    train_pipeline = training_pipeline(num_threads=options.threads, py_num_workers=options.workers or 1)
    train_pipeline.build()
    checksum = samples = 0
    first = last = 0.0
    for _ in range(options.steps):
        images, indices = train_pipeline.run()
        last = time.perf_counter()
        first = first or last
        checksum = zlib.crc32(images.as_array(), zlib.crc32(indices.as_array(), checksum))
        samples += len(images)
        time.sleep(options.step_ms / 1000)
    result = {"checksum": checksum, "samples": samples, "batches": options.steps, "seconds": last - first}
    print(json.dumps(result | {"torch": "torch" in sys.modules}))


if __name__ == "__main__":
    main()
