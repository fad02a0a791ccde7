"""Open the dashboard on the bundled sample.

It loads images on this machine, also while a training job runs. Without torch, it runs a small SPDL pipeline.
"""

from __future__ import annotations

import argparse

from dltui.cli import dashboard, options

EXAMPLES = """\
  dltui demo
  dltui demo --set workers=1"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_trial_options(parser, dashboard.SET_HELP)
    options.add_screen(parser)


def run(arguments: argparse.Namespace) -> int:
    arguments.source = options.demo_source(arguments)
    arguments.kind = None
    return dashboard.run(arguments)
