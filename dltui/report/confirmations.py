"""The end of a finding's advice, in words: the command that confirms the cure, and when to run it."""

from __future__ import annotations

from dltui.analysis.findings import Finding
from dltui.analysis.findings.confirming import PLACEHOLDER, Confirm, Confirmation

_WHEN = {
    Confirm.SAME_BATCHES: "Before you edit, record a baseline to verify the edit against",
    Confirm.SOUND_BATCHES: "After the edit, check the batches",
    Confirm.NEXT_RUN: "After the edit, see whether the next run still has this finding",
}


def lead_in(confirmation: Confirmation) -> str:
    """What stands before the command."""
    if confirmation.words:
        return f"{_WHEN[confirmation.way]}:"
    return f"{_WHEN[confirmation.way]}, with the job's own command for {PLACEHOLDER}:"


def confirmation_words(finding: Finding) -> str:
    """No full stop follows the command, as it would be pasted too."""
    if finding.confirmation is None:
        return ""
    return f"{lead_in(finding.confirmation)} {finding.confirmation.line()}"


def without_confirmation(advice: str) -> str:
    """The cure alone, of a JSON's `advice`. The command after it holds the user's words, and not dltui's."""
    for words in _WHEN.values():
        advice = advice.partition(f" {words}")[0]
    return advice
