"""Each of the two workers walks the whole stream, so an epoch holds every question twice.

Cure: Give each worker its own share of the stream.
Kind: duplicates across workers
Line: 35
Report: huggingface/nanoVLM 200.
"""

import argparse
import random
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Questions:
    def __init__(self, cured, count=256):
        source = torch.Generator().manual_seed(0)
        self.cured = cured
        self.rows = [
            {
                "image": torch.randint(256, (3, 12, 12), generator=source, dtype=torch.uint8),
                "question": torch.randint(1, 80, (10,), generator=source),
                "answer": n % 6,
            }
            for n in range(count)
        ]

    def for_this_worker(self):
        rows, worker = self.rows, get_worker_info()
        if self.cured and worker is not None:
            rows = rows[worker.id :: worker.num_workers]
        for row in rows:
            yield {
                "images": row["image"] / 255,
                "input_ids": row["question"],
                "attention_mask": torch.ones_like(row["question"]),
                "labels": row["answer"],
            }


class Buffered(IterableDataset):
    def __init__(self, questions, size=64):
        self.questions, self.size = questions, size

    def __iter__(self):
        pool = []
        for sample in self.questions.for_this_worker():
            pool.append(sample)
            if len(pool) == self.size:
                yield pool.pop(random.randrange(self.size))
        random.shuffle(pool)
        yield from pool


class Answerer(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision, self.words, self.head = nn.Linear(432, 24), nn.Embedding(80, 24), nn.Linear(24, 6)

    def forward(self, images, input_ids, attention_mask, labels):
        text = (self.words(input_ids) * attention_mask[..., None]).mean(1)
        return nn.functional.cross_entropy(self.head((self.vision(images.flatten(1)) + text).tanh()), labels)


def build_loader(cured):
    return DataLoader(Buffered(Questions(cured)), 16, num_workers=2, persistent_workers=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    loader, model = build_loader(args.cured), Answerer()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    end, epoch = time.monotonic() + args.seconds, 0
    while time.monotonic() < end:
        for batch in loader:
            loss = model(**batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        epoch += 1
    print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
