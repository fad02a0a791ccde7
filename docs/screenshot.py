"""Takes the manual's pictures from real runs. Run it on a quiet machine: python docs/screenshot.py [JOB...]"""

import asyncio
import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS.parent / "tests/helpers"))
from driving import User, live, viewing  # noqa: E402
from running_jobs import enterable_python, started  # noqa: E402
from support import DLTUI, newest_session  # noqa: E402

from dltui.engine.client.connection import Lease, local_address  # noqa: E402
from dltui.engine.client.launch import launch_attached  # noqa: E402
from dltui.engine.system.training_jobs import job_of  # noqa: E402
from dltui.ui.job_chooser import JobChooser  # noqa: E402
from dltui.ui.themes import choose_theme  # noqa: E402


def save(user, name):
    """The picture has no web fonts, which a page that embeds the picture may not load."""
    picture = re.sub(r"@font-face \{.*?\}", "", user.app.export_screenshot(), flags=re.DOTALL)
    picture = picture.replace("Fira Code", "DejaVu Sans Mono, Menlo")
    (DOCS / "pictures" / f"{name}.svg").write_text(picture, encoding="utf-8")


@contextlib.asynccontextmanager
async def attached(pid, size):
    launched = launch_attached(job_of(pid), "stacks")
    try:
        async with viewing(launched.folder, launched.lease, size) as user:
            yield user
    finally:
        launched.lease.close()
        launched.process.wait()


async def show(user, key, name, after_s=1):
    await user.press(key)
    await asyncio.sleep(after_s)
    save(user, name)


async def starved_job():
    with started("env", "-C", DOCS / "example", "python", "train.py") as job:
        await asyncio.sleep(12)
        async with JobChooser(choose_theme("midnight"), ascii_only=False).run_test(size=(80, 10)) as pilot:
            await asyncio.sleep(6)
            await User(pilot).expect("starved")
            save(pilot, "jobs")
        async with attached(job.pid, (80, 24)) as user:
            await show(user, "1", "starved", after_s=20)
            await show(user, "2", "call-tree")
            await user.press("1", "t")
            await user.expect("y ")
            await user.press("y")
            await user.expect("The job now runs")
            await show(user, "1", "tuned", after_s=12)


async def uneven_job():
    with started("env", "-C", DOCS / "example", *DLTUI, "run", "--headless", "--", "python", "shards.py"):
        await asyncio.sleep(15)
        folder = newest_session().folder
        async with viewing(folder, Lease(local_address(folder)), (100, 29)) as user:
            await show(user, "3", "timeline", after_s=8)


async def slowed_job():
    """A recording, as the tests have one with a checkpoint and an incident."""
    async with viewing(DOCS.parent / "tests/data/recordings/slowed", size=(100, 30)) as user:
        await user.expect("incident")
        await show(user, "1", "whole-run")


async def batch():
    os.environ["COLORTERM"] = "truecolor"
    async with live("sample:images") as user:
        await user.press("7")
        await user.expect("of epoch")
        await show(user, "7", "batch", after_s=4)


JOBS = {"starved": starved_job, "uneven": uneven_job, "slowed": slowed_job, "batch": batch}

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ.setdefault("DLTUI_HOME", folder)
    os.environ["PATH"] = f"{Path(enterable_python()).parent}:{os.environ['PATH']}"
    for name in sys.argv[1:] or JOBS:
        asyncio.run(JOBS[name]())
