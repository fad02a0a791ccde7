"""Applying a finding's advice to a program, as it is written.

A flag in the finding's `setting` is appended to the command. For the rest, an entry says what it can follow:

  arguments  the keywords that the command takes as NAME=VALUE, which are appended too
  calls      each with a `file` in the folder, the `name` of a call there, and the `keywords` that it takes;
             the first such call is edited, in a copy of the folder
  code       for advice without a setting: by cause, a list of edits, each with a `command` or an `environment`;
             the first is taken whose `says`, a regular expression, is found in the advice
"""

import ast
import contextlib
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.programs import Entry, Program
from dltui.report.confirmations import without_confirmation


class NotFollowedError(Exception):
    """The entry has no way to follow this advice."""


@dataclass(frozen=True)
class Setting:
    flags: list[str]
    """Flags and their values, as words of a command."""
    keywords: dict[str, str]


def parse_setting(text: str) -> Setting:
    """Several settings are joined by commas or spaces. Keywords may be shown in a call: `DataLoader(..., a=1)`."""
    flags, keywords = [], {}
    for typed in shlex.split(re.sub(r"[\w.]+\(\.\.\., (.*?)\)", r"\1", text)):
        word = typed.removesuffix(",")
        if keyword := re.fullmatch(r"(\w[\w.]*)=(.+)", word):
            keywords[keyword[1]] = keyword[2]
        elif word.startswith("-") or flags:
            flags.append(word)
        else:
            raise NotFollowedError(f"`{word}` is neither a flag nor a keyword")
    return Setting(flags, keywords)


def with_keyword(source: str, called: str, name: str, value: str) -> str:
    """The source, with this keyword set in the first call of `called`."""
    tree = ast.parse(source)
    calls = [each for each in ast.walk(tree) if isinstance(each, ast.Call)]
    calls = [each for each in calls if ast.unparse(each.func).rpartition(".")[2] == called]
    if not calls:
        raise NotFollowedError(f"there is no call of {called}")
    call = min(calls, key=lambda each: (each.lineno, each.col_offset))
    call.keywords = [each for each in call.keywords if each.arg != name]
    call.keywords.append(ast.keyword(name, ast.Name(value)))  # A name is written out as it is.
    return ast.unparse(tree)


def _mirror(folder: Path, copy: Path, edited: set[Path]) -> None:
    """Link to what is in the folder, but copy scripts: Python looks for a linked script's imports beside its target."""
    for path in folder.iterdir():
        target = copy / path.name
        if any(path in file.parents for file in edited):
            target.mkdir()
            _mirror(path, target, edited)
        elif path.suffix == ".py":
            shutil.copy(path, target)
        elif path.name != "__pycache__":
            target.symlink_to(path)


def _edited_copy(stack: contextlib.ExitStack, folder: Path, sources: Mapping[Path, str]) -> Path:
    """The copy is beside the folder, so that relative paths lead to the same data."""
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=f"{folder.name}-edited-", dir=folder.parent)))
    _mirror(folder, copy, set(sources))
    for path, source in sources.items():
        (copy / path.relative_to(folder)).write_text(source)
    return copy


def _with_setting(stack: contextlib.ExitStack, entry: Entry, program: Program, setting: Setting) -> Program:
    command, folder = [*program.command, *setting.flags], program.folder
    sources: dict[Path, str] = {}
    for name, value in setting.keywords.items():
        if name in entry.get("arguments", []):
            command.append(f"{name}={value}")
        elif call := next((each for each in entry.get("calls", []) if name in each["keywords"]), None):
            path = folder / call["file"]
            sources[path] = with_keyword(sources.get(path) or path.read_text(), call["name"], name, value)
        else:
            raise NotFollowedError(f"the entry has no place for `{name}`")
    if sources:
        folder = _edited_copy(stack, folder, sources)
    return replace(program, command=tuple(command), folder=folder)


def _with_code_edit(entry: Entry, program: Program, finding: Mapping[str, Any]) -> Program:
    for edit in entry.get("code", {}).get(finding["cause"], []):
        if re.search(edit.get("says", ""), without_confirmation(finding["advice"])):
            edited = program.with_command(edit.get("command", entry["command"]))
            return replace(edited, environment={**program.environment, **edit.get("environment", {})})
    raise NotFollowedError("the entry has no such edit of the code")


def follow(stack: contextlib.ExitStack, entry: Entry, program: Program, finding: Mapping[str, Any]) -> Program:
    """The program with the advice applied. A copy of its folder lasts as long as the stack."""
    if finding.get("setting"):
        return _with_setting(stack, entry, program, parse_setting(finding["setting"]))
    return _with_code_edit(entry, program, finding)
