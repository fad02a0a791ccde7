"""Telling the user about a dataset, whether or not a session watches."""

from __future__ import annotations

import sys
import warnings

from dltui.datasets.errors import DatasetWarning
from dltui.probe.measure.spans import notice


def warn(text: str, dataset: str | None = None) -> None:
    """A session shows which dataset it reads, so only Python's warning starts with the name of the `dataset`."""
    if notice(text):
        return
    if dataset:
        text = f"{dataset}: {text}"
    warnings.warn(text, DatasetWarning, stacklevel=2)


def show_progress(text: str) -> None:
    """It overwrites one line of the terminal, if there is one."""
    if sys.stderr and sys.stderr.isatty():
        print(f"\r{text}\x1b[K", end="\r", file=sys.stderr)
