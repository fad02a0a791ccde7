"""The errors that some part of dltui reacts to. Code tests these, and never an error's words."""

from __future__ import annotations

from typing import Literal

ErrorCode = Literal[
    "needs_consent",  # a change to a running job has to be confirmed
    "cannot_change",  # the job's loader was tried, and the change can be given no promise
    "no_hook",  # the job cannot be entered, but the hook could be installed for its next run
    "needs_download",  # a trial would go on with `download=true`
    "unknown_knob",  # every other case of the sweep would be refused too
    "no_loader",  # the user's code ended or was stopped before it gave a loader, and would again
    "superseded",  # a later change took this one's place
    "nothing_loaded",  # an epoch gave no sample; the first failure may say why
]
