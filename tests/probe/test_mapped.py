"""Borrowed memory is read only where that asks nothing of a file."""

import ctypes
import mmap
import os

import numpy as np
import torch

from dltui.probe.safety.mapped import may_be_mapped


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
