"""One worker computes while other cores idle."""

from torch.utils.data import DataLoader, Dataset


class Computed(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return sum(number * number % 7 for number in range(40_000))


def loader():
    """Cure: raise workers."""
    return DataLoader(Computed(), batch_size=16, num_workers=1)
