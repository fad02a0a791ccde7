"""Nobody calls set_epoch, so every epoch is shuffled alike."""

from torch.utils.data import DataLoader, DistributedSampler


def loader(set_epoch=False, step_ms=30.0):
    """Cure: set_epoch=true."""
    data = range(320)
    sampler = DistributedSampler(data, num_replicas=1, rank=0)
    return Epochs(DataLoader(data, batch_size=16, sampler=sampler), set_epoch)


class Epochs:
    def __init__(self, batches, set_epoch):
        self.batches, self.set_epoch = batches, set_epoch

    def __iter__(self):
        if self.set_epoch:
            self.batches.sampler.set_epoch(self.batches.sampler.epoch + 1)
        return iter(self.batches)
