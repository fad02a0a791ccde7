"""A training command as a source: its own loader is what is measured."""

from __future__ import annotations

from dltui.model.commands import PREFIX
from dltui.workloads.contract import Kind

KIND = Kind("command", "dltui.trial.command", lambda source: source.startswith(f"{PREFIX}["), declares_later=True)
