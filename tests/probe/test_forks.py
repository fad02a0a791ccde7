"""A forked child frees nothing that may hold a CUDA object of its parent's."""

import subprocess
import sys

import pytest
from support import write

pytestmark = pytest.mark.slow

PRELUDE = """
import gc, os, sys, threading
PARENT = os.getpid()

class OnGpu:
    def __del__(self, write=os.write, getpid=os.getpid, parent=PARENT):
        write(1, b"parent " if getpid() == parent else b"child ")

class Owner:
    def __init__(self):
        self.itself, self.held = self, OnGpu()

def fork():
    if pid := os.fork():
        return os.waitpid(pid, 0)
    gc.collect()
    sys.exit()

gc.disable()
"""
COLLECTS_FIRST = "os.register_at_fork(after_in_child=gc.collect)\n"


def who_frees(code, first=""):
    script = write("forking.py", f"{PRELUDE}{first}from dltui.probe.safety.forks import *\n{code}\ngc.collect()")
    return subprocess.check_output([sys.executable, script], text=True).split()


def test_a_plain_fork_frees_its_parents_garbage():
    assert who_frees("with sparing_garbage(): pass\nOwner(); fork()") == ["child", "parent"]


@pytest.mark.parametrize("first", ["", COLLECTS_FIRST])
def test_what_is_kept_outlasts_a_child_that_ends_as_a_script_does(first):
    code = "owner = Owner(); keep_in_forks(owner.held, owner); del owner; fork()"
    assert who_frees(code, first) == ["parent"]


@pytest.mark.parametrize("first", ["", COLLECTS_FIRST])
def test_a_sparing_fork_leaves_garbage_to_the_parent(first):
    code = "Owner()\nwith sparing_garbage(): fork()\nassert not gc.callbacks and not gc.get_freeze_count() - frozen"
    assert who_frees(f"frozen = gc.get_freeze_count()\n{code}", first) == ["parent"]


def test_a_sparing_child_collects_its_own_garbage():
    code = "with sparing_garbage(): pid = os.fork()\nos.waitpid(pid, 0) if pid else Owner()\ngc.collect()\nos._exit(0)"
    assert who_frees(code) == ["child"]


@pytest.mark.parametrize(("in_every_thread", "freeing"), [(True, ["parent"]), (False, ["child", "parent"])])
def test_the_forks_of_other_threads_are_left_alone_unless_asked_for(in_every_thread, freeing):
    code = f"Owner()\nwith sparing_garbage({in_every_thread}): t = threading.Thread(target=fork); t.start(); t.join()"
    assert who_frees(code) == freeing
