"""The errors that users are meant to read."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class UsageError(ValueError):
    """A bad source, knob or argument. Its message is one line that names the cause."""


class EngineLost(RuntimeError):
    """The session was cut short by something other than its workload."""


class NeedsConsent(UsageError):
    """Something costly that the user has not allowed yet: a change to a running job, or a large download."""


DOWNLOAD_QUESTION = "needs a download of"
"""In a trial's error, these words mean that `download=true` would let it go on."""


@contextlib.contextmanager
def os_errors_as_usage(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{what}: {error.strerror}") from None


def unknown_name(what: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.6)
    if nearest:
        return UsageError(f"unknown {what} '{name}'; did you mean '{nearest[0]}'?")
    return UsageError(f"unknown {what} '{name}'" + (f"; choose from {', '.join(names)}" if names else ""))


def one_line(error: BaseException) -> str:
    """An exception's type and cause, without the traceback that DataLoader folds into its message."""
    lines = [line for line in str(error).splitlines() if line.strip()]
    name = type(error).__name__
    if any(line.startswith("Original Traceback") for line in lines):
        return next((line for line in reversed(lines) if name in line.split(":")[0]), lines[-1]).strip()
    return f"{name}: {lines[0].strip()}" if lines else name
