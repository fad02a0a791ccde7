"""These tests fork their own process over and over, and it has imported the libraries of the whole suite."""

import ctypes
import gc
from pathlib import Path

import pytest

_HUGE_PAGE = 2 << 20
_COLLAPSE = 25  # It is MADV_COLLAPSE, which Linux has from 6.1 on. Where it fails, the tests are only slower.


def _use_huge_pages():
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, rights, _, _, _, *name = line.split()
        if rights == "rw-p" and name in ([], ["[heap]"]):
            start, end = (int(each, 16) for each in addresses.split("-"))
            for page in range(start + -start % _HUGE_PAGE, end - _HUGE_PAGE + 1, _HUGE_PAGE):
                madvise(page, _HUGE_PAGE, _COLLAPSE)


@pytest.fixture(autouse=True, scope="module")
def cheap_forks():
    """A fork copies an entry for each page, and a collection after it writes to every page that holds an object."""
    _use_huge_pages()
    gc.freeze()
    yield
    gc.unfreeze()
