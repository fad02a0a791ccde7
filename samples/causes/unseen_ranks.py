"""A job has ranks that dltui does not see. The manual says how to run it as one rank of several."""

import sys
import time

from torch.utils.data import DataLoader


def loader(step_ms=30.0):
    """One rank's loader, which keeps up."""
    return DataLoader(range(100_000), batch_size=8, shuffle=True)


# RANK=0 WORLD_SIZE=4 dltui run -- python THIS_FILE [STEPS]
if __name__ == "__main__":
    train_loader = loader()
    for _ in zip(range(int(sys.argv[1]) if sys.argv[1:] else 1000), train_loader, strict=False):
        time.sleep(0.03)
