"""Writes docs/commands.md from the command line's own parsers. Run it after changing one: python docs/reference.py"""

import argparse
import inspect
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from dltui.cli.main import COMMANDS, command_parser, dashboard_parser

PAGE = Path(__file__).with_name("commands.md")
OPENING = """\
# Commands

<!-- docs/reference.py writes this page from the parsers. Change those, and run it again. -->

`dltui COMMAND --help` shows the same as this page, with examples. These are the exit statuses:

| Status | Meaning |
|---|---|
| 0 | All went well. |
| 1 | A trial failed, or `check` found an error. |
| 2 | The command line or the source is wrong. |
| 3 | `compare` fell under its ratio. |
| 4 | `compare --only-if-clear` cannot tell. |
| 130 | You interrupted it. |

`dltui run` exits with the status of its command.
"""


class Argument(NamedTuple):
    spelling: str
    meaning: str


class Command(NamedTuple):
    parser: argparse.ArgumentParser
    about: str


def spelling(action: argparse.Action) -> str:
    """Spells an argument alike on every release of Python, which argparse does not."""
    if action.metavar:
        value = str(action.metavar)
    elif action.choices:
        value = "|".join(map(str, action.choices))
    else:
        value = action.dest.upper()
    if action.nargs in ("+", "*", argparse.REMAINDER) and not value.endswith("..."):
        value += "..."

    if not action.option_strings:
        return f"`[{value}]`" if action.nargs in ("?", "*") else f"`{value}`"
    if action.nargs == 0:
        return ", ".join(f"`{flag}`" for flag in action.option_strings)
    return ", ".join(f"`{flag} {value}`" for flag in action.option_strings)


def arguments(parser: argparse.ArgumentParser) -> list[Argument]:
    shown = [each for each in parser._actions if each.dest != "help" and each.help != argparse.SUPPRESS]
    return [Argument(spelling(each), (each.help or "") % vars(each)) for each in shown]


def table(rows: list[Argument]) -> str:
    lines = ["| Argument | Meaning |", "|---|---|"]
    for row in rows:
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |")
    return "\n".join(lines)


def section(command: Command, shared: list[Argument]) -> str:
    rows = arguments(command.parser)
    parts = [f"## {command.parser.prog}", inspect.cleandoc(command.about)]
    if own := [row for row in rows if row not in shared]:
        parts.append(table(own))
    if names := [row.spelling for row in rows if row in shared]:
        parts.append(f"[Shared](#shared-arguments): {', '.join(names)}.")
    return "\n\n".join(parts)


def page() -> str:
    about = "Without a command, dltui lists the running jobs, or opens the dashboard on a source."
    commands = [Command(dashboard_parser(), about)]
    commands += [Command(command_parser(name), module.__doc__) for name, module in COMMANDS.items()]

    uses = Counter(row for command in commands for row in arguments(command.parser))
    shared = [row for row, count in uses.items() if count > 1]
    sections = [section(command, shared) for command in commands]
    return "\n\n".join([OPENING.rstrip(), *sections, "## Shared arguments", table(shared)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
