"""The iterable dataset is not split among the workers, so each one yields the same batches.

Cure: give each worker its own share with get_worker_info. The speed stays the same.
Report: huggingface/finetrainers 394.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class PromptedClips(IterableDataset):
    def __init__(self, root, cured):
        self.root, self.cured = root, cured

    def __iter__(self):
        prompts, latents = np.load(self.root / "prompts.npy"), np.load(self.root / "latents.npy", mmap_mode="r")
        rows = range(len(prompts))  # at fault
        if self.cured:
            worker = get_worker_info()
            rows = rows[worker.id :: worker.num_workers]
        for row in rows:  # at fault
            yield torch.tensor(prompts[row]), torch.tensor(latents[row])


def train(loader, args):
    samples, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(0.05)  # the GPU step
            samples += len(batch[0])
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
        np.save(root / "prompts.npy", rng.integers(32000, size=(2400, 64)))
        np.save(root / "latents.npy", rng.random((2400, 4, 4, 12, 12), dtype=np.float32))
        loader = DataLoader(PromptedClips(root, args.cured), batch_size=8, num_workers=2, persistent_workers=True)
        rate = train(loader, args)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
