"""Telling arrays whose values may lie in a file. Reading one of those can wait for its storage, or fill the cache."""

from __future__ import annotations

import sys
from typing import Any

from dltui.probe.safety.inspecting import is_a

_MOST_BORROWED_BYTES = 32 << 20
"""Memory that another library lends may be mapped too. So much is taken for a sample, which the job reads anyway."""


def _span(shape: Any, strides: Any) -> int:
    return sum((length - 1) * abs(stride) for length, stride in zip(shape, strides, strict=True))


def is_own_memory(storage: Any) -> bool:
    """Whether torch has allocated it for this process alone. Before torch 2.3, a storage does not tell."""
    return hasattr(storage, "resizable") and storage.resizable() and not storage.is_shared()


def _tensor_may_be_mapped(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        if not tensor.is_cpu or tensor.is_nested or tensor.layout != torch.strided:
            return False
        span = _span(tensor.shape, tensor.stride()) * tensor.element_size()
        return span > _MOST_BORROWED_BYTES and not is_own_memory(tensor.untyped_storage())


def _array_may_be_mapped(array: Any) -> bool:
    owner = array
    while type(owner.base) is type(array):
        owner = owner.base
    lender = owner.base
    if type(lender) is memoryview:
        lender = lender.obj
    if owner.flags.owndata or type(lender) in (bytes, bytearray):
        return False
    if is_a(lender, "mmap", "mmap") or is_a(lender, "numpy", "memmap"):
        return True
    return _span(array.shape, array.strides) > _MOST_BORROWED_BYTES


def may_be_mapped(array: Any) -> bool:
    """Of a plain tensor or a plain numpy array."""
    if is_a(array, "numpy", "ndarray"):
        return _array_may_be_mapped(array)
    return _tensor_may_be_mapped(array)
