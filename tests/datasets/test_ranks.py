"""A stream on two real ranks, whoever splits it."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from robots import DATA
from support import write
from torch.utils.data import DataLoader

from dltui.datasets import LeRobotStream
from dltui.datasets.lerobot.stream import _rows_of_workers
from samples.generate import write_robot

JOB = """
    import json, torch
    from accelerate import Accelerator
    from accelerate.data_loader import prepare_data_loader
    from dltui.datasets import LeRobotStream

    def numbers(items):
        return torch.stack([each["index"] for each in items])

    class Wrapped(torch.utils.data.IterableDataset):
        def __init__(self, inner):
            self.inner = inner
        def __iter__(self):
            yield from self.inner
        def __len__(self):
            return len(self.inner)

    if __name__ == "__main__":
        accelerator, seen = Accelerator(cpu=True), {}
        stream = LeRobotStream("arm", buffer_size=16)
        workers = {"num_workers": 3, "multiprocessing_context": "fork"}
        setups = {"alone": (stream, {}), "forked": (stream, workers), "wrapped": (Wrapped(stream), {})}
        for way, dispatches in {"dispatched": True, "sharded": False, "unprepared": None}.items():
            for name, (dataset, options) in setups.items():
                loader = torch.utils.data.DataLoader(dataset, 5, collate_fn=numbers, **options)
                if dispatches is not None:
                    loader = prepare_data_loader(loader, put_on_device=True, dispatch_batches=dispatches)
                batches = [batch.tolist() for batch in loader]
                assert way == "unprepared" or len(batches) == len(loader), (way, name)
                seen[f"{way} {name}"] = sum(batches, [])
        json.dump(seen, open(f"seen{accelerator.process_index}", "w"))
"""


@pytest.mark.slow
def test_no_sample_is_lost_under_accelerate(monkeypatch):
    pytest.importorskip("accelerate")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    write_robot(Path("arm"), [31, 27], ["front"], g=2)
    launcher = "torch.distributed.run --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"
    subprocess.run([sys.executable, "-m", *launcher.split(), "--nproc-per-node=2", write("job.py", JOB)], check=True)
    first, second = (json.loads(Path(f"seen{rank}").read_text()) for rank in (0, 1))
    assert len(first) == 9
    for way in first:
        seen = first[way] + second[way]
        assert set(seen) == set(range(58)), way
        # Where each rank reads for itself, accelerate fills up the last step with earlier samples.
        assert len(seen) == (60 if way.startswith("sharded") else 58), way


def test_a_spawned_worker_learns_that_its_parent_splits_the_stream(monkeypatch):
    class Dealer(DataLoader):
        num_processes, process_index = 2, 0

        def __iter__(self):
            return iter([pickle.dumps(self.dataset)])

    monkeypatch.setenv("WORLD_SIZE", "2")
    stream = LeRobotStream(DATA / "v30_small")
    [sent] = Dealer(stream, 4)
    assert len(stream) == 128 and len(pickle.loads(sent)) == 257
    [sent] = Dealer(LeRobotStream(DATA / "v30_small", rank=1, world_size=2), 4)
    assert len(pickle.loads(sent)) == 257


@pytest.mark.parametrize(
    ("total", "batch", "counts"), [(58, 5, [20, 20, 18]), (47, 5, [17, 15, 15]), (3, 5, [3, 0, 0]), (10, 1, [4, 3, 3])]
)
def test_only_the_last_batch_of_all_workers_is_short(total, batch, counts):
    assert _rows_of_workers(total, 3, batch) == counts
