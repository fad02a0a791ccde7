"""Timing each transform of a Compose, while the job goes on seeing its own list and its own transforms.

During a timed fetch, the Compose's class has a `transforms` property. It gives every reader the real list, but for
`for transform in self.transforms` in the Compose's own call. That loop gets an iterator which times each of its turns.
"""

from __future__ import annotations

import dis
import sys
import threading
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import Any

from dltui.frameworks.torch import losses
from dltui.frameworks.torch.timing.dataset_inspection import reachable
from dltui.probe.measure.spans import Span
from dltui.probe.safety import insides
from dltui.probe.safety.code_cache import cached_by_code
from dltui.probe.safety.compiling import compiler
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.inspecting import attributes, class_attribute, is_exactly
from dltui.probe.transport.reporter import Reporter

_NAME = "transforms"


class _Timing(threading.local):
    timer: TransformTimer | None = None


_timing = _Timing()


@cached_by_code
def _loops_in(code: CodeType) -> frozenset[int]:
    """The offsets at which this code reads `transforms` only to loop over it."""
    steps = pairwise(dis.get_instructions(code)) if code.co_name in ("__call__", "forward") else ()
    return frozenset(
        offset
        for read, following in steps
        if (read.opname, read.argval, following.opname) == ("LOAD_ATTR", _NAME, "GET_ITER")
        for offset in range(read.offset, following.offset)
    )


def _read(compose: Any) -> Any:
    if _NAME not in compose.__dict__:
        raise AttributeError(_NAME)
    transforms = compose.__dict__[_NAME]
    if compiler.is_tracing() or (timer := _timing.timer) is None or id(compose) not in timer.composes:
        return transforms
    reader = sys._getframe(1)
    if reader.f_lasti not in _loops_in(reader.f_code):
        return transforms
    return timer.timed(transforms)


def _write(compose: Any, transforms: Any) -> None:
    compose.__dict__[_NAME] = transforms


def _delete(compose: Any) -> None:
    del compose.__dict__[_NAME]


_PROPERTY = property(_read, _write, _delete)


def _is_compose(value: Any) -> bool:
    named_so = any(kind.__name__ == "Compose" for kind in type(value).__mro__)
    return named_so and type(attributes(value).get(_NAME)) in (list, tuple)


def _has_plain_attributes(kind: type) -> bool:
    usual = class_attribute(kind, "__getattribute__") is object.__getattribute__
    return usual and class_attribute(kind, _NAME, _PROPERTY) is _PROPERTY


def _is_compiled(value: Any) -> bool:
    return "_torchdynamo_orig_callable" in attributes(value)


def _compiler_could_fail() -> bool:
    """Older releases of torch fail to trace the property, and 2.14 is the first release known not to."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    with insides.needed_for(losses.TRANSFORMS):
        if frames is None or tuple(map(int, sys.modules["torch"].__version__.split(".")[:2])) >= (2, 14):
            return False
        # `torch.compile` runs this at once. Its other traces appear only at the first call, which may be in a fetch.
        return bool(frames.TorchPatcher.patch.cache_info().currsize)
    return True


class TransformTimer:
    """For the outermost Compose objects that a dataset holds."""

    def __init__(self, dataset: object, reporter: Reporter) -> None:
        self.calls = 0
        """How many transforms the latest fetch has run."""
        self._reporter, self._weight = reporter, 1
        # A property that comes and goes would make torch.compile compile again.
        self.has_compiled_code = any(map(_is_compiled, (*reachable(dataset), *vars(type(dataset)).values())))
        found = () if self.has_compiled_code else filter(_is_compose, reachable(dataset, _is_compose))
        classes = {id(each): type(each) for each in found if _has_plain_attributes(type(each))}
        self.composes = set(classes)
        """Only their ids are kept, so that the Compose objects are freed with the dataset."""
        self._classes = list({id(kind): kind for kind in classes.values()}.values())

    def start(self, weight: int) -> None:
        _timing.timer = self
        self._weight = weight
        self.calls = 0
        for kind in self._classes if self._classes and not _compiler_could_fail() else ():
            type.__setattr__(kind, _NAME, _PROPERTY)

    def stop(self) -> None:
        _timing.timer = None
        for kind in self._classes:
            with ignoring(AttributeError):  # another thread's fetch has removed it
                type.__delattr__(kind, _NAME)

    def timed(self, transforms: Any) -> Any:
        if not is_exactly(transforms, list, tuple):
            return transforms
        return self._turns(transforms)

    def _turns(self, transforms: Any) -> Iterator[Any]:
        for transform in transforms:
            self.calls += 1
            name = transform.__name__ if type(transform).__name__ == "function" else type(transform).__name__
            with Span(self._reporter, name, weight=self._weight):
                yield transform
