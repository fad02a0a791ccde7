"""What is printed of a job follows from the fields of its events, whatever their words."""

import io
from pathlib import Path

from dltui.engine.recording.merging import merge
from dltui.engine.recording.recorder import Recorder
from dltui.model.secrets import Redactor
from dltui.report.edits import edit_lines
from dltui.report.jobs import print_job
from dltui.report.tables import Printer
from dltui.session.reading import Session


def test_a_summary_has_no_keys_and_no_tabs():
    log = Path("events-000.log")
    recorder = Recorder(log, Redactor())
    recorder.record({"type": "session", "format": 1, "mode": "run", "machine": {}, "attached": 1})
    recorder.notice("Tab 5 is only a word here.")
    recorder.dashboard_notice("Look at the last tab.")
    recorder.record({"type": "reach", "level": "stacks", "more": "Press a key.", "more_by_option": "Give an option."})
    recorder.record({"type": "closed"})
    recorder.close()
    printed = io.StringIO()
    print_job(Printer(printed), Session.load(Path.cwd()), log)
    assert printed.getvalue().splitlines()[2:] == ["Tab 5 is only a word here.", "Level: stacks. Give an option."]


def test_other_code_shares_the_heading_of_a_loader_whose_place_is_unknown():
    lines = edit_lines({"workers": 2}, None, other_code=["batch_size = 8"])
    assert lines == ["In your code:", "    DataLoader(..., num_workers=2)", "    batch_size = 8"]


def test_merged_output_counts_what_was_left_out_before():
    first = {"type": "output", "lines": ["a note", "(7 lines of output left out)"], "left_out": [(0, 1000)]}
    second = {"type": "output", "lines": ["another note", *["text"] * 199], "left_out": [(0, 50)]}
    merged = merge([first, second])
    assert merged["lines"][:2] == ["(1,001 lines of output left out)", "another note"]
    assert merged["left_out"] == [(0, 1001), (1, 50)]
