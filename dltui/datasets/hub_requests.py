"""Asking the Hub: telling its outages from its refusals and from local faults, and waiting out what may pass."""

from __future__ import annotations

import errno
import itertools
import os
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError

from dltui.datasets.errors import DatasetError
from dltui.datasets.notices import warn
from dltui.model import units
from dltui.model.errors import one_line

T = TypeVar("T")
OUTAGE_S = 600
"""How long a dataset that is already being read waits for the Hub."""
# Opening gives up sooner, above all without a network, where the name may well be a mistyped folder.
_OPENING_S = 15
_OPENING_UNCONNECTED_S = 0.75
_BACK_OFF_S = (0.25, 0.5, 1, 2, 4, 8)
_LONGEST_BACK_OFF_S = 15
# The Hub's windows last five minutes, and other workers may use up several in a row.
_LONGEST_LIMIT_S = 330
_ALL_LIMITS_S = 3600
_WORTH_SAYING_S = 2
_LONGEST_EXPLANATION = 500
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_REFUSALS = {
    "GatedRepo": "the dataset is gated; accept its terms on the Hub and set HF_TOKEN",
    "RepoNotFound": "no such dataset was found, or it is private and HF_TOKEN gives no access",
    "RevisionNotFound": "no such revision",
    "EntryNotFound": "no such file",
    "EgressLimitReached": "the account's quota of downloads is spent",
}
# The Hub says this to anyone without a token, of a dataset that is private or does not exist.
_NOT_LOGGED_IN = "Invalid username or password."


class Unreachable(DatasetError):
    """The Hub gives no answer now, but may give one later."""

    is_connected = False
    asked_wait_s = 0


class Refused(DatasetError):
    """The Hub has answered, and asking again would not change its answer."""


def _without_signatures(text: str) -> str:
    return re.sub(r"\?\S+", "", text)


def _asked_wait_s(response: Any) -> int:
    """A limit says when it ends as `RateLimit: "resolvers";r=0;t=SECONDS`."""
    if limit := re.search(r"\br=0\s*;\s*t=(\d+)", response.headers.get("RateLimit", "")):
        return min(int(limit[1]) + 1, _LONGEST_LIMIT_S)
    if (seconds := response.headers.get("Retry-After", "")).isdecimal():
        return min(int(seconds), _LONGEST_LIMIT_S)
    return 0


def _from_answer(what: str, error: Any) -> DatasetError:
    status = error.response.status_code
    code = error.response.headers.get("X-Error-Code", "")
    explanation = " ".join(_without_signatures(getattr(error, "server_message", None) or "").split())
    if explanation == _NOT_LOGGED_IN:
        code = "RepoNotFound"
    message = f"{what}: " + _REFUSALS.get(code, f"the Hub answers with status {status}")
    if explanation:
        message += f' (it says: "{explanation[:_LONGEST_EXPLANATION]}")'
    if code in _REFUSALS or (status < 500 and status not in (408, 429)):
        return Refused(message)
    unreachable = Unreachable(message)
    unreachable.is_connected = True
    unreachable.asked_wait_s = _asked_wait_s(error.response)
    return unreachable


def _explained(what: str, error: BaseException) -> DatasetError:
    cause: BaseException | None = error
    while cause is not None:
        if getattr(cause, "response", None) is not None:
            return _from_answer(what, cause)
        cause = cause.__cause__
    if isinstance(error, OSError) and error.filename:
        return DatasetError(f"cannot store {what}: {error.strerror}: {error.filename}")
    # A failed write names no file, and the Xet client passes on only the system's words.
    for words in map(os.strerror, _DISK_FAULTS):
        if words in str(error):
            return DatasetError(f"cannot store {what}: {words}: {constants.HF_HUB_CACHE}; HF_HOME moves that cache")
    if isinstance(error, HFValidationError):
        return DatasetError(f"{what}: {error}")
    if isinstance(error, (ValueError, LookupError, TypeError)):
        return DatasetError(f"{what}: {constants.ENDPOINT} does not answer as the Hub does")
    return Unreachable(f"cannot reach {constants.ENDPOINT} for {what}: {_without_signatures(one_line(error))}")


def once(what: str, request: Callable[[], T]) -> T:
    """Makes a request, and turns its failure into one line."""
    if constants.HF_HUB_OFFLINE:
        raise Unreachable(f"{what} is not in the cache, and HF_HUB_OFFLINE is set")
    try:
        return request()
    except DatasetError:
        raise
    except Exception as error:  # The client's releases raise the errors of different HTTP libraries.
        raise _explained(what, error) from None


def patiently(what: str, request: Callable[[], T], is_open: bool = False) -> T:
    """Makes a request, and waits out a rate limit or an outage: a long one only if the dataset `is_open`."""
    pauses = itertools.chain(_BACK_OFF_S, itertools.repeat(_LONGEST_BACK_OFF_S))
    # The clock counts, and not our pauses, as the client makes pauses of its own.
    began = last_answer = time.monotonic()
    has_said = False
    while True:
        try:
            return once(what, request)
        except Unreachable as error:
            now = time.monotonic()
            if error.asked_wait_s and now - began < _ALL_LIMITS_S:
                if error.asked_wait_s >= _WORTH_SAYING_S:
                    wait = units.seconds(error.asked_wait_s)
                    warn(f"The Hub limits requests; waiting {wait}. HF_TOKEN raises the limit.")
                time.sleep(error.asked_wait_s)
                last_answer = time.monotonic()
                continue
            outage_s = _OPENING_S if error.is_connected else _OPENING_UNCONNECTED_S
            if is_open:
                outage_s = OUTAGE_S
            if constants.HF_HUB_OFFLINE or error.asked_wait_s or now - last_answer >= outage_s:
                raise
            if not has_said and now - last_answer >= _WORTH_SAYING_S:
                warn(f"The Hub does not answer; trying again for up to {units.seconds(outage_s)}.")
                has_said = True
            time.sleep(next(pauses))
