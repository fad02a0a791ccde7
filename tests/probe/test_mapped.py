"""Borrowed memory is read only where that asks nothing of a file."""

import ctypes
import mmap
import os
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

from dltui.probe.measure.contents import ContentsReader
from dltui.probe.preview.fields import fields_in
from dltui.probe.preview.vocabularies import TokenizerFinder
from dltui.probe.safety.mapped import MemoryMap, may_be_mapped
from dltui.probe.tracing.stored import stored_pieces

ROWS, WIDTH = 16, 1 << 14


def test_a_small_mapped_file_is_left_alone_unless_the_job_has_read_it(tmp_path):
    path = tmp_path / "table"
    path.write_bytes(bytes(1 << 20))
    table = torch.from_file(str(path), shared=True, size=1 << 20, dtype=torch.uint8)
    views = table, table.numpy(), table.numpy()[::-1]
    assert all(map(may_be_mapped, views))
    table.numpy().sum()
    assert not any(map(may_be_mapped, views))
    os.truncate(path, 4096)  # Reading the rest would now raise SIGBUS.
    assert all(map(may_be_mapped, views))


def test_memory_that_numpy_lends_is_read():
    assert not may_be_mapped(torch.from_numpy(np.ones(1 << 20)))


def test_torchs_shared_memory_is_read_before_the_process_has_touched_it():
    table = torch.ones(1 << 18).share_memory_()
    assert ctypes.CDLL(None).madvise(ctypes.c_void_p(table.data_ptr()), 1 << 20, mmap.MADV_DONTNEED) == 0
    assert not may_be_mapped(table)


def test_borrowed_memory_of_any_size_is_told_from_a_file(tmp_path):
    untouched = torch.from_numpy(np.zeros(1 << 26, "uint8"))
    assert may_be_mapped(untouched) and not MemoryMap().may_lie_in_a_file(untouched)
    assert MemoryMap().may_lie_in_a_file(np.asarray(np.memmap(tmp_path / "table", mode="w+", shape=1 << 26)))


def mapped(path, dtype):
    return np.memmap(path, dtype, "w+", shape=(ROWS, WIDTH))


def closed(path):
    table = mapped(path, "float32")
    table._mmap.close()
    return table


def freed(dtype):
    table = torch.ones(ROWS, WIDTH, dtype=dtype)
    rows = list(table)
    table.untyped_storage().resize_(0)
    return [table, rows]


def mapped_picture(path):
    Image.new("L", (512, 512)).save(path, "BMP")
    picture = Image.open(path)
    picture.load()
    return picture


UNREADABLE = {
    "a memmap": lambda path: mapped(path, "float32"),
    "an array on a file": lambda path: np.asarray(mapped(path, "float32")),
    "a tensor on a file": lambda path: torch.from_numpy(mapped(path, "float32")),
    "labels on a file": lambda path: torch.from_numpy(mapped(path, "int64")),
    "rows on a file": lambda path: list(np.asarray(mapped(path, "int64"))),
    "strings on a file": lambda path: mapped(path, "S8")[:, 0],
    "a picture on a file": mapped_picture,
    "a closed file": closed,
    "freed floats": lambda _: freed(torch.float32),
    "freed labels": lambda _: freed(torch.int64),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", UNREADABLE)
def test_no_look_reads_memory_that_is_gone(name, tmp_path):
    class Holder:
        pass

    path = tmp_path / "table"
    path.touch()
    dataset = Holder()
    dataset.values = UNREADABLE[name](path)
    os.truncate(path, 0)
    if not (child := os.fork()):  # A read would end the process.
        try:
            batch, wish = {"values": dataset.values}, {"field": None, "first_row": 0, "pixels": 32}
            fields_in(batch, ROWS, wish, TokenizerFinder(list))
            ContentsReader(Mock(), None).look(batch, list(range(ROWS)), 1)
            stored_pieces(dataset, 1)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
