"""What the probe does without in this process, because torch's private parts are not as it expects."""

from __future__ import annotations

import sys

from dltui.model.errors import one_line
from dltui.probe.safety.faults import is_from_signal_handler

COMPILING = "torch.compile may look into dltui's code"
CONTENTS = "the values in batches are not checked"

_reasons: dict[str, str] = {}


class Unexpected(Exception):
    """A private part of torch is there, but does something else than the probe relies on."""


class needed_for:
    """A block that uses torch's private parts. If it fails, the probe goes on without them, and tells of `loss`."""

    def __init__(self, loss: str) -> None:
        self._loss = loss

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception) or is_from_signal_handler(error):
            return False
        _reasons.setdefault(self._loss, str(error) if kind is Unexpected else one_line(error))
        return True


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Unexpected(otherwise)


def require_fields(value: object, *names: str) -> None:
    missing = [name for name in names if name not in vars(value)]
    require(not missing, f"it has no {', '.join(missing)}")


def why_lost(loss: str) -> str | None:
    if loss not in _reasons:
        return None
    return f"torch {vars(sys.modules['torch']).get('__version__')} is not built as dltui expects ({_reasons[loss]})"


def notices() -> list[str]:
    return [f"Here {loss}: {why_lost(loss)}." for loss in tuple(_reasons)]
