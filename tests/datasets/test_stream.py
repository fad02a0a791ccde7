from pathlib import Path

import pytest
import torch
from robots import DATA, FRONT, WRIST, assert_same, code
from torch.utils.data import DataLoader

from dltui.datasets import LeRobotReader, LeRobotStream
from dltui.datasets.video.decoder import Decoder
from samples.generate import write_robot


def order(source):
    return [int(index) for each in source for index in each["index"].reshape(-1)]


@pytest.mark.parametrize("name", ["v30_small", "v21_small", "v30_images", "v30_depth"])
def test_streamed_items_equal_indexed_ones(name):
    windows = {"delta_timestamps": {FRONT: [-0.3, 0, 0.2], "observation.state": [-2, 0, 1]}}
    reader, items = LeRobotReader(DATA / name, **windows), list(LeRobotStream(DATA / name, buffer_size=30, **windows))
    assert sorted(order(items)) == list(range(len(reader)))
    for item in items:
        assert_same(item, reader[item["index"]])
        assert code(item[FRONT])[1] == item["index"]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.slow
def test_every_sample_comes_once_across_workers_and_ranks(monkeypatch):
    root, seen = write_robot(Path("one file"), [131, 20]), []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        stream = LeRobotStream(root, buffer_size=16)
        batches = list(DataLoader(stream, 8, num_workers=3))
        assert all(code(batch[WRIST]) == batch["index"].tolist() for batch in batches)
        assert len(order(batches)) == len(stream) == 75 + rank
        seen += order(batches)
    assert sorted(seen) == list(range(151))


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
@pytest.mark.slow
def test_order_follows_the_seed_and_changes_by_epoch(options):
    def loader(seed):
        return DataLoader(LeRobotStream(DATA / "v30_images", seed=seed), 8, **options)

    stream, state = loader(1), torch.get_rng_state()
    first, second = order(stream), order(stream)
    assert first != second and sorted(first) == sorted(second)
    assert order(loader(1)) == first != order(loader(2))
    stream.dataset.set_epoch(0)
    assert order(stream) == first
    stream.dataset.set_epoch(7)
    assert order(stream) not in (first, second)
    torch.set_rng_state(state)


def test_the_buffer_is_filled_without_decoding(monkeypatch):
    decoded, frame = [], Decoder.frame
    monkeypatch.setattr(Decoder, "frame", lambda *given: decoded.append(given[2]) or frame(*given))
    next(iter(LeRobotStream(DATA / "v30_small", buffer_size=200)))
    assert len(decoded) == 2
