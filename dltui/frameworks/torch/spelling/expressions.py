"""The calls and assignments of a code object, as expressions. Whatever is not plainly passed on is `UNKNOWN`."""

from __future__ import annotations

import dis
from dataclasses import dataclass, field
from types import CodeType
from typing import Any


class Expression:
    pass


UNKNOWN = Expression()
_FILLER = Expression()  # Python keeps an empty slot on its stack beside what it is about to call.


@dataclass(eq=False)
class Literal(Expression):
    value: Any
    line: int


@dataclass(eq=False)
class Variable(Expression):
    name: str
    is_global: bool


@dataclass(eq=False)
class Field(Expression):
    """`owner.name`, or `owner["name"]`."""

    owner: Expression
    name: str


@dataclass(eq=False)
class Either(Expression):
    """The branches of a condition."""

    options: list[Expression]


@dataclass(eq=False)
class Items(Expression):
    items: list[Expression]


@dataclass(eq=False)
class Table(Expression):
    entries: dict[str, Expression] = field(default_factory=dict)
    merged: list[Expression] = field(default_factory=list)
    """What `**` adds."""


@dataclass(eq=False)
class Call(Expression):
    callee: Expression
    arguments: list[Expression] | None
    """None where `*` hides their positions."""
    keywords: Table
    line: int


@dataclass
class Reading:
    calls: list[Call] = field(default_factory=list)
    assignments: list[tuple[Expression, Expression]] = field(default_factory=list)
    """Each target, with its value."""


def name_of(expression: Expression) -> str:
    if not isinstance(expression, (Variable, Field)):
        return ""
    return expression.name


_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_NEVER_GO_ON = (
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE_VARARGS",
    "RERAISE",
    "JUMP_FORWARD",
    "JUMP_ABSOLUTE",
    "JUMP_BACK",
)
_DO_NOTHING = ("PRECALL", "EXTENDED_ARG", "NOP", "NOT_TAKEN", "RESUME", "MAKE_CELL", "COPY_FREE_VARS")
_GIVE_NOTHING = ("POP_", "JUMP_", "DELETE_", "STORE_", "END_FOR", "SETUP_FINALLY", "SETUP_ANNOTATIONS")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_METHOD")
_SCOPES = ("FAST", "DEREF", "GLOBAL", "NAME")


def _text(expression: Expression) -> str | None:
    if isinstance(expression, Literal) and type(expression.value) is str:
        return expression.value
    return None


def _field(owner: Expression, key: Expression) -> Expression:
    name = _text(key)
    return Field(owner, name) if name else UNKNOWN


def _items(expression: Expression) -> list[Expression] | None:
    if isinstance(expression, Literal) and type(expression.value) is tuple:
        return [Literal(each, expression.line) for each in expression.value]
    if not isinstance(expression, Items):
        return None
    return expression.items


def _table(keys: list[Expression], values: list[Expression]) -> Table:
    table = Table()
    for key, value in zip(keys, values, strict=True):
        if name := _text(key):
            table.entries[name] = value
        else:
            table.merged.append(UNKNOWN)
    return table


def _either(*options: Expression) -> Expression:
    distinct = list(dict.fromkeys(options))
    if len(distinct) == 1:
        return distinct[0]
    return Either(distinct)


def _absorb(call: Call, copy: Call) -> None:
    """The compiler may copy a function's last call into each branch of a conditional argument."""
    call.arguments = list(map(_either, call.arguments or (), copy.arguments or ()))
    entries = call.keywords.entries
    for name, value in copy.keywords.entries.items():
        entries[name] = _either(entries.get(name, value), value)


class _Reader:
    """Plays the instructions once from top to bottom, with expressions on the stack in place of values."""

    def __init__(self, code: CodeType) -> None:
        self._code, self._reading = code, Reading()
        self._stack: list[Expression] = []
        self._keyword_names: list[Expression] = []
        self._calls_by_callee: dict[Expression, Call] = {}
        self._line = code.co_firstlineno

    def read(self) -> Reading:
        lines = {offset: line for start, end, line in self._code.co_lines() for offset in range(start, end, 2)}
        arriving: dict[int, list[list[Expression]]] = {}
        is_reached = True
        for step in dis.get_instructions(self._code):
            self._line = lines.get(step.offset) or self._line
            stacks = arriving.pop(step.offset, [])
            if stacks or not is_reached:
                self._join([*stacks, self._stack] if is_reached else stacks)
            if step.opcode in _JUMPS:
                growth = dis.stack_effect(step.opcode, step.arg, jump=True)
                kept = self._stack[: max(0, len(self._stack) + growth)]
                arriving.setdefault(step.argval, []).append(kept + [UNKNOWN] * max(0, growth))
            if step.opname not in _DO_NOTHING:
                self._play(step, dis.stack_effect(step.opcode, step.arg, jump=False))
            is_reached = not step.opname.startswith(_NEVER_GO_ON)
        return self._reading

    def _join(self, stacks: list[list[Expression]]) -> None:
        """They are lined up by their tops, as the depth at an exception's handler is not known."""
        slots = zip(*map(reversed, stacks), strict=False)
        self._stack = [_either(*slot) for slot in slots][::-1]

    def _pop(self, count: int) -> list[Expression]:
        taken = [self._stack.pop() if self._stack else UNKNOWN for _ in range(count)]
        return taken[::-1]

    def _play(self, step: dis.Instruction, growth: int) -> None:
        name = step.opname
        if name.partition("_")[2].startswith(_SCOPES) and name.startswith(("LOAD_", "STORE_")):
            self._use_variables(step, growth)
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            self._stack += [Field(self._pop(1)[0], step.argval)] + [_FILLER] * growth
        elif name == "STORE_ATTR":
            value, owner = self._pop(2)
            self._reading.assignments.append((Field(owner, step.argval), value))
        elif name == "STORE_SUBSCR":
            value, owner, key = self._pop(3)
            self._reading.assignments.append((_field(owner, key), value))
        elif name == "KW_NAMES":
            self._keyword_names = _items(Literal(self._code.co_consts[step.arg or 0], self._line)) or []
        elif name in ("COPY", "DUP_TOP"):
            copied = self._pop(step.arg or 1)
            self._stack += [*copied, copied[0]]
        elif name == "SWAP":
            first, *between, last = self._pop(step.arg or 2)
            self._stack += [last, *between, first]
        elif name.startswith(("UNPACK_SEQUENCE", "UNPACK_EX")):
            self._stack += [Field(self._pop(1)[0], "")] * (growth + 1)
        elif name.startswith("ROT_"):
            depth = {"ROT_TWO": 2, "ROT_THREE": 3, "ROT_FOUR": 4}.get(name) or step.arg or 1
            *below, top = self._pop(depth)
            self._stack += [top, *below]
        elif name.startswith(_GIVE_NOTHING):
            self._pop(-growth)
        elif name in _CALLS:
            self._stack.append(self._call(step))
        elif growth > 1:
            self._stack += [UNKNOWN] * growth
        else:
            self._stack.append(self._result(step, self._pop(1 - growth)))

    def _use_variables(self, step: dis.Instruction, growth: int) -> None:
        """From Python 3.13 on, one instruction may load or store two."""
        names = step.argval if type(step.argval) is tuple else (step.argval,)
        verbs = [word for word in step.opname.split("_") if word in ("LOAD", "STORE")]
        is_in_module = self._code.co_name == "<module>"
        is_global = step.opname.endswith("GLOBAL") or (step.opname.endswith("NAME") and is_in_module)
        for verb, name in zip(verbs, names, strict=True):
            if verb == "LOAD":
                self._stack.append(Variable(name, is_global))
            else:
                self._reading.assignments.append((Variable(name, is_global), self._pop(1)[0]))
        if step.opname == "LOAD_GLOBAL" and growth == 2:
            self._stack.append(_FILLER)

    def _call(self, step: dis.Instruction) -> Call:
        names, self._keyword_names = self._keyword_names, []
        if step.opname.endswith("_KW"):
            names = _items(self._pop(1)[0]) or []
        given = self._pop(step.arg or 0)
        slots = self._pop(1 if step.opname.startswith("CALL_FUNCTION") else 2)
        positional = len(given) - len(names)
        callee = next((each for each in slots if each is not _FILLER), UNKNOWN)
        call = Call(callee, given[:positional], _table(names, given[positional:]), self._line)
        first = call if callee is UNKNOWN else self._calls_by_callee.setdefault(callee, call)
        if first is call:
            self._reading.calls.append(call)
        else:
            _absorb(first, call)
        return first

    def _result(self, step: dis.Instruction, taken: list[Expression]) -> Expression:
        name = step.opname
        if name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            return Literal(step.argval, self._line)
        if name == "PUSH_NULL":
            return _FILLER
        if name == "BINARY_SUBSCR" or (name == "BINARY_OP" and step.argrepr == "[]"):
            return _field(*taken)
        if name in ("BUILD_TUPLE", "BUILD_LIST"):
            return Items(taken)
        if name == "BUILD_MAP":
            return _table(taken[::2], taken[1::2])
        if name == "BUILD_CONST_KEY_MAP":
            return _table(_items(taken[-1]) or [], taken[:-1])
        if name in ("DICT_MERGE", "DICT_UPDATE"):
            return Table(merged=taken)
        if name == "MAP_ADD":
            return Table(merged=[taken[0], _table(taken[1:2], taken[2:])])
        if name == "CALL_FUNCTION_EX":
            callee, arguments, *keywords = [each for each in taken if each is not _FILLER] + [Table(), Table()]
            call = Call(callee, _items(arguments), Table(merged=keywords), self._line)
            self._reading.calls.append(call)
            return call
        return UNKNOWN


def read(code: CodeType) -> Reading:
    return _Reader(code).read()
