"""Each worker downloads one remote file at a time, so it spends its time waiting on round trips.

Cure: download the coming files concurrently, ahead of their use.
Report: datachain-ai/datachain 664.
"""

import argparse
import contextlib
import io
import json
import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset

STEP_S = 0.06
ROUND_TRIP_S = 0.04
PHOTOS = 128


def make_data(root):
    rng = np.random.default_rng(0)
    for number in range(PHOTOS):
        Image.fromarray(rng.integers(0, 255, (64, 64, 3), dtype=np.uint8)).save(root / f"{number}.jpg")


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


class Pets(IterableDataset):
    def __init__(self, port, cured):
        self.port, self.cured = port, cured

    def content(self, number):
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", f"/{number}.jpg")
            return connection.getresponse().read()  # at fault

    def __iter__(self):
        while True:
            numbers = random.sample(range(PHOTOS), 16)
            if self.cured:
                with ThreadPoolExecutor(16) as pool:
                    files = list(pool.map(self.content, numbers))
            else:
                files = map(self.content, numbers)  # at fault
            for number, file in zip(numbers, files, strict=False):
                yield np.array(Image.open(io.BytesIO(file))), number % 2


def make_loader(root, cured):
    return DataLoader(Pets(serve(root), cured), batch_size=8, num_workers=2)


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            seen += len(batch[0])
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
