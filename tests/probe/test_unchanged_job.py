"""Unusual code of a job's does under the probe what it does without. These tests need no library."""

import pytest

from dltui.probe.measure import loop_code, stream_filters
from dltui.probe.measure.sizes import size_of
from dltui.probe.safety.inspecting import is_a, text_of
from dltui.probe.tracing.chunks import unpacked_bytes
from dltui.probe.tracing.steps import Site
from dltui.probe.tracing.trace import Trace, is_anyone_tracing

NAMESAKES = """
def outer(x):
    def load():
        numbers = [
            x
            for x in range(3)
        ]
        return x, numbers
    return load
load = outer(100)
"""
EXECUTES = """
def load(run=exec, evaluate=eval):
    run("made = 1")
    (lambda: None)()
    try:
        return evaluate("made")
    except NameError:
        return None
"""


def fail(*_):
    raise AssertionError


def function_in(source):
    module = {"__name__": "job"}
    exec(compile(source, __file__, "exec"), module)
    return module["load"]


@pytest.mark.skipif(is_anyone_tracing(), reason="nothing is traced beside another tracer")
@pytest.mark.parametrize("source", [NAMESAKES, EXECUTES], ids=["namesakes", "exec"])
def test_a_traced_function_gives_the_same_result(source):
    load, trace = function_in(source), Trace(Site("sample"), [], fail)
    try:
        trace.start()
        result = load()
    finally:
        trace.release()
    assert result == load()


def test_no_code_of_a_metaclass_runs():
    class Meta(type):
        __eq__ = __hash__ = fail

    value = Meta("Touchy", (), {})()
    value.text = "four"
    assert size_of([value]).bytes == 4
    assert not is_a(value, "builtins", "dict")
    assert text_of(value) == "<Touchy>"


def test_a_store_of_zarr_2_is_not_asked_for_the_shape():
    members = {"__module__": "zarr.core", "shape": property(fail), "chunks": (10,), "dtype": memoryview(b"")}
    array = type("Array", (), members)()
    array._shape = (100,)
    assert unpacked_bytes(array, 3) == 10


def test_a_huge_function_is_not_read(monkeypatch):
    code = function_in("def load(items):\n" + "    for item in items: yield item\n" * 5000).__code__
    monkeypatch.setattr(loop_code, "steps_of", fail)
    monkeypatch.setattr(stream_filters, "steps_of", fail)
    assert not loop_code.taker_at(code, 10, 2).may_drop
    assert not list(stream_filters.filters_in(code))
