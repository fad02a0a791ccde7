"""One widget a tab. Each draws a snapshot and asks the app for changes.

A subclass of `Tab` in any module of this package is found by itself. `log.py` is a short one to start from.
"""

from __future__ import annotations

import importlib
import pkgutil

from dltui.ui.canvas import Tab
from dltui.ui.keys import TAB_KEYS


def find_tabs() -> list[type[Tab]]:
    """Every tab, in the order of their keys."""
    by_key: dict[int, type[Tab]] = {}
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        for tab in vars(module).values():
            if not (isinstance(tab, type) and issubclass(tab, Tab) and tab.__module__ == module.__name__):
                continue
            for name in ("KEY", "TITLE", "ABOUT"):
                if not hasattr(tab, name):
                    raise ValueError(f"the tab {tab.__name__} in {module.__name__} must declare its {name}")
            if tab.KEY not in TAB_KEYS:
                raise ValueError(f"the KEY of the tab {tab.TITLE} must be a number from 1 to 9, not {tab.KEY!r}")
            if tab.KEY in by_key:
                raise ValueError(f"the tabs {by_key[tab.KEY].TITLE} and {tab.TITLE} both have the key {tab.KEY}")
            by_key[tab.KEY] = tab
    return [by_key[key] for key in sorted(by_key)]
