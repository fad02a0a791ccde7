"""pandas parses a whole CSV file to give one of its rows.

Cure: read the files once, and keep them as arrays.
Report: mandubian/pytorch_math_dataset 2.
"""

import numpy as np
import pandas as pd
import torch
from _job import Job
from torch.utils.data import DataLoader, Dataset

CAUSES = ["repeated_work", "read_amplification", "slow_call", "cpu_saturated"]
CURE = r"(read|load|pars|convert).*(once|beforehand|__init__)|cache|mem(ory.)?map|in memory"

job = Job()


class Readings(Dataset):
    def __init__(self, paths, rows):
        self.paths, self.rows = paths, rows
        if job.cured:
            self.tables = [pd.read_csv(path).to_numpy(np.float32) for path in paths]

    def __len__(self):
        return len(self.paths) * self.rows

    def __getitem__(self, index):
        part, row = divmod(index, self.rows)
        if job.cured:
            values = self.tables[part][row]
        else:
            table = pd.read_csv(self.paths[part])  # at fault
            values = table.to_numpy(np.float32)[row]
        return torch.tensor(values[:-1]), values[-1]


files = [job.folder / f"part{number}.csv" for number in range(4)]
for file in files:
    pd.DataFrame(job.rng.normal(size=(5000, 24))).to_csv(file, index=False)
train_loader = DataLoader(Readings(files, 5000), batch_size=32, shuffle=True, num_workers=2, persistent_workers=True)
for _epoch in job.epochs():
    for _features, targets in train_loader:
        job.step(len(targets), 0.1)
        if job.over:
            break
job.report()
