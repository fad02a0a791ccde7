"""The secrets that a job puts into its own environment, as `load_dotenv` does. /proc does not show those."""

from __future__ import annotations

import os

from dltui.model.secret_words import is_random_key, is_secret_name
from dltui.probe.safety.faults import ignoring
from dltui.probe.transport.reporter import Reporter


def tell_of_secrets(reporter: Reporter) -> None:
    """The engine can then hide them in errors and paths, where they stand without a name."""
    with ignoring(Exception):  # another thread may be changing the environment
        variables = {
            name: value
            for name, value in os.environ.items()
            if is_secret_name(name) or is_random_key(name, value) or "://" in value
        }
        if variables:
            reporter.emit({"type": "secrets", "variables": variables})
