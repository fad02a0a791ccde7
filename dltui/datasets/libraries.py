"""Libraries that only some sources need."""

from __future__ import annotations

import importlib
from typing import Any

from dltui.model.errors import UsageError


def library(name: str, needed_for: str, extra: str | None = None) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        also = ""
        if extra:
            also = f", or install dltui with its '{extra}' extra"
        raise UsageError(f"{needed_for} needs {name}: pip install {name}{also} ({error})") from None
