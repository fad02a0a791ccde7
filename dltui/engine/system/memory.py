"""The memory of a group of processes, with what they share counted once.

The kernel's own sums (`smaps`, `smaps_rollup`, `numa_maps`) walk all pages under the process's memory lock, and so
stop its every `mmap` for about 8 ms a GiB. Its counters cost nothing, but do not say what is shared. So the amounts
come from the counters, and a sample of `pagemap` tells how they overlap. Each read of that holds the lock for 16
pages, and each read of `maps` for one page of text, whatever the size of the process.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dltui.engine.system import procfs
from dltui.engine.system.procfs import PAGE_BYTES

_WINDOW_PAGES = 16
_MOST_WINDOWS = 4096
_LEAST_STRIDE = 9
_ENTRY_BYTES = 8
_FLAGS_AT = 7 if sys.byteorder == "little" else 0
# These are bits 63, 61 and 56 of an entry of `pagemap`, within its highest byte.
_PRESENT = 0x80
_OF_A_FILE = 0x20
_EXCLUSIVE = 0x01


class Memory(NamedTuple):
    total: int
    private: dict[int, int]
    """By pid, what each process has allocated or copied and shares with no other."""


class _Mapping(NamedTuple):
    """A range of a process's addresses, in pages."""

    address: int
    length: int
    file: bytes
    """Empty for anonymous memory."""
    position: int
    """Where it starts in its file. For anonymous memory it is the address, which is the same in every fork."""


class _Part(NamedTuple):
    """A process's anonymous memory, or its mapped files and shared memory."""

    resident: int
    mappings: list[_Mapping]


def _parts_of(pid: int) -> tuple[_Part, _Part]:
    anonymous, files = [], []
    for line in procfs.read_whole(f"/proc/{pid}/maps").split(b"\n")[:-1]:
        addresses, rights, offset, device, inode = line.split(maxsplit=5)[:5]
        first, end = (int(each, 16) // PAGE_BYTES for each in addresses.split(b"-"))
        if rights.startswith(b"rw") and rights.endswith(b"p"):
            anonymous.append(_Mapping(first, end - first, b"", first))
        if rights.startswith(b"r") and inode != b"0":
            files.append(_Mapping(first, end - first, device + b" " + inode, int(offset, 16) // PAGE_BYTES))
    resident = procfs.resident(pid)
    return _Part(resident.anonymous, anonymous), _Part(resident.of_files, files)


def _marking(flags: int) -> bytes:
    """A table that turns each page's flags into 1 if they are these, and else into 0."""
    return bytes(each & (_PRESENT | _OF_A_FILE | _EXCLUSIVE) == flags for each in range(256))


def _windows(pid: int, mappings: list[_Mapping], stride: int) -> Iterator[tuple[tuple[bytes, int], bytes]]:
    """Every so many windows, each with its place and its pages' flags. All processes are read at the same places."""
    step = stride * _WINDOW_PAGES
    with contextlib.suppress(OSError), open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for address, length, file, position in mappings:
            for window in range(position - position % step, position + length, step):
                first, end = max(window, position), min(window + _WINDOW_PAGES, position + length)
                if first < end:
                    at = (address + first - position) * _ENTRY_BYTES
                    entries = os.pread(pagemap.fileno(), (end - first) * _ENTRY_BYTES, at)
                    yield (file, window), bytes(first - window) + entries[_FLAGS_AT::_ENTRY_BYTES]


def _stride_for(parts: Iterable[_Part]) -> int:
    """A power of three: allocators align to powers of two, and a wider stride keeps to the places of a narrower."""
    pages, stride = max(sum(each.length for each in part.mappings) for part in parts), _LEAST_STRIDE
    while pages > stride * _WINDOW_PAGES * _MOST_WINDOWS:
        stride *= 3
    return stride


def _not_yet_counted(shared: int, sampled: int, met_before: int) -> int:
    """How many of a process's shared bytes no earlier process has, if `met_before` of those `sampled` were met.

    Memory that was only ever read is the kernel's page of zeros, which the sample has and the counters do not. So the
    answer is also no more than what the counters leave.
    """
    if not sampled:
        return shared
    return max(0, min(shared * (sampled - met_before) // sampled, shared - met_before))


def _measure(parts: dict[int, _Part], kind: int) -> Memory:
    stride = _stride_for(parts.values())
    as_own, as_shared = _marking(_PRESENT | kind | _EXCLUSIVE), _marking(_PRESENT | kind)
    met: dict[tuple[bytes, int], int] = defaultdict(int)  # a bit for each shared page of a window
    scale = stride * PAGE_BYTES  # Each page of the sample stands for so many bytes.
    total, private = 0, {}
    for pid, part in parts.items():
        own = shared = met_before = 0
        for place, flags in _windows(pid, part.mappings, stride):
            own += flags.translate(as_own).count(1)
            if pages := int.from_bytes(flags.translate(as_shared), "little"):
                shared += pages.bit_count()
                met_before += (pages & met[place]).bit_count()
                met[place] |= pages
        private[pid] = min(part.resident, own * scale)
        total += private[pid] + _not_yet_counted(part.resident - private[pid], shared * scale, met_before * scale)
    return Memory(total, private)


def memory_of(pids: Iterable[int]) -> Memory | None:
    """Those that have ended are left out. None if no page map can be read, as of another user's job or in gVisor."""
    parts = {pid: _parts_of(pid) for pid in sorted(pids) if procfs.read(f"/proc/{pid}/pagemap")}
    if not parts:
        return None
    anonymous = _measure({pid: both[0] for pid, both in parts.items()}, 0)
    files = _measure({pid: both[1] for pid, both in parts.items()}, _OF_A_FILE)
    return Memory(anonymous.total + files.total, anonymous.private)
