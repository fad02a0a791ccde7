"""A zip archive is opened for every sample, and each opening parses its whole directory.

Cure: open it once in each worker.
Report: zarr-developers/zarr-python 66; pytorch/vision 950.
"""

import zipfile

import numpy as np
import torch
from _job import Job
from torch.utils.data import DataLoader, Dataset

CAUSES = ["repeated_work", "read_amplification", "slow_call", "cpu_saturated"]
CURE = r"open.*(once|each worker|per worker)|keep.*open|re-?use.*(handle|archive|file)|unzip|extract"

job = Job()


class ZippedPatches(Dataset):
    def __init__(self, path):
        self.path, self.archive = path, None
        with zipfile.ZipFile(path) as archive:
            self.names = archive.namelist()

    def __len__(self):
        return len(self.names)

    def read(self, name):
        if job.cured:
            self.archive = self.archive or zipfile.ZipFile(self.path)
            return self.archive.read(name)
        with zipfile.ZipFile(self.path) as archive:  # at fault
            return archive.read(name)

    def __getitem__(self, index):
        pixels = np.frombuffer(self.read(self.names[index]), np.uint8).reshape(3, 32, 32)
        return torch.tensor(pixels), index % 10


with zipfile.ZipFile(job.folder / "patches.zip", "w") as packed:
    for number in range(5000):
        packed.writestr(f"patches/{number}.raw", job.rng.bytes(3072))
train_loader = DataLoader(
    ZippedPatches(job.folder / "patches.zip"), batch_size=16, shuffle=True, num_workers=2, persistent_workers=True
)
for _epoch in job.epochs():
    for _images, labels in train_loader:
        job.step(len(labels), 0.1)
        if job.over:
            break
job.report()
