"""Unusual code of a job's does under the probe what it does without. These tests need no library."""

import sys
from types import ModuleType

import pytest

from dltui.frameworks.torch.live.digests import are_same_indices, digest_of
from dltui.frameworks.torch.live.snapshot import Snapshot
from dltui.frameworks.torch.spelling.program import Place, Program, Stack
from dltui.probe.job.stand_in import _stand_in_class, _unwrapped
from dltui.probe.measure import loop_code, stream_filters
from dltui.probe.measure.likeness import likeness_of
from dltui.probe.measure.sizes import size_of
from dltui.probe.safety.inspecting import is_a, text_of
from dltui.probe.safety.tracers import is_anyone_tracing
from dltui.probe.tracing.chunks import unpacked_bytes
from dltui.probe.tracing.steps import Site
from dltui.probe.tracing.trace import Trace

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


class Meddling(type):
    __eq__ = __hash__ = __bool__ = fail


def test_no_code_of_a_metaclass_runs_for_a_stand_in_or_a_live_change():
    value = Meddling("Touchy", (), {"__len__": fail})()
    assert "__len__" in vars(_stand_in_class(type(value))) and _unwrapped(value) is value
    value.inner = [1, type(value)()]
    assert "batch.inner[1]" in digest_of(value) and not are_same_indices([value], [1])
    assert id(type(value)) in Snapshot({"dataset": value}).classes()


def test_no_code_of_a_metaclass_runs_while_the_program_is_read(monkeypatch):
    def train_loader(self):
        pass

    job = ModuleType("touchy_job")
    job.__file__ = __file__
    job.Data = Meddling("Data", (), {"__module__": job.__name__, "train_loader": train_loader})
    monkeypatch.setitem(sys.modules, job.__name__, job)
    data = job.Data()
    program = Program(Stack((Place(train_loader.__code__, job.__name__, 1),), is_of_making=True))
    assert program.instances(job.Data) == [data]


def test_no_library_that_is_imported_lazily_is_woken(monkeypatch):
    lazy = type("Lazy", (ModuleType,), {"__getattribute__": fail})("lazy")
    value = type("Batch", (), {})()
    with monkeypatch.context() as patch:
        for name in ("numpy", "torch", "PIL.Image"):
            patch.setitem(sys.modules, name, lazy)
        found = is_a(value, "PIL.Image", "Image"), size_of(value).bytes, likeness_of(value, 1)
    assert found == (False, 0, None)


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
