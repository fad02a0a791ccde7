"""The smaller source is cycled up to the size of the larger before the tail is cut off for
validation, so each of its validation rows is a training row too.

Cure: Set the validation rows aside in each source first, and oversample the rest.
Kind: validation samples that are in the training loader too
Line: 50
Report: MakazhanAlpamys/Soup 680.
"""

import argparse
import itertools
import random
import time

import torch
from torch import nn
from torch.utils.data import DataLoader


def make_source(name, count):
    rng = random.Random(name)
    return [
        {"source": name, "input_ids": [rng.randrange(1, 100) for _ in range(rng.randint(14, 18))]} for _ in range(count)
    ]


def interleave(sources):
    longest = max(map(len, sources))
    streams = [itertools.islice(itertools.cycle(source), longest) for source in sources]
    return [row for group in zip(*streams, strict=True) for row in group]


def cut(rows, share=0.1):
    at = int(len(rows) * (1 - share))
    return rows[:at], rows[at:]


def collate(rows):
    ids = nn.utils.rnn.pad_sequence([torch.tensor(row["input_ids"]) for row in rows], batch_first=True)
    return {"input_ids": ids, "attention_mask": (ids > 0).long(), "labels": ids.masked_fill(ids == 0, -100)}


def build_loaders(cured):
    sources = [make_source("tickets", 200), make_source("manuals", 120)]
    if cured:
        parts = [cut(source) for source in sources]
        train = interleave([part[0] for part in parts])
        valid = [row for part in parts for row in part[1]]
    else:
        rows = interleave(sources)
        train, valid = cut(rows)
    return DataLoader(train, 12, shuffle=True, collate_fn=collate), DataLoader(valid, 12, collate_fn=collate)


class Writer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.rnn, self.head = nn.Embedding(100, 16), nn.GRU(16, 16, batch_first=True), nn.Linear(16, 100)

    def forward(self, input_ids, attention_mask, labels):
        hidden, _ = self.rnn(self.embed(input_ids) * attention_mask[..., None])
        return nn.functional.cross_entropy(self.head(hidden[:, :-1]).transpose(1, 2), labels[:, 1:])


@torch.inference_mode()
def evaluate(model, loader):
    return sum(model(**batch).item() for batch in loader) / len(loader)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    train_loader, eval_loader = build_loaders(args.cured)
    model = Writer()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    end, scores = time.monotonic() + args.seconds, []
    while time.monotonic() < end:
        for batch in train_loader:
            model(**batch).backward()
            optimizer.step()
            optimizer.zero_grad()
        scores.append(evaluate(model, eval_loader))
    print(f"{len(scores)} epochs, validation loss {scores[-1]:.3f}")


if __name__ == "__main__":
    main()
