"""Real containers, made by bubblewrap."""

import shutil
import subprocess
import sys

import pytest

from dltui.model.resources import PACKAGE

_OF_THE_SYSTEM = ("/usr", "/etc", "/bin", "/lib", "/lib64")


def contained(*options):
    """The words before a command that gets a root, pids, /tmp and /dev/shm of its own. It can run this Python."""
    if not shutil.which("bwrap"):
        pytest.skip("bwrap is not installed")
    words = ["bwrap", "--unshare-pid", "--unshare-net", "--die-with-parent"]
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    libraries = [each for each in sys.path if each.endswith("-packages")]
    for folder in (*_OF_THE_SYSTEM, sys.base_prefix, sys.prefix, str(PACKAGE), *libraries):
        words += ["--ro-bind-try", folder, folder]
    if subprocess.run([*words, "true"], capture_output=True).returncode:
        pytest.skip("needs namespaces")
    return [*words, *map(str, options)]
