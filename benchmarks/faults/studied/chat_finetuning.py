"""The training loop masks, pads and stacks each batch of conversations itself while the GPU stands idle.

Cure: prepare the next batch in a background thread during the step.
Report: NVIDIA-NeMo/RL 2064.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.1
ROLES = ("user", "assistant")


def make_data(root):
    rng = np.random.default_rng(0)
    with open(root / "chats.jsonl", "w") as file:
        for _ in range(256):
            turns = [
                {"role": ROLES[i % 2], "tokens": rng.integers(1, 32_000, rng.integers(50, 250)).tolist()}
                for i in range(16)
            ]
            print(json.dumps(turns), file=file)


class Chats(Dataset):
    def __init__(self, root):
        self.chats = [json.loads(line) for line in (root / "chats.jsonl").read_text().splitlines()]

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return self.chats[index % len(self.chats)]


def make_loader(root):
    torch.set_num_threads(1)
    return DataLoader(Chats(root), batch_size=96, shuffle=True, collate_fn=list)


def to_inputs(chats):
    tokens, masks = [], []
    for chat in chats:
        pieces = [torch.tensor(turn["tokens"]) for turn in chat]  # at fault
        flags = [
            torch.full_like(ids, turn["role"] == "assistant") for ids, turn in zip(pieces, chat, strict=False)
        ]  # at fault
        tokens.append(torch.cat(pieces))
        masks.append(torch.cat(flags))
    return [torch.nn.utils.rnn.pad_sequence(rows, batch_first=True) for rows in (tokens, masks)]


def staged(loader):
    with ThreadPoolExecutor(1) as pool:
        batches = iter(loader)
        coming = pool.submit(to_inputs, next(batches))
        for chats in batches:
            current, coming = coming, pool.submit(to_inputs, chats)
            yield current.result()


def train(loader, seconds, cured):
    seen, start = 0, time.perf_counter()
    for batch in staged(loader) if cured else loader:
        if not cured:
            batch = to_inputs(batch)  # at fault
        time.sleep(STEP_S)
        seen += len(batch[0])
        if time.perf_counter() - start >= seconds:
            break
    return seen / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root)
        rate = train(make_loader(root), args.seconds, args.cured)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
