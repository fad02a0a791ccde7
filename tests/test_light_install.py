"""The distribution dltui-monitor. The tests of its commands need DLTUI_MONITOR, an environment that has only it."""

import json
import os
import subprocess
import sys
import tarfile
import zipfile
from argparse import Namespace
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support import TESTS, Terminal, newest_session, until, write

from dltui.cli import options
from dltui.model.errors import UsageError
from dltui.report.exports import FORMATS
from dltui.sources.resolving import locate
from dltui.trial import missing_packages
from dltui.trial.dataset_check import check_dataset

try:
    import tomllib
except ImportError:
    import tomli as tomllib

ROOT = TESTS.parent
LARGEST_BYTES = 250e6
TRAIN = """
    import os, time, torch

    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 100_000
        def __getitem__(self, index):
            time.sleep(0.01)
            return torch.zeros(4)

    for batch in torch.utils.data.DataLoader(Rows(), 4, num_workers=1):
        open("has-begun", "w").close()
        if os.path.exists("stop"):
            break
"""


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def test_it_lacks_only_what_profiling_needs():
    full = set(project(ROOT)["dependencies"])
    light = set(project(ROOT / "monitor")["dependencies"])
    assert light <= full
    assert {Requirement(line).name for line in full - light} <= set(missing_packages.PROFILING_PACKAGES.values())
    assert set(missing_packages.PROFILING_PACKAGES.values()) <= {Requirement(line).name for line in full}


@pytest.mark.parametrize("field", ["requires-python", "scripts", "entry-points"])
def test_both_distributions_declare_the_same(field):
    assert project(ROOT / "monitor")[field] == project(ROOT)[field]


def build(folder, target, out):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", target, "-d", out], cwd=folder, check=True)
    return next(out.iterdir())


def package_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {each.filename: each.CRC for each in archive.infolist() if ".dist-info/" not in each.filename}


@pytest.mark.slow
def test_its_wheel_holds_the_same_files_also_by_way_of_a_source_archive(tmp_path):
    full = package_in(build(ROOT, "wheel", tmp_path / "full"))
    assert package_in(build(ROOT / "monitor", "wheel", tmp_path / "light")) == full
    with tarfile.open(build(ROOT / "monitor", "sdist", tmp_path / "archive")) as archive:
        archive.extractall("unpacked", filter="data")
    assert package_in(build(next(Path("unpacked").iterdir()), "wheel", tmp_path / "again")) == full


def test_the_demo_has_images_wherever_they_can_be_loaded(monkeypatch):
    assert options.demo_source(Namespace(python=None, set=[])) == "sample:images"
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert options.demo_source(Namespace(python=None, set=[])) == options.DEMO_WITHOUT_TORCH
    assert options.demo_source(Namespace(python="env/bin/python", set=[])) == "sample:images"


def test_pip_is_named_only_for_a_known_package():
    assert missing_packages.advice("this source", "PIL").endswith("-m pip install pillow")
    assert "pip install" not in missing_packages.advice("this source", "cv2")


@pytest.mark.slow
def test_a_borrowed_python_checks_a_dataset_as_this_one_does():
    def problems(location, python):
        return json.loads(json.dumps(check_dataset(location, python, print, print)))

    dataset = str(TESTS / "data/v30_small")
    assert problems(dataset, sys.executable) == problems(dataset, None)
    with pytest.raises(UsageError, match="is not a LeRobot dataset"):
        problems(locate("sample:images"), sys.executable)
    with pytest.raises(UsageError, match="ended with status 1"):
        problems(dataset, "false")


@pytest.mark.slow
def test_what_runs_in_a_borrowed_environment_imports_none_of_the_monitors_libraries():
    code = """
        import sys
        sys.modules.update(dict.fromkeys(["msgspec", "platformdirs", "psutil", "rich", "textual"]))
        import dltui.trial.command, dltui.trial.fork_server
        from dltui.trial.dataset_check import check_dataset
        check_dataset(sys.argv[1], None, print, print)
    """
    subprocess.run([sys.executable, write("borrowed.py", code), locate("sample:robot")], check=True)


@pytest.fixture
def installed():
    if "DLTUI_MONITOR" not in os.environ:
        pytest.skip("DLTUI_MONITOR names no environment")
    return Path(os.environ["DLTUI_MONITOR"])


@pytest.fixture
def dltui(installed):
    def run(*arguments, status=0):
        done = subprocess.run([installed / "bin/dltui", *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done

    return run


@pytest.mark.slow
def test_its_size(installed):
    used = subprocess.check_output(["du", "-s", "--block-size=1", installed], text=True)
    assert int(used.split()[0]) <= LARGEST_BYTES


@pytest.mark.slow
def test_the_demo_needs_no_torch(installed):
    with Terminal([installed / "bin/dltui", "demo"]) as terminal:
        terminal.expect(options.DEMO_WITHOUT_TORCH, "samples/s", "checksum")
        terminal.press("q")
        assert terminal.finish() == 0


@pytest.mark.slow
def test_a_job_is_listed_and_attached_to(dltui):
    with subprocess.Popen([sys.executable, write("train.py", TRAIN)]) as job:
        try:
            until(Path("has-begun").exists)
            assert str(job.pid) in dltui("ps", "--json", "-").stdout
            watched = dltui("attach", job.pid, "--headless", "--seconds", 3, "--json", "-")
            assert json.loads(watched.stdout)["trials"]
        finally:
            Path("stop").touch()


@pytest.mark.slow
def test_a_job_is_run_changed_replayed_and_exported(installed, dltui):
    command = ["run", "--headless", "--allow-changes", "--", sys.executable, write("train.py", TRAIN)]
    with subprocess.Popen([installed / "bin/dltui", *command]) as run:
        try:
            until(Path("has-begun").exists)
            until(lambda: newest_session().entries())
            dltui("set", "workers=2")
        finally:
            Path("stop").touch()
    assert run.returncode == 0
    for form in FORMATS.keys() - {"lerobot"}:
        dltui("export", "--format", form, "--out", form)
    with Terminal([installed / "bin/dltui", "open"]) as terminal:
        terminal.expect("train.py")
        terminal.press("q")
        assert terminal.finish() == 0


@pytest.mark.slow
def test_profiling_borrows_an_environment(dltui):
    dltui("bench", "sample:robot", "--calls", 2, "--set", "workers=0", "--python", sys.executable)
    dltui("export", "--format", "lerobot", "--out", "lerobot")
    assert "No problem" in dltui("check", "sample:robot", "--python", sys.executable).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "package"),
    [("bench sample:videos", "torch"), ("bench own.py:loader", "torch"), ("check sample:robot", "pyarrow")],
)
def test_profiling_says_what_to_install(dltui, words, package):
    write("own.py", "import torch")
    (line,) = dltui(*words.split(), status=2).stderr.splitlines()
    assert "--python" in line and package in line.partition("pip install")[2]


@pytest.mark.slow
def test_profiling_from_python_borrows_too(installed):
    code = "import dltui, sys; print(dltui.profile('sample:arrays', calls=2, workers=0, python=sys.argv[1])['status'])"
    assert subprocess.check_output([installed / "bin/python", "-c", code, sys.executable], text=True) == "done\n"
