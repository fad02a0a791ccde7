"""A training job that knows nothing of dltui, and logs the truth about itself: when each wait began and ended."""

import argparse
import contextlib
import os
import socket
import struct
import threading
import time

import torch
from torch.utils.data import DataLoader

DEFAULTS = {
    "workers": 2, "prefetch": 2, "batch": 8, "length": 10**6, "method": "fork", "persistent": 0, "pin": 0,
    "sleep_ms": 0.0, "cpu_ms": 0.0, "socket_ms": 0.0, "rare_ms": 0.0, "step_ms": 20.0, "step_cpu_ms": 0.0, "threads": 0,
}  # fmt: skip


def compute(ms):
    until = time.thread_time() + ms / 1000
    while time.thread_time() < until:
        sum(range(200))


class Planted:
    """The times are for one batch."""

    def __init__(self, options):
        self.options = options

    def __len__(self):
        return self.options.length

    def __getitems__(self, indices):
        options = self.options
        time.sleep((options.sleep_ms + options.rare_ms * (indices[0] % 10 == 0)) / 1000)
        compute(options.cpu_ms)
        if options.socket_ms:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                ours.settimeout(options.socket_ms / 1000)
                with contextlib.suppress(TimeoutError):
                    ours.recv(1)
        return [torch.zeros(len(indices), 4)]


def pin_without_a_gpu():
    """Torch's own pin thread runs, and copies where it would pin."""
    torch.accelerator.is_available = lambda: True
    torch.accelerator.current_accelerator = lambda *_, **__: torch.device("cpu")
    torch.accelerator.current_device_index = lambda: 0
    torch.accelerator.set_device_index = lambda index: None
    torch.Tensor.pin_memory = lambda tensor, *_, **__: tensor.clone()


def main():
    parser = argparse.ArgumentParser()
    for name, default in DEFAULTS.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    if options.pin:
        pin_without_a_gpu()
    for _ in range(options.threads):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    loader = DataLoader(
        Planted(options),
        options.batch,
        shuffle=True,
        num_workers=options.workers,
        prefetch_factor=options.prefetch if options.workers else None,
        multiprocessing_context=options.method if options.workers else None,
        persistent_workers=bool(options.persistent),
        pin_memory=bool(options.pin),
    )
    log, asked = os.open("truth", os.O_WRONLY | os.O_CREAT | os.O_APPEND), time.time()
    while True:
        for _ in loader:
            os.write(log, struct.pack("dd", asked, time.time()))
            compute(options.step_cpu_ms)
            time.sleep(options.step_ms / 1000)
            asked = time.time()


if __name__ == "__main__":
    main()
