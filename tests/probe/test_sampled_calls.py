"""The calls that a stack sample names."""

import operator
import sys

import pytest

from dltui.model.stack_samples import LOADING, STEP
from dltui.probe.measure.stack_reading import Frame, live_stack, read_stack, sample_of
from dltui.probe.safety.source import SourceLine


def frame(name, **more):
    module, _, function = name.partition(":")
    return Frame(SourceLine(f"/{module}.py", 1), module, function, module == "data", **more)


def test_a_sample_ends_with_the_compiled_function():
    seen = []

    class Value:
        def __neg__(self):
            seen.extend(live_stack([(sys._getframe(1), sys._getframe(1).f_lasti)]))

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


def in_file(file, name):
    return frame(name)._replace(line=SourceLine(file, 1))


def test_generated_code_is_not_named():
    sample, _ = sample_of([frame("data:get"), in_file("<string>", "data:__init__")], LOADING, "")
    assert sample.place == "data.py:1 in get"


def test_an_import_is_not_named():
    importing = in_file("<frozen importlib._bootstrap>", "importlib:_find_and_load")
    sample, _ = sample_of([frame("data:get"), importing, frame("data:<module>")], LOADING, "")
    assert sample.place == ""
    sample, _ = sample_of([frame("data:<module>"), importing, frame("data:train")], STEP, "")
    assert sample.place == "data.py:1 in train"


def test_an_installed_file_is_named_by_its_path_in_its_package():
    assert SourceLine("/env/site-packages/torchdata/nodes/map.py", 242).name == "torchdata/nodes/map.py:242"
