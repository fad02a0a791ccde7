"""Importing SPDL on every Python that dltui supports."""

from __future__ import annotations

import importlib
import sys
import typing
from typing import Any


def import_spdl_pipeline() -> Any:
    """SPDL 0.8 supports Python 3.10, but one of its modules imports `typing.Self`, which came with 3.11."""
    if sys.version_info >= (3, 11):
        return importlib.import_module("spdl.pipeline")
    vars(typing)["Self"] = Any
    try:
        return importlib.import_module("spdl.pipeline")
    finally:
        del vars(typing)["Self"]
