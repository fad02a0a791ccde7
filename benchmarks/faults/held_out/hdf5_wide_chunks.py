"""An HDF5 file is compressed in chunks that span many frames, so reading one frame inflates all of them.

Cure: write the file with one frame to a chunk.
Report: tue-bmd/zea 504; h5py/h5py 2568.
"""

import h5py
import numpy as np
import torch
from _job import Job
from torch.utils.data import DataLoader, Dataset

CAUSES = ["read_amplification", "slow_call", "cpu_saturated"]
CURE = r"chunk|uncompressed|without compression"

job = Job()

FRAMES = 8192
with h5py.File(job.folder / "scans.h5", "w") as scans:
    pixels = job.rng.integers(0, 16, (FRAMES, 96, 96), dtype=np.uint8)
    chunks = (1 if job.cured else 256, 96, 96)
    scans.create_dataset("frames", data=pixels, chunks=chunks, compression="gzip", compression_opts=1)


class Frames(Dataset):
    frames = None

    def __len__(self):
        return FRAMES

    def __getitem__(self, index):
        if self.frames is None:
            self.frames = h5py.File(job.folder / "scans.h5")["frames"]
        frame = self.frames[index]  # at fault
        return torch.from_numpy(frame), index % 10


train_loader = DataLoader(Frames(), batch_size=32, shuffle=True, num_workers=2, persistent_workers=True)
for _epoch in job.epochs():
    for _frames, labels in train_loader:
        job.step(len(labels), 0.1)
        if job.over:
            break
job.report()
