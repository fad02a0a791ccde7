"""What happens to the installed dltui does not reach a job that runs."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from running_jobs import bare_python, enterable_python, started
from support import newest_session, until, write

from dltui.model import kept_copy
from dltui.model.resources import PACKAGE

JOB = """
    import os, subprocess, sys, time
    from torch.utils.data import DataLoader

    if __name__ == "__main__":
        while not os.path.exists("go"):
            for _ in DataLoader(range(8), 2):
                open("ready", "w").write(str(os.getpid())), time.sleep(0.02)
        for method in sys.argv[2:]:
            print(sum(DataLoader(range(8), 2, num_workers=1, multiprocessing_context=method)).tolist())
        exec(sys.argv[1])
"""
IMPORTS_LATE = """
import dltui
with dltui.span("late"):
    subprocess.run([sys.executable, "-c", "import dltui; print(sum(dltui.watch([1, 2])))"], check=True)
"""


@pytest.fixture
def roots(monkeypatch):
    folders = [Path("first").absolute(), Path("second").absolute()]
    monkeypatch.setattr(kept_copy, "_ROOTS", [str(folder.mkdir() or folder) for folder in folders])
    return folders


def copy_of(package):
    return kept_copy.kept_copy.__wrapped__(package)


def test_each_release_has_one_copy_which_is_made_whole_again(roots):
    package = write("site/dltui/probe/a.py", "old").parents[1]
    old = copy_of(package)
    (old / "probe/a.py").unlink()
    assert copy_of(package) == old and old.is_relative_to(roots[0])
    write("site/dltui/probe/a.py", "newer")
    assert [(each / "probe/a.py").read_text() for each in (old, copy_of(package))] == ["old", "newer"]


def test_no_copy_is_kept_where_others_may_write(roots):
    package = write("site/dltui/a.py", "").parent
    first, second = (root / f"dltui-code-{os.geteuid()}" for root in roots)
    first.mkdir(), first.chmod(0o777)
    assert copy_of(package).is_relative_to(second)
    shutil.rmtree(second), second.symlink_to(package.parent)
    assert copy_of(package) == package


@pytest.fixture
def installed():
    """The command of a dltui that this test may spoil. Its copy is removed afterwards."""
    shutil.copytree(PACKAGE, "site/dltui", ignore=shutil.ignore_patterns("bundled"))
    Path("site/dltui/this_tests_own").touch()
    site = Path("site").absolute()
    copy = kept_copy.kept_copy(site / "dltui")
    code = f"import sys; sys.path.insert(0, {str(site)!r}); from dltui.cli.main import main; sys.exit(main())"
    yield [sys.executable, "-c", code], copy
    shutil.rmtree(copy.parents[1], ignore_errors=True)


def spoil_the_installed_release():
    for file in Path("site/dltui").rglob("*.py"):
        file.write_text("raise SystemExit('a part of the next release has run')")
    shutil.rmtree("site/dltui/frameworks/torch")


def is_measured():
    return any(each.trial.is_probed and each.trial.rate for each in newest_session().entries())


def workers_that_reported():
    trials = [each.trial for each in newest_session().entries()]
    return sum(trial.knobs.get("workers") == 1 and "stage_order" in trial.traits for trial in trials)


@pytest.mark.slow
def test_a_job_under_run_goes_on_with_the_release_that_it_began_with(installed):
    command = [bare_python(), write("job.py", JOB), IMPORTS_LATE, "spawn", "forkserver"]
    with started(*installed[0], "run", "--headless", "--", *command) as job:
        until(is_measured)
        spoil_the_installed_release()
        Path("go").touch()
        output, errors = job.communicate()
    assert (job.returncode, output) == (0, "[12, 16]\n[12, 16]\n3\n"), errors
    assert "not watched" not in errors and "no summary" not in errors
    assert workers_that_reported()


@pytest.mark.slow
def test_an_attached_jobs_workers_start_even_if_the_copy_is_damaged_too(installed):
    dltui, copy = installed
    with started(enterable_python(), write("job.py", JOB), "pass", "spawn") as job:
        until(Path("ready").exists)
        with started(*dltui, "attach", job.pid, "--headless", "--level", "inside"):
            until(is_measured)
            spoil_the_installed_release()
            shutil.rmtree(copy / "probe/measure")
            Path("go").touch()
            assert (*job.communicate(), job.returncode) == ("[12, 16]\n", "", 0)
