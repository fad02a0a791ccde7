"""A job's secrets reach no file of a session and no export, however dltui came to watch it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli, newest_session, until, write
from warm import cold, warm_processes  # noqa: F401

from dltui.report.exports import export

pytestmark = pytest.mark.slow
FORMS = ("csv", "json", "markdown", "html", "brief")


def all_that_was_written():
    session = newest_session()
    exported = [file for form in FORMS for file in export(session, Path("exports", form), form)]
    recorded = [file for file in session.folder.rglob("*") if file.is_file()]
    return b"".join(file.read_bytes() for file in (*recorded, *exported))


@pytest.mark.parametrize(
    "command", [("run", "--headless", "--", sys.executable, "job.py"), ("bench", "job.py:loader", "--seconds", 5)]
)
def test_a_secret_that_the_job_sets_itself_is_hidden_in_its_errors(command):
    code = """
        import os, torch
        os.environ["STORE_KEY"] = "opensesame".upper()
        class Remote:
            def __len__(self): return 9
            def __getitem__(self, index):
                raise OSError(f"no answer from https://data.invalid/{os.environ['STORE_KEY']}/a.tar")
        loader = torch.utils.data.DataLoader(Remote())
        if __name__ == "__main__":
            list(loader)
    """
    write("job.py", code)
    cli(*command, status=1)
    written = all_that_was_written()
    assert b"data.invalid/***/a.tar" in written and b"OPENSESAME" not in written


@cold
def test_the_variables_of_an_attached_job_are_hidden_in_its_command():
    code = """
        import time, torch
        for batch in torch.utils.data.DataLoader(range(10**6), num_workers=1):
            open("ready", "w").close()
            time.sleep(0.02)
    """
    command = [sys.executable, write("job.py", code), "https://data.invalid/opensesame/a.tar"]
    with subprocess.Popen(command, env=os.environ | {"DATA_TOKEN": "opensesame"}) as job:
        try:
            until(Path("ready").exists)
            cli("attach", job.pid, "--headless", "--level", "outside", "--seconds", 1)
        finally:
            job.terminate()
    written = all_that_was_written()
    assert b"data.invalid/***/a.tar" in written and b"opensesame" not in written
