"""A batch of any library, as named fields and as samples."""

from collections import UserDict, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from dltui.trial.held.fields import fields_of, samples_of, size_of


def outline(fields):
    return {each.name: (each.dtype, each.texts if each.array is None else each.array.shape) for each in fields}


@dataclass
class Clip:
    sound: object
    note: object = None


class Graphs:
    num_graphs = 2

    def to_dict(self):
        return {"x": torch.ones(5)}

    def to_data_list(self):
        return [{"x": torch.ones(2)}, {"x": torch.ones(3)}]


def test_every_kind_of_value_is_named_and_none_is_dropped():
    ring = []
    ring.append(ring)
    batch = {
        "text": UserDict(ids=torch.ones(2, 3, dtype=torch.bfloat16)),
        "clip": Clip(np.zeros((2, 4), "int16")),
        "pair": namedtuple("Pair", "label path")([1, 2], ("a", "b")),
        "picture": Image.new("RGB", (4, 3)),
        "names": np.array(["x", "y"]),
        "handle": object(),
        "sparse": torch.eye(2).to_sparse(),
    }
    assert outline(fields_of(batch)) == {
        "text.ids": ("bfloat16", (2, 3)),
        "clip.sound": ("int16", (2, 4)),
        "pair.label": ("int64", (2,)),
        "pair.path": ("str", ("a", "b")),
        "picture": ("uint8", (3, 4, 3)),
        "names": ("str", ("x", "y")),
        "handle": ("object", None),
        "sparse.indices": ("int64", (2, 2)),
        "sparse.values": ("float32", (2,)),
    }
    assert [each.is_readable for each in fields_of(ring)] == [False]
    assert [each.kind for each in fields_of([torch.ones(1), np.ones(1), [1]])] == ["Tensor", "ndarray", "list"]


def test_a_private_attribute_is_read_or_is_listed_as_unreadable():
    batch = SimpleNamespace(size=2, _pixels=torch.ones(2, 3), _more={"x": 1}, _dataset=SimpleNamespace(rows=[1]))
    readable = {each.name: each.is_readable for each in fields_of(batch)}
    assert readable == {"size": True, "_pixels": True, "_more.x": True, "_dataset": False}


def boxes(count):
    return {"boxes": torch.ones(count, 4)}


@pytest.mark.parametrize(
    ("batch", "count", "last"),
    [
        ([torch.ones(2, 3), torch.ones(2)], 2, {"batch[0]": (3,), "batch[1]": ()}),
        (
            [torch.ones(3, 5), torch.ones(3, 5), torch.ones(3, 5)],
            3,
            {"batch[0]": (5,), "batch[1]": (5,), "batch[2]": (5,)},
        ),
        (
            [[torch.ones(4, 3), torch.ones(4, 3)], torch.ones(4)],
            4,
            {"batch[0][0]": (3,), "batch[0][1]": (3,), "batch[1]": ()},
        ),
        ({"x": torch.ones(3, 2), "y": torch.ones(3), "longest": 7, "table": torch.ones(9)}, 3, {"x": (2,), "y": ()}),
        (
            ((torch.ones(3, 5), torch.ones(3, 6)), (boxes(1), boxes(5))),
            2,
            {"batch[0]": (3, 6), "batch[1].boxes": (5, 4)},
        ),
        ([boxes(1), boxes(2), boxes(5)], 3, {"boxes": (5, 4)}),
        ([torch.ones(1, 3), torch.ones(1)], 1, {"batch[0]": (3,), "batch[1]": ()}),
        (Graphs(), 2, {"x": (3,)}),
    ],
)
def test_a_batch_is_split_into_its_samples(batch, count, last):
    for samples in (samples_of(batch), samples_of(batch, count)):
        assert len(samples) == size_of(batch) == count
        assert {each.name: each.array.shape for each in samples[-1]} == last


def test_what_has_no_samples_is_not_split():
    assert samples_of(3.5) is None and samples_of(torch.ones(5), 4) is None


def test_an_array_in_mapped_memory_is_of_the_same_kind_as_any_other(tmp_path):
    mapped = np.memmap(tmp_path / "values", np.float32, "w+", shape=(4, 2))
    batch = {"whole": mapped, "part": mapped[:2], "masked": np.ma.masked_array(mapped), "plain": np.ones(2)}
    assert [each.kind for each in fields_of(batch)] == ["ndarray", "ndarray", "MaskedArray", "ndarray"]
