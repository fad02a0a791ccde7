"""Memory figures count what is shared once, and agree with the kernel's own slow sums."""

import os
import subprocess
import sys

import psutil
import pytest
from support import write

from dltui.engine.system import memory
from dltui.engine.system.memory import memory_of

pytestmark = pytest.mark.slow
MIB = 1 << 20

FAMILY = """
    import mmap, os, sys
    MIB = 1 << 20
    pages = bytearray(b"x") * (120 * MIB)
    shared = mmap.mmap(-1, 40 * MIB)
    only_read = mmap.mmap(-1, 200 * MIB, flags=mmap.MAP_PRIVATE)
    untouched = mmap.mmap(-1, int(sys.argv[1]) * MIB, flags=mmap.MAP_PRIVATE)
    sum(only_read[::4096])
    for copied in (0, 60):
        ready, tell = os.pipe()
        if not os.fork():
            pages[: copied * MIB : 4096] = b"y" * (copied * 256)
            shared[::4096] = b"y" * (40 * 256)
            os.write(tell, b".")
            sys.stdin.read()
            os._exit(0)
        os.read(ready, 1)
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("untouched_mib", [1, 4096])
def test_what_forks_share_counts_once_and_what_they_copy_is_theirs(untouched_mib):
    command = [sys.executable, write("family.py", FAMILY), str(untouched_mib)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        family = [psutil.Process(parent.pid), *psutil.Process(parent.pid).children()]
        found = memory_of(each.pid for each in family)
        proportional = sum(each.memory_full_info().pss for each in family)
        alone = memory_of([parent.pid]).total, family[0].memory_info().rss
    assert found.total == pytest.approx(proportional, rel=0.12) and proportional > 220 * MIB
    assert sorted(found.private.values()) == pytest.approx([0, 0, 60 * MIB], abs=10 * MIB)
    assert alone[0] == pytest.approx(alone[1], rel=0.02)


def test_no_read_covers_more_than_a_few_pages(monkeypatch):
    sizes, pread = [], os.pread
    monkeypatch.setattr(memory.os, "pread", lambda file, size, at: sizes.append(size) or pread(file, size, at))
    assert memory_of([os.getpid()]).total
    assert max(sizes) <= 16 * 8 and len(sizes) < 20_000


def test_a_process_that_has_ended_has_no_figure():
    with subprocess.Popen(["true"]) as ended:
        pass
    assert memory_of([ended.pid]) is None
    assert memory_of([ended.pid, os.getpid()]).private.keys() == {os.getpid()}
