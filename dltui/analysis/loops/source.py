"""What a script's syntax adds to its stacks: compiled calls show no frame, and no stack shows where a value goes."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterable, Sequence

from dltui.model.training_libraries import TRAINING_LIBRARIES

_LOOPS = (ast.For, ast.While)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_NOT_IN_A_LAMBDA = (ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr)
_COMPILERS = {name for library in TRAINING_LIBRARIES for name in library.compilers}
COMPILED_STEP = "<compiled step>"


def _own_nodes(statement: ast.AST) -> list[ast.AST]:
    """Its parts, without the statements in its body."""
    parts = (each for each in ast.iter_child_nodes(statement) if isinstance(each, (ast.expr, ast.withitem)))
    return [node for part in parts for node in ast.walk(part)]


def _names(statement: ast.AST, context: type[ast.expr_context]) -> set[str]:
    nodes = _own_nodes(statement)
    of_comprehensions = (ast.walk(each.target) for each in nodes if isinstance(each, ast.comprehension))
    inner = {node.id for target in of_comprehensions for node in target if isinstance(node, ast.Name)}
    names = (each for each in nodes if isinstance(each, (ast.Name, ast.Attribute)) and isinstance(each.ctx, context))
    return set(map(ast.unparse, names)) - inner


class Script:
    """One file. If its text is missing or cannot be parsed, it knows nothing."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._statements: dict[int, ast.stmt] = {}
        self._loops: dict[int, ast.stmt] = {}
        """By line, the outermost loop round it in its own function."""
        self._imported: dict[str, str] = {}
        self._compiled: set[str] = set()
        self._functions: set[tuple[str, int]] = set()
        """Each function's name, with each of its lines."""
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            tree = ast.parse("\n".join(line.rstrip("\r\n") for line in lines))
            self._index(tree, None)
            self._compiled = {name for node in ast.walk(tree) for name in self._compiled_by(node)}

    def _index(self, parent: ast.AST, loop: ast.stmt | None) -> None:
        for node in ast.iter_child_nodes(parent):
            inner = loop
            if isinstance(node, ast.stmt):
                inner = None if isinstance(node, _FUNCTIONS) else loop
                if inner is None and isinstance(node, _LOOPS):
                    inner = node
                self._note(node, inner)
            if not isinstance(node, ast.expr):
                self._index(node, inner)

    def _note(self, node: ast.stmt, loop: ast.stmt | None) -> None:
        for number in range(node.lineno, (node.end_lineno or node.lineno) + 1):
            self._statements[number] = node
            if isinstance(node, _FUNCTIONS):
                self._functions.add((node.name, number))
            if loop:
                self._loops[number] = loop
            else:
                self._loops.pop(number, None)
        if isinstance(node, ast.Import):
            for each in node.names:
                package = each.name.partition(".")[0]
                self._imported[each.asname or package] = each.name if each.asname else package
        elif isinstance(node, ast.ImportFrom):
            self._imported |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}

    def _full_name(self, node: ast.AST) -> str:
        """Like `numpy.stack` for what was imported, `.item` for a method, and `len` for anything else."""
        text = ast.unparse(node)
        first, dot, rest = text.partition(".")
        if first in self._imported and all(map(str.isidentifier, text.split("."))):
            return f"{self._imported[first]}{dot}{rest}"
        return f".{node.attr}" if isinstance(node, ast.Attribute) else text

    def _has_compiler(self, parts: Iterable[ast.AST]) -> bool:
        names = (node for part in parts for node in ast.walk(part) if isinstance(node, (ast.Name, ast.Attribute)))
        return any(self._full_name(node) in _COMPILERS for node in names)

    def _compiled_by(self, node: ast.AST) -> list[str]:
        if isinstance(node, _FUNCTIONS) and self._has_compiler(node.decorator_list):
            return [node.name]
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and self._has_compiler([node.value.func]):
            return list(map(ast.unparse, node.targets))
        return []

    def text(self, number: int) -> str:
        return "".join(self._lines[number - 1 : number]).strip()

    def has_function(self, name: str, number: int) -> bool:
        """Whether that line lies in a function of that name."""
        if name == "<lambda>":
            return any(isinstance(node, ast.Lambda) for node in self._nodes(number))
        return (name, number) in self._functions

    def is_in_a_loop(self, number: int) -> bool | None:
        return number in self._loops if self._statements else None

    def _nodes(self, number: int) -> list[ast.AST]:
        return _own_nodes(self._statements[number]) if number in self._statements else []

    def calls(self, number: int) -> set[str]:
        called = (node.func for node in self._nodes(number) if isinstance(node, ast.Call))
        return {COMPILED_STEP if ast.unparse(each) in self._compiled else self._full_name(each) for each in called}

    def indexes(self, number: int) -> bool:
        subscripts = (node for node in self._nodes(number) if isinstance(node, ast.Subscript))
        return any(isinstance(each.ctx, ast.Load) and not isinstance(each.slice, ast.Constant) for each in subscripts)

    def flow(self, number: int, training: Iterable[int]) -> tuple[bool, bool]:
        """Whether the line's result reaches one of the lines that train, and whether it needs a result of theirs."""
        if (loop := self._loops.get(number)) is None:
            return False, False
        numbers = [each for each, around in self._loops.items() if around is loop]
        trains = {*training, *(each for each in numbers if COMPILED_STEP in self.calls(each))}
        steps = {self._statements[each] for each in numbers if each in trains}
        uses = {
            each: (_names(each, ast.Load), _names(each, ast.Store))
            for each in map(self._statements.get, numbers)
            if each
        }

        def reached_from(statements: set[ast.stmt]) -> set[ast.stmt]:
            reached: set[ast.stmt] = set()
            while statements:
                made = {name for each in statements for name in uses[each][1]}
                statements = {each for each, (read, _) in uses.items() if read & made} - reached
                reached |= statements
            return reached

        own = self._statements[number]
        return bool(reached_from({own}) & steps), own in reached_from(steps)

    def watched(self, number: int) -> str:
        """The line with `dltui.watch` round its loading. It is empty where one line cannot do that."""
        node = self._statements.get(number)
        if isinstance(node, ast.For) and self.text(number).partition("#")[0].rstrip().endswith(":"):
            if node.iter.end_lineno == node.lineno:
                return f"for {_target(node.target)} in __import__('dltui').watch({ast.unparse(node.iter)}):"
        elif isinstance(node, ast.Assign) and self._is_alone(node):
            needs_its_frame = self.calls(number) & {"super", "locals", "eval"}
            if not (needs_its_frame or any(isinstance(each, _NOT_IN_A_LAMBDA) for each in ast.walk(node))):
                targets = " = ".join(map(_target, node.targets))
                return f"import dltui; {targets} = dltui.watch(lambda: {ast.unparse(node.value)})()"
        return ""

    def _is_alone(self, node: ast.stmt) -> bool:
        """Whether it fills one line, and shares it with no other statement."""
        line = self._lines[node.lineno - 1].encode()
        before, after = line[: node.col_offset].strip(), line[node.end_col_offset :].strip()
        return node.end_lineno == node.lineno and not before and after[:1] in (b"", b"#")


def _target(node: ast.expr) -> str:
    text = ast.unparse(node)
    return text[1:-1] if isinstance(node, ast.Tuple) and text.startswith("(") else text
