"""The actions that work in every tab, each declared once for its key, the help and the command palette."""

from __future__ import annotations

from typing import NamedTuple


class Command(NamedTuple):
    keys: str
    label: str
    action: str
    about: str


class TabCommand(NamedTuple):
    """A line in the help about one of a tab's own keys. If it has an action, the command palette offers that too."""

    label: str
    action: str
    about: str


TAB_KEYS = range(1, 10)
QUIT_KEYS = ("q", "ctrl+c")
KEYS_WITHOUT_A_SESSION = {*map(str, TAB_KEYS), "tab", "shift+tab", "question_mark", "f1", "T", "ctrl+q", *QUIT_KEYS}
"""The others wait until the session is on the screen, and hold up the keys that follow them."""
KEYS_BEFORE_TEXT = {"d", "w", "g", "s", "enter", "colon", "ctrl+p"}
"""Each may open a field, where a `q` that follows is a letter."""
COMMANDS = (
    Command("a", "a", "apply", "Apply the setting that a finding advises"),
    Command("d", "d", "pick_dataset", "Choose another dataset"),
    Command("t", "t", "tune", "Tune: search for the best settings, or stop searching"),
    Command("i", "i", "go_inside", "Go inside an attached job, after asking"),
    Command("w", "w", "what_if", "What if: predict a change without making it"),
    Command("X", "X", "stop_job", "Stop the training job, after asking"),
    Command("e", "e", "export", "Export CSV files to a new folder here"),
    Command("E", "E", "export('brief')", "Export a brief: one page for a colleague or a coding assistant"),
    Command("space", "space", "pause", "Pause the screen (measuring goes on), or play a replay"),
    Command("z", "z", "zoom", "Zoom the charts to the whole session, or back"),
    Command("right_square_bracket", "]", "step_loader(1)", "Show the next rank or loader"),
    Command("left_square_bracket", "[", "step_loader(-1)", "Show the previous rank or loader"),
    Command("n", "n", "incident(1)", "Go to the next incident"),
    Command("N", "N", "incident(-1)", "Go to the previous incident"),
    Command("g", "g", "ask_for_a_time", "Go to a time or a step"),
    Command("comma", ",", "seek(-0.05)", "Seek back"),
    Command("full_stop", ".", "seek(0.05)", "Seek forward"),
    Command("less_than_sign", "<", "seek(-1)", "Go to the start"),
    Command("greater_than_sign,escape", "> or esc", "seek(1)", "Go back to now, or to the end of a replay"),
    Command("plus,equals_sign", "+", "speed(1)", "Replay: faster"),
    Command("minus", "-", "speed(-1)", "Replay: slower"),
    Command("T", "T", "next_theme", "Next theme"),
    Command("colon", ": or ctrl+p", "command_palette", "Command palette"),
    Command("question_mark,f1", "?", "help", "Help"),
    Command(",".join(QUIT_KEYS), "q", "quit", "Quit: ends a profile, and leaves a training job running"),
)
