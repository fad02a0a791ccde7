"""The user's Python functions in a pipeline's graph."""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType, GeneratorType
from typing import Any, NamedTuple

from dltui.probe.safety.frames import is_users
from dltui.probe.safety.inspecting import attributes, class_attribute
from dltui.probe.safety.source import SourceLine, first_line, users_code

SOURCE = "external_source"
FUNCTION = "python_function"
SETUP = "iter_setup"


class Callback(NamedTuple):
    operator: str
    """`SOURCE`, `FUNCTION` or `SETUP`."""
    caller: Any
    """DALI's object that calls it: a group of external sources, the operator or the pipeline."""
    target: Any = None
    """The callable or the iterable that the user gave."""
    is_parallel: bool = False
    is_indexed: bool = False
    """Whether it is told which data to give. Only then can several workers share it."""
    gives_batches: bool = False

    @property
    def code(self) -> CodeType | None:
        """That which gives the data, if the user wrote it."""
        if type(self.target) is GeneratorType:
            return self.target.gi_code if is_users(self.target.gi_code.co_filename) else None
        methods = (class_attribute(type(self.target), name) for name in ("__next__", "__iter__"))
        return next(filter(None, map(users_code, (self.target, *methods))), None)

    @property
    def line(self) -> SourceLine | None:
        return first_line(self.code)

    @property
    def name(self) -> str:
        function = self.code.co_name if self.code else ""
        if function.startswith("__"):
            function = type(self.target).__name__
        return self.operator if function in ("", self.operator) else f"{self.operator} {function}"

    def workers(self, pipeline: Any) -> int:
        """How many processes or threads can be in it at once."""
        if not (self.is_parallel and self.is_indexed):
            return 1
        if self.gives_batches:
            return min(pipeline.py_num_workers, self.caller.prefetch_queue_depth)
        return min(pipeline.py_num_workers, pipeline.max_batch_size)


def _of_group(group: Any) -> Callback:
    described = group.source_desc
    is_indexed = described.kind.name == "CALLABLE" and bool(described.has_inputs)
    return Callback(SOURCE, group, described.source, bool(group.parallel), is_indexed, bool(group.batch))


def _users_function(operator: Any) -> Any:
    """The operator keeps it only in a closure."""
    wrapper = attributes(operator)["function"]
    cells = dict(zip(wrapper.__code__.co_freevars, wrapper.__closure__ or (), strict=True))
    return cells["function"].cell_contents if "function" in cells else None


def callbacks_of(pipeline: Any) -> Iterator[Callback]:
    """In the order of the graph. A deserialized pipeline has none."""
    if users_code(setup := class_attribute(type(pipeline), SETUP)):
        yield Callback(SETUP, pipeline, setup)
    seen = set()
    for instance in attributes(pipeline)["_ops"] or ():
        group, operator = attributes(instance).get("_group"), attributes(instance).get("_op")
        if group is not None:
            if group.callback is not None and id(group) not in seen:
                seen.add(id(group))
                yield _of_group(group)
        elif callable(attributes(operator).get("function")) and id(operator) not in seen:
            seen.add(id(operator))
            yield Callback(FUNCTION, operator, _users_function(operator))
