"""Where the package and its bundled folders are."""

from __future__ import annotations

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent


def bundled(folder: str) -> Path:
    """`themes` or `samples`: inside the package in a wheel, beside it in a checkout."""
    packaged = PACKAGE / "bundled" / folder
    return packaged if packaged.is_dir() else PACKAGE.parent / folder
