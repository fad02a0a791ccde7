"""A tab is one file in dltui/ui/tabs. These tests give that package a second folder."""

import sys
import threading

import pytest
from driving import asynchronous, replaying, viewing
from support import TESTS

from dltui.ui import tabs
from dltui.ui.app import Dashboard

RECORDING = TESTS / "data/recordings/tuned"
MADE_UP = """
import threading

from textual.binding import Binding

from dltui.ui.canvas import Tab
from dltui.ui.drawing.lines import Span
from dltui.ui.keys import TabCommand
from dltui.ui.tab_data import TabData

threads = []


def count_calls(subject):
    threads.append(threading.current_thread())
    return subject.entry.trial.totals().calls


CALLS = TabData(count_calls, empty=0)


class Tally(Tab):
    KEY = 8
    TITLE = "Tally"
    ABOUT = "How many calls there were"
    DATA = CALLS
    HINTS = (("g", "greet"),)
    BINDINGS = [Binding("g", "greet", id="greet")]
    COMMANDS = (TabCommand("g", "greet", "Say hello"),)

    def content(self, snapshot, width, height):
        return [[Span(f"Counted {CALLS.of(snapshot)} calls")]]

    def action_greet(self):
        self.dashboard.say("Hello from the tally")
"""


@pytest.fixture
def add_tab(tmp_path, monkeypatch):
    folder = tmp_path / "more_tabs"
    folder.mkdir()
    monkeypatch.setattr(tabs, "__path__", [*tabs.__path__, str(folder)])
    yield (folder / "tally.py").write_text
    sys.modules.pop("dltui.ui.tabs.tally", None)
    vars(tabs).pop("tally", None)


@asynchronous
async def test_one_file_gives_a_tab_its_key_its_data_and_its_help(add_tab):
    add_tab(MADE_UP)
    async with viewing(RECORDING, size=(100, 60)) as user:
        threads = sys.modules["dltui.ui.tabs.tally"].threads
        await user.until(lambda: user.app.snapshot.focus)
        await user.expect("1 Overview", "8 Tally")
        assert not threads, "its data is worked out only while it is shown"

        await user.press("8")
        calls = sum(count for _, count in user.app.snapshot.focus.buckets)
        await user.expect(f"Counted {calls} calls", "g greet")
        assert calls and threads and threading.current_thread() not in threads

        await user.press("tab", "question_mark")
        assert user.app.current_tab.TITLE == "Overview"
        await user.expect("1-8, tab", "g in tab 8", "Say hello", "How many calls there were")
        await user.press("escape")

        palette = {command.title: command for command in user.app.get_system_commands(user.app.screen)}
        assert "Show Tally" in palette
        await palette["Say hello"].callback()
        await user.expect("Hello from the tally", "Counted")


@pytest.mark.parametrize(
    ("line", "said"),
    [("KEY = 4", "both have the key 4"), ("KEY = '7'", "a number from 1 to 9"), ("", "must declare its KEY")],
)
def test_a_key_that_cannot_work_is_refused(add_tab, line, said):
    add_tab(MADE_UP.replace("KEY = 8", line))
    with pytest.raises(ValueError, match=said):
        tabs.find_tabs()


@asynchronous
async def test_a_digit_without_a_tab_does_nothing():
    async with replaying(RECORDING) as user:
        await user.press("2", "9")
        assert user.app.current_tab.TITLE == "Stages"


def test_the_ids_of_key_bindings_stay():
    ids = {binding.id for widget in (Dashboard, tabs.Tab, *tabs.find_tabs()) for binding in widget.BINDINGS}
    stored = """
        show_tab(1) show_tab(2) show_tab(3) show_tab(4) show_tab(5) show_tab(6) apply pick_dataset tune go_inside
        what_if stop_job export pause zoom step_loader(1) step_loader(-1) seek(-0.05) seek(0.05) seek(-1) seek(1)
        speed(1) speed(-1) next_theme command_palette help quit up down page-up page-down first last lower raise edit
        previous-sample next-sample hold values sweep close-call open-call toggle-call speedscope restore mark
    """
    assert ids >= set(stored.split())
