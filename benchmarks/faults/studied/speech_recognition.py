"""Workers yield in bursts as they refill a sorting buffer, and two prefetched batches cannot bridge the gaps.

Cure: raise prefetch_factor so that the queue outlasts a refill.
Report: wenet-e2e/wenet 656.
"""

import argparse
import contextlib
import io
import itertools
import json
import random
import tempfile
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

STEP_S = 0.025
ROUND_TRIP_S = 0.11
SHARDS, PER_SHARD, BATCH = 16, 32, 8


def make_data(root):
    rng = np.random.default_rng(0)
    for number in range(SHARDS):
        lengths = rng.integers(40, 120, PER_SHARD)
        np.savez(root / f"{number}.npz", lengths=lengths, frames=rng.random((lengths.sum(), 40), dtype=np.float32))


def serve(root):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(ROUND_TRIP_S)
            body = (root / Path(self.path).name).read_bytes()
            with contextlib.suppress(ConnectionError):
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *args):
            pass

    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


class Utterances(IterableDataset):
    def __init__(self, port):
        self.port = port

    def recordings(self):
        while True:
            with contextlib.closing(HTTPConnection("127.0.0.1", self.port)) as connection:
                connection.request("GET", f"/{random.randrange(SHARDS)}.npz")
                shard = np.load(io.BytesIO(connection.getresponse().read()))
            yield from torch.from_numpy(shard["frames"]).split(shard["lengths"].tolist())

    def __iter__(self):
        source = self.recordings()
        while True:
            group = sorted(itertools.islice(source, 4 * PER_SHARD), key=len)  # at fault
            for first in range(0, len(group), BATCH):
                yield torch.nn.utils.rnn.pad_sequence(group[first : first + BATCH], batch_first=True)


def make_loader(root, cured):
    depth = 32 if cured else 2  # at fault
    return DataLoader(Utterances(serve(root)), batch_size=None, num_workers=2, prefetch_factor=depth)  # at fault


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            seen += len(batch)
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return seen / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root)
        rate = train(make_loader(root, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
