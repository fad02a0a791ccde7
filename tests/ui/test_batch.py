"""The Batch tab: drawing made-up previews, and the whole way from a job to the screen."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from driving import asynchronous, live, replaying, viewing
from jobs import finishing, in_background
from support import PATIENCE_S, TESTS, cli, newest_session, until, write

from dltui.engine.client.connection import Lease, local_address
from dltui.engine.previews import hide_secrets
from dltui.model.secrets import Redactor
from dltui.probe.preview.fields import fields_in
from dltui.probe.preview.vocabularies import TokenizerFinder
from dltui.ui.batch.feed import why_no_batch
from dltui.ui.batch.ink import ASCII_SHADES, BLOCK_SHADES, Ink
from dltui.ui.batch.rows import picture_lines, text_lines
from dltui.ui.snapshot import Snapshot

RECORDING = TESTS / "data/recordings/tuned"
WISH = {"field": None, "first_row": 0, "pixels": 32}


def fields_of(batch, samples, wish=WISH):
    return fields_in(batch, samples, wish, TokenizerFinder(list))[0]


def text_of(lines):
    return ["".join(span.text for span in line).rstrip() for line in lines]


def test_a_picture_shows_in_every_kind_of_terminal():
    image = np.zeros((1, 8, 8, 3), np.float32)
    image[0, :3, :, 0], image[0, 6:, :2] = 1, np.nan
    [field] = fields_of(image, 1)

    def drawn(ink):
        return picture_lines(field, field["rows"], 40, 5, ink)[1:]

    assert drawn(Ink(None, True))[1][0] == ("▀" * 8, "#ff0000 on #000000", "")
    assert drawn(Ink(BLOCK_SHADES, True))[0][0] == ("█" * 8, "#ff5555", "")
    assert text_of(drawn(Ink(ASCII_SHADES, False))) == ["@" * 8, "=" * 8, "", "!!"]


def test_masked_and_padded_parts_need_no_colour_and_text_stays_text():
    runs = [("masked", "[b]ask\x1b[2J", 3), ("plain", " answer\n\u202e", 2), ("padding", "", 4)]
    row = {
        "index": 0,
        "runs": [{"kind": kind, "text": text, "count": count} for kind, text, count in runs],
        "tokens": {"total": 9, "masked": 3, "padding": 4},
    }
    assert text_of(text_lines([row], 70, as_numbers=False)) == [
        "[0] 9 tokens · 3 masked (label -100) · 4 padding",
        "«masked:[b]ask\\x1b[2J» answer\\n?«4 padding»",
    ]


def test_a_secret_is_hidden_across_runs_and_samples_teach_the_log_nothing():
    redact = Redactor(environment={"HF_TOKEN": "s3cr3t-value-42"})
    runs = [{"text": "use s3cr3t-"}, {"text": "value-42 or password=Hunter2-xyz9"}]
    hide_secrets(runs, redact)
    assert [run["text"] for run in runs] == ["use ***", "*** or password=***"]
    assert redact("Hunter2-xyz9") == "Hunter2-xyz9"


def test_a_session_without_batches_says_what_to_do():
    def watching(is_probed=True, status="measuring", **more):
        focus = SimpleNamespace(row=SimpleNamespace(is_probed=is_probed, status=status))
        return why_no_batch(Snapshot(mode="run", focus=focus, **more))

    assert watching() is None and watching(attached=1, level="inside") is None
    assert "Press i" in watching(is_probed=False, attached=1, level="stacks")
    assert "Press esc" in watching(replay_end=5)
    assert "has ended" in watching(status="done")
    assert "while a job or a profile runs" in watching(running=False)


@asynchronous
async def test_keys_move_through_the_batch_and_it_is_asked_for_only_while_it_shows():
    looks = []

    def look(command):
        looks.append(command)
        batch = {"image": np.full((12, 3, 8, 8), np.nan), "caption": [f"cat {at} of {len(looks)}" for at in range(12)]}
        where = {
            "taken": time.perf_counter_ns() - 70 * 10**9,
            "next_at": 0,
            "epoch": 1,
            "call": len(looks),
            "samples": 12,
        }
        return {
            **where,
            "wish": command["wish"],
            "fields": fields_of(batch, 12, command["wish"]),
            "has_more_fields": False,
        }

    async with replaying(RECORDING) as user:
        await user.look_at(1)
        user.app.reader.look = look
        user.app.snapshot = replace(user.app.snapshot, running=True, replay_end=None)
        await user.pilot.pause(0.4)
        assert not looks

        await user.press("7")
        await user.expect("12×3×8×8", "▲ 2,304 NaN, first in [0]", "1:1", " ago")
        await user.press("down", *["right"] * 9)
        await user.expect("caption · [9] of 12", "[9] cat 9", "[11] cat 11")

        await user.press("h")
        await user.until(lambda: not user.app.current_tab._feed._is_asking)
        asked = len(looks)
        await user.press("left", "left")
        await user.expect("held", "Only a part of the held batch was copied")
        await user.press("1")
        user.app.tabs[6].action_hold()
        await user.pilot.pause(0.6)
        assert len(looks) == asked


JOB = """
    import hashlib, itertools, os, random, time
    import torch
    from torch.utils.data import DataLoader

    class Notes:
        def __len__(self):
            return 10**6
        def __getitem__(self, index):
            note = "priv" + "ate words " + os.environ["MY_TOKEN"]
            return {"note": note, "image": torch.rand(3, 8, 8) + random.random()}

    def digest(is_over):
        random.seed(0), torch.manual_seed(0)
        seen = hashlib.sha256()
        for step, batch in enumerate(DataLoader(Notes(), 2)):
            seen.update(repr((batch["note"], batch["image"].tolist(), torch.rand(1).item())).encode())
            batch["image"].resize_(1000)
            if is_over(step):
                return step, seen.hexdigest()

    steps, watched = digest(lambda _: time.sleep(0.02) or os.path.exists("finish"))
    print(digest(lambda step: step == steps)[1] == watched)
"""


@pytest.mark.slow
@asynchronous
async def test_a_jobs_batch_reaches_the_screen_and_no_file_and_the_job_goes_as_it_would(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "s3cr3t-value-42")
    job = in_background("--", sys.executable, write("job.py", JOB), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    with finishing():
        folder = until(lambda: next(Path(os.environ["DLTUI_HOME"]).rglob("events*.log"), None)).parent
        async with viewing(folder, Lease(until(lambda: local_address(folder)))) as user:
            await user.press("7")
            await user.expect("2×3×8×8", "float32", "private words ***")
    printed, said = job.communicate(timeout=PATIENCE_S)
    assert printed == "True\n" and "probe met" not in said
    for form in ("html", "json", "csv", "brief"):
        cli("export", newest_session().folder, "--format", form, "--out", f"exported-{form}")
    files = [each for root in (".", os.environ["DLTUI_HOME"]) for each in Path(root).rglob("*") if each.is_file()]
    assert not [each for each in files if b"private words" in each.read_bytes()]
    assert not any("private words" in line.text for line in newest_session().nodes[0].log)


@pytest.mark.slow
@asynchronous
async def test_a_profile_shows_its_batch():
    async with live("sample:images", workers=[0], batch_size=[2]) as user:
        await user.press("7")
        await user.expect("2×3×224×224", "[0] of 2")
