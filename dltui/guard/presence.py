"""Showing the guard that dltui is inside this Python, and letting it ask for the line that is running.

Each guarded Python runs this as it starts, so it imports built-in modules alone.
"""

from __future__ import annotations

import faulthandler
import os

STACKS_NAME = "stacks"
STACK_SIGNAL = 57  # It is a real-time signal that no common library uses.

descriptors: set[int] = set()
"""The one that shows it, in a guarded process. A fork that lets go of it is taken for another program."""


def show_presence(folder: str) -> None:
    """A fork keeps this descriptor and a new program loses it, just as with dltui's hooks."""
    descriptor = os.open(os.path.join(folder, STACKS_NAME), os.O_WRONLY | os.O_APPEND)
    descriptors.add(descriptor)
    faulthandler.register(STACK_SIGNAL, descriptor, all_threads=False)
