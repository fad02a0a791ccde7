import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from taking_turns import TakingTurns

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# JAX and TensorFlow would otherwise ask whether they run in a cloud.
os.environ.update(JAX_PLATFORMS="cpu", NO_GCE_CHECK="true")
# Without a configuration, Slurm's commands ask DNS for a cluster. The tests' own cluster gives them its file.
os.environ["SLURM_CONF"] = os.devnull
for name in ("NO_COLOR", "HF_TOKEN", "RANK", "LOCAL_RANK", "WORLD_SIZE", "SLURM_PROCID", "SLURM_JOB_ID"):
    os.environ.pop(name, None)

# The tests start hundreds of interpreters, and each would compile torch anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Idle threads of numpy and torch would spin on the cores that other tests need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        config.pluginmanager.register(TakingTurns(Path(config.option.basetemp).parent))


def pytest_collection_finish(session):
    if warm := sys.modules.get("warm"):
        warm.start_server(session.items)


@pytest.fixture(autouse=True)
def repeated_timeout():
    """A test that has timed out may hang again, as it waits for its processes on the way out."""
    if left_s := signal.getitimer(signal.ITIMER_REAL)[0]:
        signal.setitimer(signal.ITIMER_REAL, left_s, 10)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has its own sessions and working directory."""
    monkeypatch.setenv("DLTUI_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("DLTUI_CACHE", raising=False)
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


_process_starts = []


def _note_process_start(event, arguments):
    """Only Pythons count, as a library may run a tool of the system when it is first imported."""
    if event == "os.fork" or (event == "subprocess.Popen" and arguments[0] == sys.executable):
        _process_starts.append(event)


sys.addaudithook(_note_process_start)


@pytest.fixture(autouse=True)
def quick_tests_start_no_process(request):
    _process_starts.clear()
    yield
    assert request.node.get_closest_marker("slow") or not _process_starts, "this test starts a process: mark it slow"
