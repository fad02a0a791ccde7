"""The table of all annotations is searched for the boxes of each image.

Cure: group the rows by image once, and look them up.
Report: luxonis/luxonis-ml 140.
"""

import numpy as np
import pandas as pd
import torch
from _job import Job
from torch.utils.data import DataLoader, Dataset

CAUSES = ["repeated_work", "slow_call", "cpu_saturated"]
CURE = r"group|dict|set_index|(build|make).*index|look.?up"

job = Job()

IMAGES, BOXES, CORNERS = 100_000, 8, ["left", "top", "right", "bottom"]


class Detections(Dataset):
    def __init__(self):
        self.names = np.array([f"image{number:012}" for number in range(IMAGES)])
        self.table = pd.DataFrame(job.rng.random((IMAGES * BOXES, 4), dtype=np.float32), columns=CORNERS)
        self.table["image"] = self.names.repeat(BOXES)
        if job.cured:
            self.rows, self.boxes = self.table.groupby("image").indices, self.table[CORNERS].to_numpy()

    def __len__(self):
        return IMAGES

    def __getitem__(self, index):
        name = str(self.names[index])
        if job.cured:
            return torch.tensor(self.boxes[self.rows[name]])
        rows = self.table[self.table["image"] == name]  # at fault
        return torch.tensor(rows[CORNERS].to_numpy())


train_loader = DataLoader(Detections(), batch_size=64, shuffle=True, num_workers=2, persistent_workers=True)
for _epoch in job.epochs():
    for boxes in train_loader:
        job.step(len(boxes), 0.08)
        if job.over:
            break
job.report()
