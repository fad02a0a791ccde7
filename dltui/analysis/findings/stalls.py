"""A loader that has stopped."""

from __future__ import annotations

from dltui.session.state import Trial


def where_stuck(trial: Trial) -> str:
    """The consumer only waits for its workers, so it is named only where there are none."""
    stacks = {name: stack for name, stack in trial.stacks.items() if name != "consumer"} or trial.stacks
    return "".join(f"; {name} stands at {', called from '.join(stack[:2])}" for name, stack in [*stacks.items()][:4])
