"""Training scripts that know nothing of dltui."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from support import DLTUI, cli, until, write

TRAIN = """
    import hashlib, json, os, random, sys, time
    import numpy as np, torch
    from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

    class Compose:
        def __init__(self, transforms):
            self.transforms = transforms
        def __call__(self, value):
            for transform in self.transforms:
                value = transform(value)
            return value

    def jitter(value):
        return value + torch.rand(2) + random.random() + np.random.rand()

    class Noisy(Dataset):
        def __init__(self, length=24):
            self.paths = [f"cats/{index}.jpg" for index in range(length)]
            self.transform = Compose([jitter])
        def __len__(self):
            return len(self.paths)
        def __getitem__(self, index):
            time.sleep(1 if index == 17 and type(self) is Noisy and os.environ.get("SLOW") else 0)
            return self.transform(torch.zeros(2)), index

    class Together(Noisy):
        def __getitems__(self, indices):
            return [self[index] for index in indices]

    class Stream(IterableDataset):
        def __iter__(self):
            info = get_worker_info()
            return ((torch.rand(2), index) for index in range(info.id, 24, info.num_workers))

    def seeded(worker):
        np.random.seed(worker + 5)

    def main():
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        train_loader = DataLoader(Noisy(), 4, shuffle=True, num_workers=2, worker_init_fn=seeded)
        val_loader = DataLoader(Noisy(8), 4)
        together = DataLoader(Together(), 4, shuffle=True, num_workers=2, persistent_workers=True)
        stream = DataLoader(Stream(), 4, num_workers=2)
        started = [DataLoader(Noisy(), 4, num_workers=1, multiprocessing_context=method, persistent_workers=True)
                   for method in sys.argv[1:]]
        digest = hashlib.sha256()
        for epoch in range(2):
            for loader in (train_loader, val_loader, together, stream, *started):
                for values, indices in loader:
                    digest.update(repr((values.tolist(), indices.tolist(), torch.rand(1).item())).encode())
        states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        digest.update(repr(states).encode())
        print(json.dumps([digest.hexdigest(), sys.argv, __name__, sys.path, sorted(vars(train_loader))]))

    if __name__ == "__main__":
        main()
"""

ENDLESS = """
    import itertools, os, pathlib, sys, time
    import dltui

    for step in dltui.watch(itertools.count(), name="steps"):
        time.sleep(0.01)
        print("step", step, flush=True)
        pathlib.Path("heartbeat").write_text(f"{os.getpid()} {step}")
        if os.path.exists("finish"):
            sys.exit(int(sys.argv[1]))
"""


def watched(*command, status=0, **options):
    """The command's output, and its trials."""
    done = cli("run", "--headless", "--json", "run.json", "--", *command, status=status, **options)
    return done, json.loads(Path("run.json").read_text())["trials"]


def endless(status=0):
    return [sys.executable, write("endless.py", ENDLESS), str(status)]


def heartbeat():
    """The job's pid and step."""
    words = Path("heartbeat").read_text().split() if Path("heartbeat").exists() else []
    return tuple(map(int, words)) if len(words) == 2 else None


def in_background(*arguments, **options):
    return subprocess.Popen([*DLTUI, "run", "--headless", *map(str, arguments)], text=True, **options)


@contextlib.contextmanager
def finishing():
    try:
        yield
    finally:
        Path("finish").touch()


def goes_on():
    step = until(heartbeat)[1]
    return until(lambda: (heartbeat() or (0, 0))[1] > step + 100)
