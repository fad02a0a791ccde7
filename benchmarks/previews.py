"""What one look at a batch costs the job while the Batch tab is open: python benchmarks/previews.py"""

import statistics
import time

import torch
from harness import main, report

from dltui.probe.preview.fields import fields_in
from dltui.probe.preview.vocabularies import TokenizerFinder
from dltui.protocol.wire import encode

BATCHES = {
    "64 images of 3x224x224": lambda: {"chosen": torch.rand(64, 3, 224, 224), "label": torch.ones(64)},
    "2 GiB of video": lambda: {"chosen": torch.ones(64, 16, 3, 418, 418)},
    "64 sounds of 30 s": lambda: {"chosen": torch.rand(64, 480_000)},
    "10,000 fields": lambda: {str(at): torch.rand(64, 10, 10) for at in range(10_000)},
    "100 lists of 64 images": lambda: {str(at): [torch.rand(3, 40, 40)] * 64 for at in range(100)},
}


def looks():
    wish = {"field": "chosen", "first_row": 0, "pixels": 64}
    for name, make in BATCHES.items():
        batch, times = make(), []
        for _ in range(5):
            began = time.thread_time()
            line = encode({"fields": fields_in(batch, 64, wish, TokenizerFinder(list))[0]})
            times.append(time.thread_time() - began)
        report(f"a look at {name}, ms", statistics.median(times) * 1000, note=f"{len(line) // 1024} KiB sent")


if __name__ == "__main__":
    main(__doc__, looks)
