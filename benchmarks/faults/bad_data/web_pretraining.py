"""The training part is cut from the permuted corpus and the validation part from the corpus as
stored, so most validation sequences are trained on.

Cure: Cut first, then permute.
Kind: validation samples that are in the training loader too
Line: 46
Report: marin-community/marin 2700.
"""

import argparse
import time

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset

LENGTH = 24
HELD_OUT = 48


class TokenCache(Dataset):
    def __init__(self, sequences=400):
        self.tokens = np.random.default_rng(0).integers(0, 150, sequences * LENGTH, dtype=np.uint16)

    def __len__(self):
        return len(self.tokens) // LENGTH

    def __getitem__(self, index):
        tokens = torch.from_numpy(self.tokens[index * LENGTH : (index + 1) * LENGTH].astype(np.int64))
        return {"tokens": tokens, "loss_mask": torch.ones(LENGTH - 1)}


def permuted(dataset):
    return Subset(dataset, np.random.default_rng(42).permutation(len(dataset)).tolist())


def head(dataset, count):
    return Subset(dataset, range(count))


def build_loaders(cured):
    corpus = TokenCache()
    cut = len(corpus) - HELD_OUT
    valid = Subset(corpus, range(cut, len(corpus)))
    train = head(permuted(corpus), cut) if not cured else permuted(head(corpus, cut))
    return DataLoader(train, 16, shuffle=True), DataLoader(valid, 16)


def next_token_loss(model, batch):
    logits = model(batch["tokens"][:, :-1]).transpose(1, 2)
    losses = nn.functional.cross_entropy(logits, batch["tokens"][:, 1:], reduction="none")
    return (losses * batch["loss_mask"]).mean()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    train, valid = build_loaders(args.cured)
    model = nn.Sequential(nn.Embedding(150, 24), nn.LayerNorm(24), nn.Linear(24, 150))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    end, epoch = time.monotonic() + args.seconds, 0
    while time.monotonic() < end:
        model.train()
        for batch in train:
            optimizer.zero_grad()
            next_token_loss(model, batch).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            score = np.mean([next_token_loss(model, batch).item() for batch in valid])
        epoch += 1
    print(f"{epoch} epochs, validation loss {score:.3f}")


if __name__ == "__main__":
    main()
