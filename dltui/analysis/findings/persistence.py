"""Whether a loader's workers may be kept from one epoch to the next. They would not see edits of the dataset."""

from __future__ import annotations

import re
from collections.abc import Iterable

from dltui.session.state import Trial


def _without_positions(name: str) -> str:
    return re.sub(r"\[\d+\]", "[]", name) + "."


def edits_by_the_loop(trial: Trial, names: Iterable[str]) -> list[str]:
    """What the loading changes in a worker is left out: in the trainer, a look at one sample would change it too."""
    own = tuple(
        _without_positions(name)[:-1] + end for name in trial.traits.get("changed_by_loading", ()) for end in ".["
    )
    return [name for name in names if not _without_positions(name).startswith(own)]


def edit_between_epochs(trial: Trial) -> str | None:
    """Something that the loop was seen to change, and that the loading reads."""
    return next(iter(edits_by_the_loop(trial, trial.traits.get("edited", ()))), None)


def is_seen_unedited(trial: Trial) -> bool:
    return trial.traits.get("edited") == []
