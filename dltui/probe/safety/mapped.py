"""Telling arrays whose values may lie in a file. Reading one can wait for its storage, or end the job by SIGBUS."""

from __future__ import annotations

import os
import sys
from bisect import bisect_right
from typing import Any

from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.inspecting import class_attribute, family_of, if_imported, is_a, is_exactly, is_on_a_gpu
from dltui.probe.safety.read_counts import own_reads

_MOST_BORROWED_BYTES = 32 << 20
"""Memory that another library lends may be mapped too. Beyond this size, it takes too long to ask."""
_PAGE = os.sysconf("SC_PAGE_SIZE")
_IS_PRESENT = 1 << 63
_ENTRY_BYTES = 8
_TORCHS_SHARED_MEMORY = "/dev/shm/torch_"
_NO_REAL_FILES = (_TORCHS_SHARED_MEMORY, "/dev/zero")  # CUDA's pinned memory is among the second kind.


def _is_at_hand(start: int, size: int) -> bool:
    """Whether each of these pages is in the process's page table, so that reading it asks nothing of a file."""
    if size > _MOST_BORROWED_BYTES:
        return False
    first, last = start // _PAGE, (start + size - 1) // _PAGE
    with ignoring(OSError):
        descriptor = os.open("/proc/self/pagemap", os.O_RDONLY)
        try:
            entries = os.pread(descriptor, _ENTRY_BYTES * (last - first + 1), _ENTRY_BYTES * first)
        finally:
            os.close(descriptor)
        own_reads.bytes += len(entries)
        return min(memoryview(entries).cast("Q"), default=0) >= _IS_PRESENT
    return False


def _span(shape: Any, strides: Any) -> int:
    return sum((length - 1) * abs(stride) for length, stride in zip(shape, strides, strict=True))


def is_own_memory(storage: Any) -> bool:
    """Whether torch has allocated it for this process alone. Before torch 2.3, a storage does not tell."""
    return hasattr(storage, "resizable") and storage.resizable() and not storage.is_shared()


def _is_shared_memory(storage: Any) -> bool:
    """Whether `share_memory_` has put it there. A new worker's page table lacks it, though it lies in no real file."""
    if not storage.is_shared():
        return False
    start = storage.data_ptr() // _PAGE * _PAGE
    end = -(-(storage.data_ptr() + storage.nbytes()) // _PAGE) * _PAGE
    with ignoring(OSError):
        return os.readlink(f"/proc/self/map_files/{start:x}-{end:x}").startswith(_TORCHS_SHARED_MEMORY)
    return False


def _tensor_may_be_mapped(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        if not tensor.is_cpu or tensor.is_nested or tensor.layout != torch.strided:
            return False
        if not tensor.numel() or is_own_memory(storage := tensor.untyped_storage()) or _is_shared_memory(storage):
            return False
        return not _is_at_hand(*_extent_of(tensor))


def _array_may_be_mapped(array: Any) -> bool:
    owner = array
    while type(owner.base) is type(array):
        owner = owner.base
    lender = owner.base
    if type(lender) is memoryview:
        lender = lender.obj
    if owner.flags.owndata or not array.size or is_exactly(lender, bytes, bytearray):
        return False
    if is_a(lender, "mmap", "mmap") or is_a(lender, "numpy", "memmap"):
        return True
    return not _is_at_hand(*_extent_of(array))


def _extent_of(array: Any) -> tuple[int, int]:
    """The lowest address of a plain tensor or array, and the number of bytes from there to its end."""
    if family_of(array) == "tensor":
        with sys.modules["torch"]._C.DisableTorchFunction():
            return array.data_ptr(), (_span(array.shape, array.stride()) + 1) * array.element_size()
    backwards = _span(array.shape, [min(stride, 0) for stride in array.strides])
    return array.__array_interface__["data"][0] - backwards, _span(array.shape, array.strides) + array.itemsize


class MemoryMap:
    """For a rare look that is to read borrowed memory of any size. It is read at most once, and is soon out of date."""

    def __init__(self) -> None:
        self._without_files: list[tuple[int, int]] = []

    @staticmethod
    def _read() -> list[tuple[int, int]]:
        """The start and end of each stretch that lies in no file, with neighbours joined."""
        stretches: list[tuple[int, int]] = []
        with ignoring(OSError), open("/proc/self/maps", "rb") as lines:
            for line in lines:
                own_reads.bytes += len(line)
                addresses, rights, _, _, inode, *path = os.fsdecode(line).split()
                if rights.startswith("r") and (inode == "0" or "".join(path).startswith(_NO_REAL_FILES)):
                    start, end = (int(each, 16) for each in addresses.split("-"))
                    if stretches and stretches[-1][1] == start:
                        start = stretches.pop()[0]
                    stretches.append((start, end))
        return stretches

    def may_lie_in_a_file(self, array: Any) -> bool:
        """Of a plain tensor or a plain numpy array."""
        if not may_be_mapped(array):
            return False
        start, size = _extent_of(array)
        self._without_files = self._without_files or self._read()
        following = bisect_right(self._without_files, start, key=lambda stretch: stretch[0])
        return not following or self._without_files[following - 1][1] < start + size


def may_be_mapped(array: Any) -> bool:
    """Of a plain tensor or a plain numpy array."""
    if is_a(array, "numpy", "ndarray"):
        return _array_may_be_mapped(array)
    return _tensor_may_be_mapped(array)


def _plain_tensor(tensor: Any) -> Any:
    """A plain tensor on the same memory. It is None if making one would run Python code or touch a GPU."""
    torch, kind = sys.modules["torch"], type(tensor)
    if kind is torch.Tensor:
        return tensor
    dispatches = class_attribute(kind, "__torch_dispatch__") is not class_attribute(torch.Tensor, "__torch_dispatch__")
    if dispatches or is_on_a_gpu(tensor) or torch._C._len_torch_dispatch_stack():
        return None
    with torch._C.DisableTorchFunction():
        return torch.Tensor.as_subclass(tensor, torch.Tensor)


def readable(array: Any) -> Any:
    """The same values as a plain tensor or array. It is None if its values must not be read."""
    if family_of(array) == "tensor":
        array = _plain_tensor(array)
    elif type(array) is not if_imported("numpy", "ndarray"):
        return None
    if array is None or may_be_mapped(array):
        return None
    return array
