"""Let dltui go inside the jobs of a Python environment.

The hook lies dormant until a job's owner attaches with --level inside. It reaches the jobs that start after it was
installed. Python 3.14 needs none, where the system lets you trace your own processes.
"""

from __future__ import annotations

import argparse
import sys

EXAMPLES = """\
  dltui hook install
  dltui hook status --python ~/envs/train/bin/python
  dltui hook remove"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("install", "remove", "status"), help="what to do")
    parser.add_argument("--python", metavar="PATH", help="the environment's interpreter (default: dltui's own)")


def run(arguments: argparse.Namespace) -> int:
    from dltui.engine.attach.hook import Hook
    from dltui.model.text import printable
    from dltui.report.hook import installed_in

    hook = Hook(arguments.python or sys.executable)
    before, folder = hook.status(), printable(str(hook.folder))
    if arguments.action == "install":
        hook.install()
        print(installed_in(folder))
    elif arguments.action == "remove":
        hook.remove()
        if before == "not installed":
            print(f"The hook is not installed in {folder}.")
        else:
            print(f"The hook was removed from {folder}. Jobs that already run keep theirs.")
    elif before == "from another release":
        why = "from another release or for other plug-ins"
        print(f"The hook is installed in {folder}, {why}; `dltui hook install` renews it.")
    else:
        print(f"The hook is {before} in {folder}.")
    return 0
