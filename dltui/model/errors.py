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
    download = ""
    """With the code `needs_download`: a statement of what is needed, for the question that the user is asked."""

    def __init__(self, *message: object, code: ErrorCode | None = None, promise: Promise | None = None) -> None:
        super().__init__(*message)
        self.code, self.promise = code, promise

    @classmethod
    def question(cls, text: str, promise: Promise | None = None) -> UsageError:
        """A refusal that a yes would lift. `promise` is the one that it names, and a yes allows nothing weaker."""
        return cls(text, code="needs_consent", promise=promise)

    @classmethod
    def needs_download(cls, statement: str, advice: str) -> UsageError:
        error = cls(f"{statement}; {advice}", code="needs_download")
        error.download = statement
        return error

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


def _forwarded(error: BaseException) -> str | None:
    """The line `TYPE: MESSAGE` of a worker's error, whose traceback DataLoader has folded into its own message."""
    lines = [line for line in str(error).splitlines() if line.strip()]
    if not any(line.startswith("Original Traceback") for line in lines):
        return None
    name = type(error).__name__
    return next((line for line in reversed(lines) if name in line.split(":")[0]), lines[-1]).strip()


def message_of(error: BaseException) -> str:
    """The first line of what an exception said where it was raised."""
    if forwarded := _forwarded(error):
        return forwarded.partition(": ")[2]  # Python has formatted this line, and only its text has come.
    return next((line.strip() for line in str(error).splitlines() if line.strip()), "")


def one_line(error: BaseException) -> str:
    """An exception's type and cause, without the traceback that DataLoader folds into its message."""
    if forwarded := _forwarded(error):
        return forwarded
    if message := message_of(error):
        return f"{type(error).__name__}: {message}"
    return type(error).__name__
