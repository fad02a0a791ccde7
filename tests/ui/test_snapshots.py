"""Each tab's text, for recordings of real runs. DLTUI_UPDATE_SNAPSHOTS=1 writes them anew: then read the diff."""

import os
from pathlib import Path

import pytest
from driving import asynchronous, replaying
from support import TESTS

from dltui.ui import session_reader

pytestmark = pytest.mark.usefixtures("in_utc")
SNAPSHOTS = Path(__file__).with_name("snapshots")
RECORDINGS = {name: TESTS / "data/recordings" / name for name in ("tuned", "stream", "ranks", "images", "slowed")}
RECORDINGS["pipeline"] = TESTS / "data/format-1-pipeline"


@pytest.mark.parametrize("size", [(80, 24), (140, 40)], ids=lambda size: f"{size[0]}x{size[1]}")
@pytest.mark.parametrize("name", RECORDINGS)
@asynchronous
async def test_each_tab_looks_as_it_did(name, size):
    screens = []
    before_end_s = 0 if name == "slowed" else 2.5  # Its end has the verdict on the whole run.
    async with replaying(RECORDINGS[name], size, before_end_s) as user:
        for number in range(1, len(user.app.tabs) + 1):
            await user.look_at(number)
            screens.append("".join(f"{line.rstrip()}\n" for line in user.sees().splitlines()))
    file, seen = SNAPSHOTS / f"{name}-{size[0]}x{size[1]}.txt", "\n".join(screens)
    if os.environ.get("DLTUI_UPDATE_SNAPSHOTS"):
        file.write_text(seen, encoding="utf-8")
    assert seen == file.read_text(encoding="utf-8")


@asynchronous
async def test_a_moment_that_is_read_bit_by_bit_looks_the_same(monkeypatch):
    async def seen():
        async with replaying(RECORDINGS["ranks"]) as user:
            await user.look_at(1)
            return user.sees()

    at_once, read = await seen(), session_reader.Session.read

    def in_two_goes(session, until=float("inf"), patience_s=None):
        is_first = until < float("inf") and not session.readers
        return read(session, until - 2 * is_first) and not is_first

    monkeypatch.setattr(session_reader.Session, "read", in_two_goes)
    assert await seen() == at_once
