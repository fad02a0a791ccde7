"""The training process tokenizes the examples each time that it asks for a batch, again in every epoch.

Cure: tokenize every example once before training, so that making a batch only pads.
Report: stanford-oval/genienlp 47.
"""

import argparse
import json
import random
import string
import tempfile
import time
import unicodedata
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

BATCH_SIZE = 64
STEP_SECONDS = 0.05


def write_dialogues(path):
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_letters, k=rng.randint(4, 14))) for _ in range(5000)]
    with path.open("w") as file:
        for _ in range(960):
            context, program = (" ".join(rng.choices(words, k=rng.randint(size, size + 10))) for size in (90, 30))
            print(context, program, sep="\t", file=file)
    return words


class WordPieces:
    def __init__(self, words):
        pieces = {word.lower()[start : start + 4] for word in words for start in range(0, len(word), 4)}
        self.ids = {piece: number for number, piece in enumerate(sorted(pieces | set(string.ascii_lowercase)), 1)}

    def encode(self, text):
        text = "".join(char for char in unicodedata.normalize("NFD", text) if unicodedata.category(char) != "Mn")
        tokens = []
        for word in text.lower().split():
            while word:
                end = next(end for end in range(len(word), 0, -1) if word[:end] in self.ids)
                tokens.append(self.ids[word[:end]])
                word = word[end:]
        return torch.tensor(tokens)


def pad(examples):
    return [pad_sequence(field, batch_first=True) for field in zip(*examples, strict=True)]


def make_loader(folder, cured):
    path = folder / "train.tsv"
    tokenizer = WordPieces(write_dialogues(path))
    examples = [line.split("\t") for line in path.read_text().splitlines()]

    def numericalize(rows):
        return [(tokenizer.encode(context), tokenizer.encode(program)) for context, program in rows]  # at fault

    def collate(rows):
        return pad(numericalize(rows))  # at fault

    if cured:
        return DataLoader(numericalize(examples), BATCH_SIZE, shuffle=True, collate_fn=pad)
    return DataLoader(examples, BATCH_SIZE, shuffle=True, collate_fn=collate)


def train(loader, seconds):
    samples, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_SECONDS)
            samples += len(batch[0])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rate = train(make_loader(Path(folder), args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
