"""The loaders that the monitor's benchmark measures."""

import itertools
import random
import time


def images(counter="count"):
    """The default image workload, counting its batches where the benchmark can see."""
    from harness import Counter
    from torch.utils.data import DataLoader

    from dltui.datasets import transforms
    from dltui.datasets.folders import IMAGE_SUFFIXES, walk_files
    from dltui.datasets.images import ImageFiles
    from dltui.kinds.images.body import compose
    from dltui.model.resources import bundled

    class Counted(DataLoader):
        def __iter__(self):
            for batch in super().__iter__():
                count.add()
                yield batch

    root, count = str(bundled("samples") / "images"), Counter(counter)
    dataset = ImageFiles(root, sorted(walk_files(root, IMAGE_SUFFIXES)), compose(transforms, "train", 224))
    return Counted(dataset, batch_size=32, shuffle=True, num_workers=2, persistent_workers=True)


def bare_loop(counter):
    import torch

    torch.set_num_threads(1)
    loader = images(counter)
    while True:
        for _ in loader:
            pass


def stopwatched():
    """Uneven calls, each timed by the loader itself."""
    chance = random.Random(0)
    with open("stopwatch", "w", buffering=1 << 20) as times:
        for _ in range(1500):
            began = time.perf_counter_ns()
            time.sleep(chance.lognormvariate(-5.5, 0.7))
            times.write(f"{time.perf_counter_ns() - began}\n")
            yield 0


def empty():
    return itertools.repeat(None)


def videos(counter="count"):
    """The video workload without epochs, counting its clips."""
    from harness import Counter

    from dltui.kinds.video.body import video_pipeline
    from dltui.kinds.video.decoders import PyAvStages
    from dltui.model.resources import bundled

    class Counted(PyAvStages):
        def decode(self, video):
            count.add()
            return super().decode(video)

    count, paths = Counter(counter), [str(path) for path in (bundled("samples") / "videos").iterdir()]
    return video_pipeline(itertools.cycle(paths), Counted(128, 256), 2, 8)


def bare_pipeline(counter):
    for _ in videos(counter):
        pass


def train(counter, step_s=0.01):
    """An unedited training loop: a real Compose in two workers, and a step that holds the GIL half of its time."""
    import torch
    from harness import Counter
    from torch.utils.data import DataLoader

    from dltui.datasets import transforms
    from dltui.kinds.images.body import compose

    torch.set_num_threads(1)
    count, dataset = Counter(counter), images(f"{counter}-unused").dataset
    dataset.transform = compose(transforms, "train", 64)
    train_loader = DataLoader(dataset, batch_size=4, shuffle=True, num_workers=2, persistent_workers=True)
    while True:
        for _ in train_loader:
            end = time.thread_time() + step_s / 2
            while time.thread_time() < end:
                pass
            time.sleep(step_s / 2)
            count.add()


def train_starved(counter):
    """One worker does half a millisecond of Python for each sample, and the step takes no time."""
    import torch
    from harness import Counter

    class Rows:
        def __len__(self):
            return 10**8

        def __getitem__(self, index):
            total = 0
            for number in range(12_000):
                total += number * number
            return index

    torch.set_num_threads(1)
    count = Counter(counter)
    for _ in torch.utils.data.DataLoader(Rows(), batch_size=16, num_workers=1):
        count.add()


def jittery(ms=2.0, computes=False):
    """Batches whose cost drifts slowly, through a prefetching DataLoader."""
    from faults.planted.mixtures import spend
    from torch.utils.data import DataLoader

    chance, level = random.Random(), [0.0]

    def collate(indices):
        level[0] = 0.9 * level[0] + chance.gauss(0, 0.03)
        for _ in range(4):
            spend("hash" if computes else "sleep", ms * (1 + level[0]))
        return indices[0]

    return DataLoader(range(10**7), 1, num_workers=1, prefetch_factor=8, collate_fn=collate)
