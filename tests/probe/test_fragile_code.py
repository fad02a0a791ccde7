"""Code that a hook or a reference would disturb. These tests need no library, so that any Python can run them."""

import os
import subprocess
import sys
from types import ModuleType

import pytest

from dltui.probe.safety.fragile import resizes_in_place
from dltui.probe.safety.tracers import is_anyone_tracing
from dltui.probe.tracing import trace as tracing
from dltui.probe.tracing.steps import Site
from dltui.probe.transport.connection import Connection

pytestmark = pytest.mark.skipif(is_anyone_tracing(), reason="nothing is traced beside another tracer")


def traced(load):
    faults = []
    trace = tracing.Trace(Site("sample"), [], faults.append)
    try:
        trace.start()
        result = load()
    finally:
        trace.stop()
    assert not faults
    return result


@pytest.mark.parametrize(
    ("source", "is_in_place"),
    [
        ("a.resize(5)", True),
        ("self.a.resize((len(b), 3), refcheck=True)", True),
        ("a.resize(*shape_of(b))", True),
        ("a = a.resize((8, 8))", False),
        ("out.append(a.resize(size_of(b)))", False),
        ("a.resize((8, 8)).save(path)", False),
    ],
)
def test_resizing_in_place_is_told_from_making_a_copy(source, is_in_place):
    assert resizes_in_place(compile(source, "job.py", "exec")) == is_in_place


def test_a_loop_over_its_own_variables():
    def load():
        first, names = 1, []
        for name in locals():
            names.append(name)
        return names[:first]

    assert traced(load) == load()


def test_a_debugger_finds_no_hook_in_its_way(monkeypatch):
    def outer():
        return inner()

    def inner():
        return breakpoint()

    def hooks():
        return sys.gettrace(), sys.getprofile(), sys._getframe(2).f_trace

    monkeypatch.setattr(sys, "breakpointhook", hooks)
    assert traced(outer) == (None, None, None)


def test_a_trace_that_ends_early_leaves_no_hook_on_a_generator(monkeypatch):
    def samples():
        yield [os.path.basename("a") for _ in range(20)]

    monkeypatch.setattr(tracing, "_MOST_CALLS", 10)
    stream = samples()
    traced(stream.__next__)
    assert stream.gi_frame.f_trace is None and stream.gi_frame.f_trace_lines


def test_numba_meets_no_profiling_hook_where_that_crashes(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", ModuleType("numba"))
    assert (traced(sys.getprofile) is None) == (sys.version_info < (3, 11))


@pytest.mark.slow
def test_an_audit_hook_that_forbids_tracing_costs_only_the_trace():
    script = """
import sys
from dltui.probe.tracing.trace import Site, Trace
sys.addaudithook(lambda event, _: event == "sys.settrace" and 1 / 0)
Trace(Site("sample"), [], print).start()
print(sys.getprofile())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "division by zero\nNone\n"


def test_a_forked_child_frees_nothing_that_sampled_stacks_hold():
    class Held:
        def __del__(self):
            freed.append(True)

    freed, connection = [], Connection("unused")
    connection.stacks = {0: [(Held(), 0)]}
    connection._after_fork()
    assert not freed
