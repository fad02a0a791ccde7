"""What goes wrong with a dataset. Each message names the file or the cause."""

from __future__ import annotations

from dltui.model.errors import UsageError


class DatasetError(UsageError):
    pass


class MissingFile(DatasetError, FileNotFoundError):
    pass


class LfsPointer(DatasetError):
    """A file is only a Git LFS pointer to its content."""


class DatasetWarning(UserWarning):
    """Something was wrong with a dataset, and was worked round."""
