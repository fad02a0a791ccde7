"""Under `sudo -E`, root leaves nothing in a user's folders that is not theirs."""

import os
import shutil
import subprocess
import sys
import venv

import pytest
from support import cli, write

from dltui.model.resources import PACKAGE

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")]
USER, ANOTHER = 65534, 65533


def give(folder, uid):
    folder.mkdir(exist_ok=True)
    for each in (folder, *folder.rglob("*")):
        os.lchown(each, uid, uid)


def not_the_users(folder):
    return [str(each.relative_to(folder)) for each in folder.rglob("*") if each.lstat().st_uid != USER]


@pytest.fixture
def users_home(tmp_path, monkeypatch):
    give(home := tmp_path / "user", USER)
    for name in ("DLTUI_HOME", "XDG_STATE_HOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SUDO_UID", str(USER))
    monkeypatch.chdir(home)
    return home


def test_every_command_leaves_its_files_to_the_user(users_home):
    code = """
        import os
        def loader():
            os.makedirs(os.path.expanduser("~/.cache/rows"))
            open(os.path.expanduser("~/.cache/rows/all"), "w").close()
            os.system("mkdir -p ~/.nv/compute ~/.cache/old/deep/new && touch ~/.nv/compute/a ~/.cache/old/deep/new/a")
            return range(99)
    """
    write("mine.py", code)
    os.makedirs(".cache/old/deep")
    os.utime(".cache/old", (0, 0))
    venv.create("env", symlinks=True)
    # `python -m dltui` runs this copy, as it would one that the user had installed.
    shutil.copytree(PACKAGE, "dltui", ignore=shutil.ignore_patterns("__pycache__"))
    give(users_home, USER)
    cli("bench", "mine:loader", "--calls", 3, "--json", "result.json")
    cli("export", "--out", "results/first", "--format", "json")
    cli("run", "--headless", "--session", "runs/one", "--", sys.executable, "-c", "pass")
    cli("hook", "install", "--python", "env/bin/python")
    assert (users_home / "dltui/__pycache__").is_dir() and (users_home / ".local/state/dltui/sessions").is_dir()
    assert not_the_users(users_home) == []


def test_nothing_else_is_given_away(users_home, tmp_path):
    give(tmp_path / "another", ANOTHER)
    os.mkdir(".cache"), give(users_home, USER), write(".cache/roots.txt", ""), os.utime(".cache/roots.txt", (0, 0))
    write("there_before.txt", ""), os.symlink(tmp_path / "new.txt", "link.txt")
    code = """
        import os
        from dltui.model.ownership import handing_over
        with handing_over():
            for name in ("there_before.txt", "link.txt", "../another/new.txt", "last.txt"):
                open(name, "w").close()
        open("afterwards.txt", "w").close()
    """
    subprocess.run([sys.executable, write(tmp_path / "making.py", code)], check=True)
    kept = ("there_before.txt", "afterwards.txt", ".cache/roots.txt", "../new.txt", "../another/new.txt")
    assert [os.stat(each).st_uid for each in kept] == [0] * 5 and os.stat("last.txt").st_uid == USER
