"""Telling which compiled function a frame is in, and whether that may be a wait for a GPU."""

import gc
import operator
import sys
import types
import weakref

import pytest

from dltui.model.stack_samples import COPY_TO_GPU, STEP, STEP_OR_GPU
from dltui.probe.measure.stack_reading import live_stack, read_stack
from dltui.probe.safety.callees import compiled_callee, method_called


def innermost_in(expression):
    """The stack of a frame that evaluates the expression, at the moment when compiled code looks at `loss`."""
    seen = []

    class Tensor:
        def look(self, *_, **__):
            seen.append(live_stack([(sys._getframe(1), sys._getframe(1).f_lasti)]))
            return 1.0

        __float__ = __neg__ = item = to = cuda = look

        def __bool__(self):
            seen.append(live_stack([(sys._getframe(1), sys._getframe(1).f_lasti)]))
            return True

    outer = types.ModuleType("outer")
    outer.inner = operator
    names = {"operator": operator, "outer": outer, "neg": operator.neg, "loss": Tensor(), "Tensor": Tensor}
    exec(compile(f"def step():\n    return {expression}", "train.py", "exec"), names)
    names["step"]()
    return seen[-1]


@pytest.mark.parametrize(
    ("expression", "callee"),
    [
        ("operator.neg(loss)", "operator.neg"),
        ("outer.inner.neg(loss)", "operator.neg"),
        ("neg(loss)", "_operator.neg"),
        ("str(operator.neg([loss, len('')][0]))", "operator.neg"),
        ("operator.neg(*[loss])", "operator.neg"),
        ("sum([1], start=0) + operator.neg(loss)", "operator.neg"),
        ("operator.getitem([loss], 0).item()", ""),
        ("Tensor().item()", ""),
        ("loss.item()", ""),
        ("not loss", ""),
    ],
)
def test_a_callee_is_named_only_where_it_can_be_looked_up(expression, callee):
    code, offset, frame = innermost_in(expression)[0]
    assert compiled_callee(code, offset, frame.f_globals) == callee


@pytest.mark.parametrize(
    ("expression", "has_cuda", "area"),
    [
        ("not loss", True, STEP_OR_GPU),
        ("float(loss)", True, STEP_OR_GPU),
        ("loss.item()", True, STEP_OR_GPU),
        ("operator.neg(loss)", True, STEP),
        ("loss.item()", False, STEP),
    ],
)
def test_what_may_wait_for_cuda_is_told_apart(monkeypatch, expression, has_cuda, area):
    monkeypatch.setitem(sys.modules, "torch.cuda", types.SimpleNamespace(is_initialized=lambda: has_cuda))
    sample, _ = read_stack(innermost_in(expression)[:1], STEP, None)
    assert sample.area == area


@pytest.mark.parametrize(
    ("expression", "method"),
    [
        ("loss.cuda()", "cuda"),
        ("[loss][0].to(outer.inner)", "to"),
        ("loss.to(outer.inner, non_blocking=operator.neg)", "to"),
        ("loss.to(outer.inner, **dict(non_blocking=outer.inner))", "to"),
        ("loss.to(*[outer.inner])", "to"),
        ("neg(Tensor.to and loss)", ""),
        ("neg([loss, loss.to][0])", ""),
        ("not loss", ""),
    ],
)
def test_a_method_is_told_from_the_attributes_in_its_arguments(expression, method):
    code, offset, _ = innermost_in(expression)[0]
    assert method_called(code, offset) == method


@pytest.mark.parametrize(
    ("expression", "has_cuda", "is_copy"),
    [("loss.to(0)", True, True), ("loss.to(0)", False, False), ("loss.item()", True, False)],
)
def test_a_step_that_stands_at_a_copy_is_marked(monkeypatch, expression, has_cuda, is_copy):
    monkeypatch.setitem(sys.modules, "torch.cuda", types.SimpleNamespace(is_initialized=lambda: has_cuda))
    sample, _ = read_stack(innermost_in(expression)[:1], STEP, None)
    assert (COPY_TO_GPU in sample.calls) == is_copy


def test_looking_at_code_does_not_keep_it_alive():
    stack = innermost_in("operator.neg(loss)")[:1]
    read_stack(stack, STEP, None)
    code = weakref.ref(stack[0].code)
    del stack
    gc.collect()
    assert code() is None


@pytest.mark.parametrize(
    ("module", "fields", "area"),
    [
        ("jax._src.xla_bridge", {"_backends": {"cpu": None}}, STEP_OR_GPU),
        ("jax._src.xla_bridge", {"_backends": {}}, STEP),
        ("tensorflow.python.eager.context", {"_context": types.SimpleNamespace(_initialized=True)}, STEP_OR_GPU),
        ("tensorflow.python.eager.context", {"_context": None}, STEP),
    ],
)
def test_jax_and_tensorflow_may_be_waited_for_once_they_have_started(monkeypatch, module, fields, area):
    monkeypatch.delitem(sys.modules, "jax._src.xla_bridge", raising=False)
    monkeypatch.setitem(sys.modules, module, types.SimpleNamespace(**fields))
    sample, _ = read_stack(innermost_in("float(loss)")[:1], STEP, None)
    assert sample.area == area
