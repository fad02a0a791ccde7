"""The collator builds each tensor from a list of numpy arrays, which torch converts number by number.

Cure: stack the arrays in numpy first.
Report: huggingface/transformers 19822.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Utterances(Dataset):
    def __init__(self, path):
        self.values = np.load(path)

    def __len__(self):
        return 40 * len(self.values)

    def __getitem__(self, index):
        row = index % len(self.values)
        return {"input_values": self.values[row], "label": row % 12}


class Collator:
    def __init__(self, cured):
        self.cured = cured

    def __call__(self, examples):
        batch = {}
        for key in examples[0]:
            column = [example[key] for example in examples]
            if self.cured:
                batch[key] = torch.from_numpy(np.stack(column))
            else:
                batch[key] = torch.tensor(column)  # at fault
        return batch


def train(loader, args):
    samples, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(0.04)  # the GPU step
            samples += len(batch["label"])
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
        np.save(root / "speech.npy", rng.random((128, 64000), dtype=np.float32))
        dataset = Utterances(root / "speech.npy")
        loader = DataLoader(dataset, batch_size=12, shuffle=True, collate_fn=Collator(args.cured))
        rate = train(loader, args)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
