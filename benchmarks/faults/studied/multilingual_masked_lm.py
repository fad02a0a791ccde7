"""The masking collator asks for len(tokenizer) on each batch, which rebuilds the whole vocabulary dict.

Cure: take the vocabulary size once.
Report: huggingface/transformers 32184.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class WordTokenizer:
    def __init__(self, words):
        self.vocab = {word: number for number, word in enumerate(words)}
        self.added = {"[MASK]": len(words)}

    def get_vocab(self):
        return {word: number for table in (self.vocab, self.added) for word, number in table.items()}  # at fault

    def __len__(self):
        return len(self.get_vocab())

    def encode(self, text):
        return torch.tensor([self.vocab[word] for word in text.split()])


class Sentences(Dataset):
    def __init__(self, path, tokenizer):
        self.lines, self.tokenizer = path.read_text().splitlines(), tokenizer

    def __len__(self):
        return len(self.lines)

    def __getitem__(self, index):
        return self.tokenizer.encode(self.lines[index])


class Masker:
    def __init__(self, tokenizer, size=None):
        self.tokenizer, self.size = tokenizer, size

    def __call__(self, rows):
        labels = torch.stack(rows)
        draw = torch.rand(labels.shape)
        others = torch.randint(self.size or len(self.tokenizer), labels.shape)  # at fault
        inputs = labels.masked_fill(draw < 0.12, self.tokenizer.added["[MASK]"])
        return torch.where(draw < 0.015, others, inputs), labels


def train(loader, args):
    samples, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(0.025)  # the GPU step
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
        words = [f"w{number}" for number in range(250_000)]
        lines = (" ".join(words[i] for i in row) for row in rng.integers(len(words), size=(4000, 24)).tolist())
        (root / "corpus.txt").write_text("\n".join(lines))
        tokenizer = WordTokenizer(words)
        masker = Masker(tokenizer, len(tokenizer) if args.cured else None)
        loader = DataLoader(Sentences(root / "corpus.txt", tokenizer), batch_size=8, shuffle=True, collate_fn=masker)
        rate = train(loader, args)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
