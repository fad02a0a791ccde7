"""The errors that users are meant to read."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterable, Iterator

from dltui.protocol.errors import ErrorCode
from dltui.protocol.promises import Promise


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name, list(known), n=1, cutoff=0.6)), None)


class UsageError(ValueError):
    """A bad source, knob or argument. Its message is one line that names the cause."""

    help = ""
    """Lines that the command line prints below it, as they are."""

    def __init__(self, *message: object, code: ErrorCode | None = None, promise: Promise | None = None) -> None:
        super().__init__(*message)
        self.code, self.promise = code, promise

    @classmethod
    def question(cls, text: str, promise: Promise | None = None) -> UsageError:
        """A refusal that a yes would lift. `promise` is the one that it names, and a yes allows nothing weaker."""
        return cls(text, code="needs_consent", promise=promise)

    @classmethod
    def unknown(cls, what: str, name: str, known: Iterable[str], code: ErrorCode | None = None) -> UsageError:
        """The error for a name that does not exist, with the nearest one that does."""
        names = list(known)
        if nearest := nearest_name(name, names):
            return cls(f"unknown {what} '{name}'; did you mean '{nearest}'?", code=code)
        message = f"unknown {what} '{name}'"
        if names:
            message += f"; choose from {', '.join(names)}"
        return cls(message, code=code)


class EngineLost(RuntimeError):
    """The session was cut short by something other than its workload."""


@contextlib.contextmanager
def os_errors_as_usage(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{what}: {error.strerror}") from None


def one_line(error: BaseException) -> str:
    """An exception's type and cause, without the traceback that DataLoader folds into its message."""
    lines = [line for line in str(error).splitlines() if line.strip()]
    name = type(error).__name__
    if any(line.startswith("Original Traceback") for line in lines):
        return next((line for line in reversed(lines) if name in line.split(":")[0]), lines[-1]).strip()
    if not lines:
        return name
    return f"{name}: {lines[0].strip()}"
