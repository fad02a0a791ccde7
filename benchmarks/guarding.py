"""What the guard costs a profile: the same loader's rate with it, over that with `--allow-writes /`."""

import math
import statistics
from pathlib import Path

from benchmarks.harness import main, report
from tests.helpers.support import bench

LOADERS = """
import os, tempfile, torch
from PIL import Image
from dltui.model.resources import bundled

class Rows:
    def __len__(self):
        return 1_000_000

class Photos(Rows):
    paths = sorted((bundled("samples") / "images").rglob("*.jpg"))
    def __getitem__(self, index):
        photo = Image.open(self.paths[index % len(self.paths)]).convert("RGB").resize((224, 224))
        return torch.frombuffer(bytearray(photo.tobytes()), dtype=torch.uint8), index

class Fields(Rows):
    row = {f"field {number}": 1 for number in range(10)}
    def __getitem__(self, index):
        return self.row

class Caching(Photos):
    folder = tempfile.mkdtemp(dir=".")
    def __getitem__(self, index):
        photo, label = super().__getitem__(index)
        with open(f"{self.folder}/{index}", "wb") as file:
            file.write(photo[:1000].numpy())
        return photo, label
"""
CASES = {
    "Photos": "a loader that decodes photos",
    "Caching": "the same, with a new file for each sample",
    "Fields": "one that only hands over ten small tensors",
}
ROUNDS, SECONDS = 6, 3


def rate(name, *options):
    return bench(f"loaders.py:{name}", "--seconds", SECONDS, *options)[0]["samples_per_s"]


def rates():
    Path("loaders.py").write_text(LOADERS)
    for name, words in CASES.items():
        logs = [math.log(rate(name) / rate(name, "--allow-writes", "/")) for _ in range(ROUNDS)]
        margin = 2 * statistics.stdev(logs) / math.sqrt(ROUNDS)
        report(f"guarded over unguarded: {words}", math.exp(statistics.fmean(logs)), note=f"±{margin:.2f}")


if __name__ == "__main__":
    main(__doc__, rates)
