"""Writes docs/commands.md from the command line's own parsers. Run it after changing one: python docs/reference.py"""

import argparse
import inspect
import textwrap
from pathlib import Path

from dltui.cli.main import COMMANDS, command_parser, dashboard_parser

PAGE = Path(__file__).with_name("commands.md")
OPENING = """\
# Commands

<!-- docs/reference.py writes this page from the parsers. Change those, and run it again. -->

`dltui COMMAND --help` shows the same as this page. These are the exit statuses:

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


def spelling(action):
    """Not argparse's own, which differs between releases of Python."""
    value = action.metavar or ("|".join(map(str, action.choices)) if action.choices else action.dest.upper())
    value += "..." * (action.nargs in ("+", "*", argparse.REMAINDER) and not value.endswith("..."))
    if not action.option_strings:
        return f"`[{value}]`" if action.nargs in ("?", "*") else f"`{value}`"
    return ", ".join(f"`{flag}{f' {value}' * (action.nargs != 0)}`" for flag in action.option_strings)


def section(parser, about, examples):
    shown = [each for each in parser._actions if each.dest != "help" and each.help != argparse.SUPPRESS]
    cells = [(spelling(each), (each.help or "") % vars(each)) for each in shown]
    rows = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells]
    table = ["| Argument | Meaning |", "|---|---|", *rows, ""] * bool(rows)
    return "\n".join([f"## {parser.prog}", "", inspect.cleandoc(about), "", *table, "```sh", examples, "```", ""])


def page():
    about = "Without a command, dltui lists the running jobs, or opens the dashboard on a source."
    sections = [section(dashboard_parser(), about, "dltui\ndltui data/train --set workers=8\ndltui -- python train.py")]
    for name, module in COMMANDS.items():
        sections.append(section(command_parser(name), module.__doc__, textwrap.dedent(module.EXAMPLES)))
    return "\n".join([OPENING, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
