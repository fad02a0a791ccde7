"""Long documents are tokenised again each time that a window of one is drawn.

Cure: tokenise the corpus once, before training.
Report: marin-community/marin 900; AnswerDotAI/ModernBERT 236.
"""

import random

import numpy as np
import torch
from _job import Job
from torch.utils.data import DataLoader, Dataset

CAUSES = ["repeated_work", "slow_call", "cpu_saturated"]
CURE = r"pre-?tokeni|tokeni.*(once|before|ahead|offline)|once beforehand|cache"

job = Job()

documents, tokenizer = job.texts(100, 4000)


class Windows(Dataset):
    def __init__(self):
        if job.cured:
            self.tokens = [np.array(tokenizer.encode(document).ids) for document in documents]

    def __len__(self):
        return 100 * len(documents)

    def __getitem__(self, index):
        number = index % len(documents)
        ids = self.tokens[number] if job.cured else tokenizer.encode(documents[number]).ids  # at fault
        start = random.randrange(len(ids) - 512)
        return torch.tensor(ids[start : start + 512])


train_loader = DataLoader(Windows(), batch_size=32, shuffle=True, num_workers=2, persistent_workers=True)
for _epoch in job.epochs():
    for input_ids in train_loader:
        job.step(len(input_ids), 0.1)
        if job.over:
            break
job.report()
