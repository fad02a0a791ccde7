"""A whole compressed volume is inflated to cut one small patch from it.

Cure: unpack the volumes to .npy files, and map those into memory.
Report: MIC-DKFZ/nnUNet 566.
"""

import numpy as np
import torch
from _job import Job
from torch.utils.data import DataLoader, Dataset

CAUSES = ["repeated_work", "read_amplification", "slow_call", "cpu_saturated"]
CURE = r"\.npy|mmap|mem(ory.)?map|uncompressed|unpack|decompress.*(once|beforehand)"

job = Job()

CASES = 6
for case in range(CASES):
    scan = job.rng.integers(0, 900, (96, 160, 160), dtype=np.int16)
    if job.cured:
        np.save(job.folder / f"case{case}.npy", scan)
    else:
        np.savez_compressed(job.folder / f"case{case}.npz", scan=scan)


class Patches(Dataset):
    def __len__(self):
        return 6000

    def __getitem__(self, index):
        if job.cured:
            volume = np.load(job.folder / f"case{index % CASES}.npy", mmap_mode="r")
        else:
            volume = np.load(job.folder / f"case{index % CASES}.npz")["scan"]  # at fault
        z, y, x = torch.randint(64, (3,)).tolist()
        return torch.from_numpy(volume[z : z + 32, y : y + 32, x : x + 32].astype(np.float32))


train_loader = DataLoader(Patches(), batch_size=12, shuffle=True, num_workers=2, persistent_workers=True)
for _epoch in job.epochs():
    for patches in train_loader:
        job.step(len(patches), 0.1)
        if job.over:
            break
job.report()
