"""The contract between dltui and a loader framework. docs/extending.md describes it."""

from __future__ import annotations

from dltui.frameworks.contract import Framework

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from dltui.frameworks.catching import Catching
    from dltui.frameworks.held import HeldBatch, HeldLoader
    from dltui.frameworks.hooks import Hooks
    from dltui.frameworks.obstacles import Obstacle
    from dltui.frameworks.stage import Stage
    from dltui.frameworks.stages import Stages
    from dltui.frameworks.trial_hooks import TrialHooks

__all__ = ["Catching", "Framework", "HeldBatch", "HeldLoader", "Hooks", "Obstacle", "Stage", "Stages", "TrialHooks"]

# Every process of a job imports the declarations as it starts, so the rest loads on first use.
_HOMES = {
    "Catching": "dltui.frameworks.catching",
    "HeldBatch": "dltui.frameworks.held",
    "HeldLoader": "dltui.frameworks.held",
    "Hooks": "dltui.frameworks.hooks",
    "Obstacle": "dltui.frameworks.obstacles",
    "Stage": "dltui.frameworks.stage",
    "Stages": "dltui.frameworks.stages",
    "TrialHooks": "dltui.frameworks.trial_hooks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dltui.frameworks' has no attribute {name!r}")
    return getattr(__import__(_HOMES[name], fromlist=[name]), name)
