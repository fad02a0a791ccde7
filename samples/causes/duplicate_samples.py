"""Every worker streams the whole dataset."""

from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Stream(IterableDataset):
    def __init__(self, sharded):
        self.sharded = sharded

    def __iter__(self):
        info = get_worker_info()
        first, step = (info.id, info.num_workers) if info and self.sharded else (0, 1)
        return ({"index": index} for index in range(first, 100_000, step))


def loader(sharded=False, step_ms=30.0):
    """Cure: sharded=true."""
    return DataLoader(Stream(sharded), batch_size=16, num_workers=2)
