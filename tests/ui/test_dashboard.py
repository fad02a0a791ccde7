import asyncio
from pathlib import Path

import pandas as pd
import pytest
from driving import asynchronous, live
from PIL import Image
from support import TESTS, cli, refusal, ticker, write
from textual.command import CommandList
from warm import set_in_forks, warm_processes  # noqa: F401

from dltui.session import preferences
from dltui.ui import changes
from dltui.ui.drawing import charts
from dltui.ui.drawing.lines import width_of
from dltui.ui.themes import theme_files


def position_of(user, name):
    return [knob.name for knob in user.app.tabs[0].knobs].index(name)


def first_offer(user):
    """What Enter would run in the command palette, whose list follows the typing a moment later."""
    chosen = user.app.screen.query_one(CommandList).highlighted_option
    return chosen and getattr(chosen, "hit", None) and chosen.hit.text


async def choose(user, name):
    await user.press("home", *["down"] * position_of(user, name))


@asynchronous
@pytest.mark.slow
async def test_quick_presses_make_one_trial_that_can_be_undone(monkeypatch):
    monkeypatch.setattr(changes, "_QUIET_S", 3)  # the pilot's presses are slow on a busy machine
    async with live(ticker()) as user:
        await user.measured(1)
        await choose(user, "size")
        await user.press("right", "right", "right")
        second = await user.measured(2)
        assert (second.knobs["size"], second.baseline) == (16, 1)
        await user.press("4", "up", "enter")
        assert (await user.measured(3)).knobs["size"] == 4
        assert [row.status for row in user.app.snapshot.trials] == ["stopped", "stopped", "measuring"]


@asynchronous
@pytest.mark.slow
@pytest.mark.alone
async def test_one_key_applies_the_advice():
    """The sample is slowed threefold, since on a busy machine receiving a batch would be a large part of its wait."""
    sample = (TESTS.parent / "samples/causes/short_prefetch.py").read_text()
    slower = write("slower.py", sample.replace("sleep(0.15)", "sleep(0.45)").replace("step_ms=20.0", "step_ms=60.0"))
    async with live(f"{slower}:loader") as user:
        await user.expect("a apply prefetch=8")
        await user.press("a")
        assert (await user.measured(2)).knobs["prefetch"] == 8


@asynchronous
@pytest.mark.slow
async def test_a_slow_start_says_what_it_is_doing():
    slow = write("slow.py", "import time\ndef build():\n    time.sleep(999)")
    async with live(f"{slow}:build") as user:
        await user.expect("Building the source")


@asynchronous
@pytest.mark.slow
async def test_a_stalled_loader_does_not_show_its_old_rate_as_current():
    code = """
        import time
        def batches():
            yield from range(50)
            time.sleep(999)
    """
    async with live(f"{write('hangs.py', code)}:batches") as user:
        await user.expect("No batch has come", "trial 1 · stalled", "stalled  was", "Wait 100%")


@asynchronous
@pytest.mark.slow
async def test_the_mouse_changes_a_setting_and_a_tab():
    async with live(ticker()) as user:
        await user.measured(1)
        await user.click("size")
        await user.click("▸")
        assert (await user.measured(2)).knobs["size"] == 6
        await user.click("Workers")
        await user.expect("consumer")


@asynchronous
@pytest.mark.slow
async def test_typed_values_are_checked_and_lists_sweep(monkeypatch):
    set_in_forks(monkeypatch, "dltui.engine.profile.live._SWEEP_SECONDS", 1.0)
    async with live(ticker()) as user:
        await user.measured(1)
        await choose(user, "size")
        await user.press("enter", "x", "enter")
        await user.expect("must be a whole number")
        await user.press("backspace", *"1,99", "enter")
        assert (await user.measured(4)).knobs["size"] == 99
        assert [row.status for row in user.app.snapshot.trials[1:3]] == ["done", "done"]


@asynchronous
@pytest.mark.slow
async def test_another_shell_changes_it():
    async with live(ticker()) as user:
        await user.measured(1)
        await asyncio.to_thread(cli, "set", "size=9")
        assert (await user.measured(2)).knobs["size"] == 9
        assert "did you mean 'size'" in await asyncio.to_thread(refusal, "set", "sise=1")
    assert "no session is running" in refusal("set", "size=1")


@asynchronous
@pytest.mark.slow
async def test_a_crash_fails_the_trial_and_the_dashboard_lives_on():
    code = "def loader(broken=True):\n    print('[red]markup[/] \\x1b[2J')\n    return range(1 // (not broken) * 9)"
    async with live(f"{write('crashing.py', code)}:loader") as user:
        await user.expect("Trial 1 failed: ZeroDivisionError")
        await user.press("6")
        await user.expect("[red]markup[/]", "Traceback")
        await user.press("1")
        await choose(user, "broken")
        await user.press("right")
        assert (await user.measured(2)).knobs["broken"] is False


@asynchronous
@pytest.mark.slow
async def test_the_picker_finds_completes_and_remembers():
    Path("data/pets").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save("data/pets/a.png")
    other = write("other.py", "def numbers():\n    return range(99)")
    async with live(ticker()) as user:
        await user.measured(1)
        await user.press("d")
        await user.expect("sample:images", "data/pets")
        await user.press(*"oth")
        await user.expect("other.py:")
        await user.press("tab", "enter")
        await user.expect("other.py:numbers", "not a Python name")
        await user.press("tab", "enter")
        assert (await user.measured(2)).portable == f"{other}:numbers"
    assert preferences.recent_sources() == [f"{other}:numbers"]


@asynchronous
@pytest.mark.slow
async def test_export_pause_help_palette_and_themes():
    async with live(ticker()) as user:
        await user.measured(1)
        await user.press("e")
        await user.expect("Exported CSV files to ./dltui-")
        assert len(pd.read_csv(next(Path().glob("dltui-*/calls.csv"))))
        await user.press("space")
        frozen = user.app.snapshot
        await user.until(lambda: user.app._latest.t > frozen.t + 1)
        assert user.app.snapshot is frozen and "paused" in user.sees()
        await user.press("space", "question_mark")
        await user.expect("Export CSV")
        await user.press("escape", "colon", *"ember")
        await user.until(lambda: first_offer(user) == "Theme: ember")
        await user.press("enter")
        await user.until(lambda: user.app.palette.theme.name == "ember")
        assert preferences.theme() == "ember"
        for _ in theme_files():
            before = user.app.palette
            await user.press("T")
            await user.until(lambda before=before: user.app.palette is not before)
        assert user.app.palette.theme.name == "ember"


@asynchronous
@pytest.mark.slow
async def test_every_tab_fits_every_size():
    async with live("sample:images", image_size=[32]) as user:
        await user.until(lambda: user.app.snapshot.focus and len(user.app.snapshot.focus.summary["stages"]) > 6)
        for size in [(80, 24), (200, 60), (60, 20), (120, 36), (41, 15), (20, 6)]:
            await user.pilot.resize_terminal(*size)
            for number, tab in enumerate(user.app.tabs, 1):
                await user.press(str(number))
                if size[0] >= 60:
                    lines = tab.draw(user.app.snapshot, *tab.size)
                    assert len(lines) == tab.size.height and set(map(width_of, lines)) == {size[0]}
            await user.press("1")
            if size[0] >= 60:
                await user.expect("samples/s", "p50", "p99", "max", "CPU", "Mem", "ready", "workers", "q quit")


@pytest.mark.parametrize("width", [10, 30])
def test_charts_keep_spikes_and_dips_when_they_downsample(width):
    points = [
        (t / 2, t / 2 + 0.5, value, value) for t, value in enumerate([5] * 301 + [99] + [5] * 100 + [1] + [5] * 197)
    ]
    columns = [each for each in charts.Timeline(300, 300).columns(points, width + 1) if each]
    assert max(each[1] for each in columns) == 99 and min(each[0] for each in columns) == 1


def test_charts_start_at_zero_and_show_their_scale_and_marks():
    points = [(t, t + 1, 75, 75) for t in range(20) if t != 10]
    lines = charts.time_chart(points, charts.Timeline(20, 20, [(10.2, 2)]), (27, 4), ["cpu", "cpu soft"])
    rows = ["".join(span.text for span in line) for line in lines]
    assert (rows[0].split()[0], rows[-1].split()[0]) == ("80", "0")
    assert rows[-1][7:] == "█" * 10 + "┊" + "█" * 9


@asynchronous
@pytest.mark.slow
async def test_the_first_line_is_whole_at_80_columns():
    for split, count in (("train", 4), ("validation", 2), ("test_寫真寫真寫真寫真寫真寫真寫真寫真寫真寫真", 3)):
        Path(f"photos/{split}").mkdir(parents=True)
        for number in range(count):
            Image.new("RGB", (8, 8)).save(f"photos/{split}/{number}.jpg")
    async with live("photos", workers=[0]) as user:
        await user.expect("training split", "validation/")
        assert str(user.app.snapshot.focus.reading) in " ".join(user.sees().split())
