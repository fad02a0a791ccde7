"""The loop forces full garbage collections around every preview that it samples.

Cure: return early from the clean-up helper, and leave collection to Python.
Report: Nerogar/OneTrainer 1459.
"""

import argparse
import gc
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

BATCH, PREVIEW_EVERY = 4, 8


class CaptionedLatents(Dataset):
    def __init__(self, root):
        self.latents = np.load(root / "latents.npy")
        self.records = json.loads((root / "records.json").read_text())

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        record = self.records[index]
        return torch.from_numpy(self.latents[record["latent"]]), torch.tensor(record["tokens"])


def release(args):
    if args.cured:
        return
    gc.collect()  # at fault


def preview(args):
    for _stage in ("encode", "denoise", "decode"):
        time.sleep(0.005)  # the stage on the GPU
        release(args)  # at fault


def train(loader, args):
    samples, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(0.03)  # the GPU step
            samples += len(batch[0])
            if samples % (BATCH * PREVIEW_EVERY) == 0:
                preview(args)
            elapsed = time.perf_counter() - start
            if elapsed >= args.seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        np.save(root / "latents.npy", rng.random((200, 4, 32, 32), dtype=np.float32))
        tokens = rng.integers(49000, size=(20000, 16)).tolist()
        (root / "records.json").write_text(json.dumps([{"latent": n % 200, "tokens": t} for n, t in enumerate(tokens)]))
        loader = DataLoader(CaptionedLatents(root), batch_size=BATCH, shuffle=True)
        rate = train(loader, args)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
