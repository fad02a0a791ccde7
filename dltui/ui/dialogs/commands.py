"""The command palette."""

from __future__ import annotations

from textual.command import CommandPalette

from dltui.ui.dialogs.prompts import ClosesOnce


class Commands(ClosesOnce, CommandPalette):
    pass
