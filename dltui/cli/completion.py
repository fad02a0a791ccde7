"""Print a shell's completion script."""

from __future__ import annotations

import argparse

from dltui.cli import options

EXAMPLES = """\
  eval "$(dltui completion bash)"
  dltui completion zsh > ~/.zfunc/_dltui"""

_PATHS = ("source", "session", "out", "outdir", "json", "python", "log_dir", "dataset_dir", "command", "a", "b")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"), help="your shell")


def run(arguments: argparse.Namespace) -> int:
    import shtab

    top = argparse.ArgumentParser(prog="dltui")
    options.add_workload(top, "give a setting its value")
    options.add_screen(top)
    top._actions[:] = [action for action in top._actions if action.option_strings]
    parsers = arguments.all_parsers(top)
    for action in (action for parser in (top, *parsers) for action in parser._actions):
        if action.dest in _PATHS:
            vars(action)["complete"] = shtab.FILE
    script = shtab.complete(top, arguments.shell)
    # Where no command matches, the word is a source.
    print(
        script.replace("complete -o filenames -F", "complete -o default -o filenames -F").replace(
            "complete -F", "complete -o default -F"
        )
    )
    return 0
