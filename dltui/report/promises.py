"""What the user is told about a live change: before it, when it is made, and when it is refused."""

from __future__ import annotations

from dltui.model.text import sentence
from dltui.protocol.promises import MEANINGS, Promise

BEFORE_TRYING = (
    f"The loader is tried first. A change is made only if it is identical ({MEANINGS['identical']}) "
    f"or same_order ({MEANINGS['same_order']})."
)
TRYING = "Trying the loader in forks, while the training goes on…"


def promise_words(promise: Promise, reason: str = "") -> str:
    words = f"The change is {promise}: {MEANINGS[promise]}."
    if reason:
        words += f" {sentence(reason)}"
    return words


def options_for(promise: Promise | None) -> str:
    """Those that allow such a change without a question."""
    if promise != "same_data":
        return "--allow-changes"
    return "--allow-changes --allow-reorder"
