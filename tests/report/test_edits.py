from types import SimpleNamespace

from dltui.analysis.job_tuning import JobTuning
from dltui.report.edits import edit_lines, edit_sentence
from dltui.report.verdicts import job_tuning_lines

FLAGS = {
    "workers": {"before": "-j ", "takes_value": True, "place": "On the command line"},
    "persistent": {"before": "--keep ", "takes_value": False, "place": "On the command line"},
}
TRIAL = SimpleNamespace(traits={"spellings": FLAGS}, sites={"made": "train.py:7"})


def test_settings_of_one_place_share_a_line_and_the_rest_are_the_loaders_own():
    lines = edit_lines({"workers": 4, "prefetch": 8, "persistent": True}, TRIAL)
    assert lines[:2] == ["On the command line:", "    -j 4 --keep"]
    assert lines[2:] == ["Where the loader is made:", "    DataLoader(..., prefetch_factor=8)"]


def test_a_switch_is_not_given_for_a_setting_that_is_to_be_off():
    lines = edit_lines({"persistent": False}, TRIAL)
    assert lines == ["In your code, at train.py:7:", "    DataLoader(..., persistent_workers=False)"]


def test_a_refusal_gives_the_edit_with_what_makes_it_safe():
    warning = "That edit is not safe by itself. Open the file in each worker."
    said = edit_sentence({"workers": 4}, TRIAL, "open the file in each worker")
    assert said == f"For the next run, set `-j 4` on the command line. {warning}"
    tuning = JobTuning(refused={"workers": 4}, remedy="open the file in each worker")
    assert job_tuning_lines(tuning, TRIAL, None)[1:] == ["On the command line:", "    -j 4", warning]
