"""The calls that a stack sample names."""

import operator
import sys

import pytest

from dltui.model.stack_samples import LOADING, STEP
from dltui.probe.measure.stack_reading import Frame, copy_stack, read_stack, sample_of
from dltui.probe.safety.source import SourceLine


def frame(name, **more):
    module, _, function = name.partition(":")
    return Frame(SourceLine(f"/{module}.py", 1), module, function, module == "data", **more)


def test_a_sample_ends_with_the_compiled_function():
    seen = []

    class Value:
        def __neg__(self):
            seen.extend(copy_stack(sys._getframe(1)))

    exec(compile("operator.neg(value)", "train.py", "exec"), {"operator": operator, "value": Value()})
    sample, _ = read_stack(seen[:1], STEP, None)
    assert sample.calls == ("operator.neg",)


@pytest.mark.parametrize("dataset", ["data:Rows.__getitem__", "torchvision.folder:Folder.__getitem__"])
@pytest.mark.parametrize(
    "between",
    [
        [],
        ["torch.nn.modules.module:Module._call_impl", "torch.nn.modules.container:Sequential.forward"],
        ["torchvision.ops:apply_transform"],
    ],
)
def test_containers_of_transforms_are_passed_over(dataset, between):
    names = [dataset, "torchvision.ops:Compose.__call__", *between, "torchvision.ops:Jitter.forward", "PIL.Image:blend"]
    sample, _ = sample_of([frame(name) for name in names], LOADING, "")
    assert sample.calls == ("torchvision.ops.Jitter.forward", "PIL.Image.blend")
