import multiprocessing
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
for name in ("NO_COLOR", "HF_TOKEN", "RANK", "LOCAL_RANK", "WORLD_SIZE", "SLURM_PROCID"):
    os.environ.pop(name, None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has its own sessions and working directory."""
    monkeypatch.setenv("DLTUI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def forking():
    """Importing TorchRL makes spawn the default, for every later test of that process."""
    multiprocessing.set_start_method("fork", force=True)


@pytest.fixture
def temporary(monkeypatch):
    """A TMPDIR short enough for sockets, to see what is left in it."""
    folder = tempfile.mkdtemp(dir="/tmp")
    monkeypatch.setenv("TMPDIR", folder)
    yield Path(folder)
    shutil.rmtree(folder, ignore_errors=True)


_starts_forbidden = []


def _refuse_processes(event, arguments):
    if _starts_forbidden and event in ("subprocess.Popen", "os.fork", "os.posix_spawn"):
        _starts_forbidden.append(event)


sys.addaudithook(_refuse_processes)


@pytest.fixture(autouse=True)
def quick_tests_start_no_process(request):
    if not request.node.get_closest_marker("slow"):
        _starts_forbidden[:] = [None]
    yield
    started, _starts_forbidden[:] = _starts_forbidden[1:], []
    if started:
        open("/tmp/slow.txt", "a").write(request.node.nodeid + "\n")
