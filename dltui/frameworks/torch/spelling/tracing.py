"""Following a loader's settings back to where the user gives them.

The frames that made the loader are gone by now, so their code is read. A place counts only if it holds the value that
the loader got, and only if it is the single one that does. Otherwise the setting gets no spelling.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from dltui.frameworks.torch.spec import TORCH_MODULE, Torch
from dltui.frameworks.torch.spelling.expressions import (
    UNKNOWN,
    Call,
    Either,
    Expression,
    Field,
    Items,
    Literal,
    Variable,
    name_of,
)
from dltui.frameworks.torch.spelling.flags import PARSING, flag_for
from dltui.frameworks.torch.spelling.program import (
    Function,
    Program,
    Site,
    Stack,
    function_of,
    is_class,
    is_module,
    is_users_module,
)
from dltui.frameworks.torch.spelling.values import ABSENT, DEEPEST, Values, Written, field_of
from dltui.probe.job.naming import role_in
from dltui.probe.safety.frames import is_users
from dltui.probe.safety.inspecting import attributes, class_attribute, is_a, is_among, is_scalar
from dltui.probe.safety.source import SourceLine
from dltui.protocol.events import Spelling

_ARGUMENTS = {name: Torch.arguments[name] for name in ("workers", "prefetch", "persistent")}
_DEFAULTS = {"num_workers": 0, "prefetch_factor": None, "persistent_workers": False}
# After `num_workers=batch_size`, it would be wrong to advise another batch size.
_FITTING_NAMES = {
    "num_workers": re.compile(r"(?i)work|job|proc|cpu|thread|^n?[jw]$"),
    "prefetch_factor": re.compile(r"(?i)fetch"),
    "persistent_workers": re.compile(r"(?i)persist|keep"),
}
_PASS_A_VALUE_ON = ("min", "int", "bool")

Found = list[Spelling | None]
"""One entry for each way by which the value may have come. None is for a way that cannot be followed to its start."""


def _spelled(before: str, place: str) -> Spelling:
    return {"before": before, "takes_value": True, "place": place}


def _in_code(before: str, function: Function, line: int) -> Spelling:
    return _spelled(before, f"In your code, at {SourceLine(function.code.co_filename, line).name}")


def _is_users_class(kind: type) -> bool:
    return is_users_module(sys.modules.get(class_attribute(kind, "__module__")))


def _any_of(branches: Iterable[Found]) -> Found:
    """Of the branches of one value, those that are known to give it stand for the rest."""
    found = [each for each in branches if each]
    told = [each for each in found if any(each)]
    return [spelling for each in told or found for spelling in each]


class _Tracer:
    def __init__(self, values: Values, argument: str, value: object) -> None:
        self._values, self._program = values, values.program
        self._argument = argument
        self._texts: tuple[str, ...] = (str(value).lower(),)
        if argument == "prefetch_factor" and value in (None, 2):  # torch makes 2 of None
            self._texts = ("none", "2")
        self._path: list[Expression] = []

    def _is_the_value(self, value: object) -> bool:
        return is_scalar(value) and str(value).lower() in self._texts

    def _fits(self, name: str) -> bool:
        return bool(_FITTING_NAMES[self._argument].search(name))

    def at_making(self, site: Site, kind: type) -> Found:
        """A keyword in the user's own call can be edited there, wherever its value comes from."""
        argument, made = self._argument, function_of(kind)
        if made is None:
            return [None]
        found = self.argument(site, made, argument, made.defaults.get(argument, _DEFAULTS[argument]))
        if not all(found) and site.function.is_users and argument in site.call.keywords.entries:
            return [_in_code(f"{argument}=", site.function, site.call.line)]
        return found

    def argument(self, site: Site, callee: Function, parameter: str, default: object) -> Found:
        branches: list[Found] = []
        for written in self._values.given(site, callee, parameter):
            is_by_position = written.expression in (site.call.arguments or ())
            if written.expression is ABSENT:
                written = Written(site.function, Literal(default, site.call.line))
            if is_by_position and isinstance(written.expression, Literal):
                branches.append([None] if self._is_the_value(written.expression.value) else [])
            else:
                branches.append(self._trace(written, parameter, "="))
        return _any_of(branches)

    def _trace(self, written: Written, name: str, sign: str) -> Found:
        """`name` and `sign` are what stands before the expression."""
        if written.expression in self._path or len(self._path) > DEEPEST:
            return []
        self._path.append(written.expression)
        found = self._origins(*written, name, sign)
        self._path.pop()
        return found

    def _origins(self, function: Function, expression: Expression, name: str, sign: str) -> Found:
        if isinstance(expression, Literal):
            if not self._is_the_value(expression.value):
                return []
            is_typed = function.is_users and self._fits(name)
            return [_in_code(name + sign, function, expression.line) if is_typed else None]
        if isinstance(expression, Variable):
            return self._variable(function, expression)
        if isinstance(expression, Field):
            return self._field(function, expression)
        parts = [UNKNOWN]
        if isinstance(expression, Either):
            parts = expression.options
        elif isinstance(expression, Call) and name_of(expression.callee) in _PASS_A_VALUE_ON:
            listed = (each.items if isinstance(each, Items) else [each] for each in expression.arguments or ())
            parts = [part for each in listed for part in each if not isinstance(part, Literal)]
        if parts in ([], [UNKNOWN]):
            return [None]
        return _any_of(self._trace(Written(function, each), name, sign) for each in parts)

    def _variable(self, function: Function, variable: Variable) -> Found:
        name = variable.name
        branches = [self._trace(each, name, " = ") for each in self._values.assigned(function, variable)]
        if not variable.is_global and name in function.parameters:
            default, callers = function.defaults.get(name, UNKNOWN), self._values.callers(function)
            passed = [each for site in callers for each in self.argument(site, function, name, default)]
            branches.append(passed if callers else [None])
        return _any_of(branches) if branches else [None]

    def _field(self, function: Function, field: Field) -> Found:
        name, holders = field.name, self._values.objects(function, field.owner)
        holding = [each for each in holders if self._is_the_value(field_of(each, name))]
        if not self._fits(name) or (holders and not holding):
            return [None]
        if self._is_parsed(function, field.owner) or any(is_a(each, "argparse", "Namespace") for each in holding):
            return [flag_for(self._program, name, self._texts)]
        in_tables = self._values.entries(function, field.owner, name)
        if known := [each for each in in_tables if each.expression is not UNKNOWN]:
            return _any_of(self._trace(each, name, "=") for each in known)
        kinds = {id(type(each)): each for each in holding}
        return [spelling for each in kinds.values() for spelling in self._held_by(function, each, name)] or [None]

    def _is_parsed(self, function: Function, holder: Expression, depth: int = 0) -> bool:
        """Whether it is what argparse returned."""
        parts: list[Written] = []
        if isinstance(holder, Variable):
            parts = self._values.sources(function, holder)
        elif isinstance(holder, Field) and not holder.name:  # one of several results
            parts = [Written(function, holder.owner)]
        elif isinstance(holder, Call) and name_of(holder.callee) == "vars":
            parts = [Written(function, each) for each in holder.arguments or ()]
        elif isinstance(holder, Call):
            callees = filter(None, map(function_of, self._values.objects(function, holder.callee)))
            return name_of(holder.callee) in PARSING or any(PARSING & set(each.code.co_names) for each in callees)
        return depth < DEEPEST // 2 and any(self._is_parsed(*each, depth + 1) for each in parts)

    def _held_by(self, function: Function, holder: Any, name: str) -> Found:
        if is_module(holder):
            if not is_users_module(holder):
                return [None]
            return [_spelled(f"{name} = ", f"In your code, in {os.path.basename(attributes(holder)['__file__'])}")]
        kind = holder if is_class(holder) else type(holder)
        found = _any_of(self._set_by_the_user(kind, name))
        if found and all(found):
            return found
        if self._is_overwritten(function, name):
            return [None]
        if class_attribute(kind, "__dataclass_fields__", {}).get(name):
            flag = flag_for(self._program, name, self._texts)
            return [flag or _spelled(f"{name}=", f"In your {kind.__name__}")]
        if issubclass(kind, SimpleNamespace):
            return [_spelled(f"{name}=", "In the training's settings")]
        if _is_users_class(kind) and name in vars(kind) and (holder is kind or name not in attributes(holder)):
            return [_spelled(f"{name} = ", f"In your code, in class {kind.__name__}")]
        return [None]

    def _set_by_the_user(self, kind: type, name: str) -> Iterable[Found]:
        """By assigning to the field, or as a keyword for its class or for a call of a library that is under way."""
        constructions = self._program.calls_of(kind)
        for function in self._program.users_functions():
            if name not in function.code.co_names and not _has_text(function, name):
                continue
            for target, value in function.reading.assignments:
                if isinstance(target, Field) and target.name == name and self._may_be(function, target.owner, kind):
                    yield self._trace(Written(function, value), name, " = ")
            for site in (Site(function, call) for call in function.reading.calls):
                if site in constructions or (issubclass(kind, SimpleNamespace) and self._program.is_under_way(site)):
                    for each in self._values.entries(function, site.call.keywords, name):
                        yield self._trace(each, name, "=")

    def _may_be(self, function: Function, holder: Expression, kind: type) -> bool:
        if name_of(holder) == "self":
            return is_among(function.owner, kind.__mro__)
        objects = self._values.objects(function, holder)
        return not objects or any(each is kind or type(each) is kind for each in objects)

    def _is_overwritten(self, function: Function, name: str) -> bool:
        """Whether a library's own `__init__` may have put this value in place of the user's."""
        if any(_has_text(each, name) for each in self._program.users_functions()):
            return False
        bases = [base for each in self._program.instances(function.owner) for base in type(each).__mro__]
        for made in filter(None, map(function_of, bases)):
            for target, value in made.reading.assignments if name in made.code.co_names else ():
                if name_of(target) == name and isinstance(value, Literal) and self._is_the_value(value.value):
                    return True
        return False


def _has_text(function: Function, text: str) -> bool:
    groups = (each if type(each) is tuple else (each,) for each in function.code.co_consts)
    return any(type(each) is str and each == text for group in groups for each in group)


def _copies_a_loader(values: Values, site: Site) -> bool:
    """A library may build the user's loader again round another sampler. The settings are then the first one's."""
    function, call = site
    if function.is_users or not call.arguments or not {"sampler", "batch_sampler"} & set(function.code.co_names):
        return False
    datasets = [call.arguments[0]]
    if isinstance(datasets[0], Variable):
        datasets = [each.expression for each in values.assigned(function, datasets[0])]
    return any(
        isinstance(each, Field) and each.name == "dataset" and name_of(each.owner) != "self" for each in datasets
    )


def _helping_to_copy(values: Values, stack: Stack) -> list[Function]:
    """The functions on the stack that such a library has called, to build the copy."""
    functions = [values.program.functions[id(place.code)] for place in stack.places]
    for at, function in reversed(list(enumerate(functions))):
        sites = (Site(function, call) for call in function.reading.calls)
        if any(values.program.is_under_way(site) and _copies_a_loader(values, site) for site in sites):
            return functions[:at]
    return []


def _makers(values: Values, loader: Any, stack: Stack) -> dict[Site, type]:
    """The calls that may have made this loader, each with the class that it calls."""
    base = attributes(sys.modules[TORCH_MODULE])["DataLoader"]
    found: dict[Site, type] = {}
    helping = _helping_to_copy(values, stack) if stack.is_of_making else []
    for kind in (each for each in type(loader).__mro__ if is_among(base, each.__mro__)):
        for function in values.program.mentioning(kind):
            callers = values.program.calls_of(function.code)
            if function in helping or (callers and all(_copies_a_loader(values, each) for each in callers)):
                continue
            for site in (Site(function, call) for call in function.reading.calls):
                is_of_kind = any(each is kind for each in values.objects(function, site.call.callee))
                if is_of_kind and not _copies_a_loader(values, site):
                    found.setdefault(site, kind)
    sites = values.narrowed(list(found))
    if stack.is_of_making and is_users(stack.places[0].code.co_filename):
        sites = list(filter(values.program.is_under_way, sites))
    return {site: found[site] for site in sites}


def spellings_of(loader: Any, stack: Stack, role: str | None) -> dict[str, Spelling]:
    """By the knob's name. Call it before the loader's settings are changed."""
    values = Values(Program(stack), lambda names: role is not None and role_in(names) not in (None, role))
    makers, spellings = _makers(values, loader, stack), {}
    for knob, argument in _ARGUMENTS.items():
        tracer, found = _Tracer(values, argument, attributes(loader).get(argument)), []
        for site, kind in makers.items():
            found += tracer.at_making(site, kind)
        if found and found[0] and all(each == found[0] for each in found):
            spellings[knob] = found[0]
    return spellings
