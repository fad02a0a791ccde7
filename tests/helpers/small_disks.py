"""Disks that are soon full."""

import shutil
import subprocess

import pytest
from support import DLTUI


def with_small(folder, size, *arguments):
    """The command in a mount namespace of its own, where `folder` is that small."""
    wrapper = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size={size} none "$0" && exec "$@"', str(folder)]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    return [*wrapper, *DLTUI, *map(str, arguments)]
