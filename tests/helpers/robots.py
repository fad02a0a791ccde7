"""LeRobot datasets for tests, and reading the bar codes in their frames."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from support import TESTS

DATA = TESTS / "data"
FRONT, WRIST = "observation.images.front", "observation.images.wrist"
EPISODES = "meta/episodes/chunk-000/file-000.parquet"


def code(frame):
    """The global index that a frame shows; a list for a window or a batch."""
    if frame.ndim > 3:
        return [code(each) for each in frame]
    height, width = frame.shape[1:]
    half = 127 if frame.dtype == torch.uint8 else 0.5
    return sum(int(frame[1, height // 16, (2 * bit + 1) * width // 24] > half) << (11 - bit) for bit in range(12))


def copy_of(name):
    return Path(shutil.copytree(DATA / name, name)).absolute()


def edit_table(path, **changes):
    columns = pq.read_table(path).to_pydict()
    for name, change in changes.items():
        columns[name] = [change(value) for value in columns[name]]
    pq.write_table(pa.table(columns), path)


def edit_info(root, **changes):
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes, indent=1))


def assert_same(item, other):
    assert item.keys() == other.keys()
    for key, value in item.items():
        assert torch.equal(value, other[key]) if torch.is_tensor(value) else value == other[key], key


def assert_all_frames_right(dataset):
    items = dataset.__getitems__(range(len(dataset)))
    for camera in (FRONT, WRIST):
        assert (
            [code(item[camera]) for item in items] == [int(item["index"]) for item in items] == list(range(len(items)))
        )
