"""The logic of benchmarks.advice."""

import contextlib
import shlex
import subprocess
import sys

import pytest

from benchmarks import advice, programs
from benchmarks.advice import Outcome, judge, leading_finding, summarise
from benchmarks.following import NotFollowedError, Setting, follow, parse_setting, with_keyword
from benchmarks.programs import Program

_STEPS = """
import argparse, time
parser = argparse.ArgumentParser()
parser.add_argument("-j", type=int, default=1)
pause = 0.02 / parser.parse_args().j
while True:
    time.sleep(pause)
    print("STEP")
"""


def finding(**fields):
    return {"cause": "too_few_workers", "advice": "", "gain": None, "predicted_gain": None} | fields


def program_in(folder, *arguments):
    return Program((sys.executable, "train.py", *arguments), "STEP", folder, {})


@pytest.mark.parametrize(
    ("text", "flags", "keywords"),
    [
        ("-j 4", ["-j", "4"], {}),
        ("--workers=4 --pin", ["--workers=4", "--pin"], {}),
        ("--model.workers 2, persistent_workers=True", ["--model.workers", "2"], {"persistent_workers": "True"}),
        ("data.workers=2 pin=true", [], {"data.workers": "2", "pin": "true"}),
        ("DataLoader(..., num_workers=2, pin_memory=True)", [], {"num_workers": "2", "pin_memory": "True"}),
    ],
)
def test_a_setting_is_split_into_flags_and_keywords(text, flags, keywords):
    assert parse_setting(text) == Setting(flags, keywords)


def test_a_keyword_is_replaced_in_the_first_call_only():
    edited = with_keyword("a = [data.Loader(x, workers=0)]\nb = Loader(y, workers=0)", "Loader", "workers", "2")
    assert edited == "a = [data.Loader(x, workers=2)]\nb = Loader(y, workers=0)"


@pytest.mark.slow
def test_an_imported_file_is_edited_in_a_copy_that_finds_the_same_data(tmp_path):
    folder, source = tmp_path / "program", "made = dict(workers=0)"
    (folder / "package").mkdir(parents=True)
    (folder / "package/data.py").write_text(source)
    (folder / "train.py").write_text(
        "import sys, package.data; print(package.data.made, sys.argv[1:], open('../data').read())"
    )
    (tmp_path / "data").write_text("rows")
    call = {"file": "package/data.py", "name": "dict", "keywords": ["workers", "pin"]}
    entry, advised = {"arguments": ["size"], "calls": [call]}, finding(setting="-j 1, workers=2, pin=True, size=3")
    with contextlib.ExitStack() as stack:
        edited = follow(stack, entry, program_in(folder), advised)
        printed = subprocess.check_output(edited.command, cwd=edited.folder, text=True)
    assert printed == "{'workers': 2, 'pin': True} ['-j', '1', 'size=3'] rows\n"
    assert (folder / "package/data.py").read_text() == source
    assert not edited.folder.exists()


def test_an_edit_of_the_code_is_chosen_by_the_cause_and_the_words(tmp_path):
    edits = [{"says": "undecoded", "environment": {"DRAFT": "2"}}, {"says": "draft", "command": "train --draft"}]
    entry, program = {"command": "train", "code": {"slow_call": edits}}, program_in(tmp_path)
    with contextlib.ExitStack() as stack:
        edited = follow(stack, entry, program, finding(cause="slow_call", advice="Call draft()."))
        assert (shlex.join(edited.command), edited.environment) == ("train --draft", {})
        edited = follow(stack, entry, program, finding(cause="slow_call", advice="Call draft() on undecoded images."))
        assert (shlex.join(edited.command), edited.environment) == ("train", {"DRAFT": "2"})
        with pytest.raises(NotFollowedError):
            follow(stack, entry, program, finding(cause="slow_call", advice="Make it cheaper."))


@pytest.mark.parametrize(
    ("found", "result"),
    [
        (None, "failed"),
        (finding(cause="healthy"), "healthy"),
        (finding(), "not followed"),
        (finding(setting="-j 2, num_workers=2"), "not followed"),
        (finding(setting="more workers"), "not followed"),
    ],
)
def test_advice_that_is_not_measured_says_why(tmp_path, found, result):
    assert judge({}, program_in(tmp_path), found, rounds=1).result == result


@pytest.mark.parametrize(
    ("arguments", "setting", "result"), [([], "-j 8", "measured"), ([], "-k 8", "broke"), (["-k"], "-j 8", "failed")]
)
@pytest.mark.slow
@pytest.mark.alone
def test_only_a_failure_of_the_edited_side_is_blamed_on_the_advice(tmp_path, monkeypatch, arguments, setting, result):
    monkeypatch.setattr(programs, "_SETTLING_S", 0)
    monkeypatch.setattr(advice, "TURN_S", 0.3)
    (tmp_path / "train.py").write_text(_STEPS)
    outcome = judge({}, program_in(tmp_path, *arguments), finding(setting=setting), rounds=1)
    assert outcome.result == result
    if result == "measured":
        assert outcome.gain > 0.5


def test_the_loader_with_the_most_batches_leads():
    trials = [{"calls": calls, "findings": [{"cause": str(calls)}, {}]} for calls in (2, 90, None)]
    assert leading_finding({"trials": trials}) == {"cause": "90"}
    assert leading_finding({"trials": []}) is None


def test_ceilings_are_judged_apart_from_estimates(capsys):
    def measured(truth, basis, **stated):
        return Outcome("measured", finding(gain_basis=basis, **stated), truth)

    summarise(
        {
            "near": measured(1.0, "modelled", predicted_gain=1.2, gain=9),
            "loser": measured(-0.2, "modelled", predicted_gain=0.2),
            "exact": measured(-0.02, "measured", predicted_gain=-0.02),
            "under": measured(0.1, "ceiling", gain=3),
            "level": measured(0.52, "ceiling", gain=0.5),
            "over": measured(0.7, "ceiling", gain=0.5),
        }
    )
    *_, lost, _broke, exceeded, median = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lost.endswith("1 MISSED (<= 0) loser")
    assert exceeded.endswith("of 3 1 MISSED (<= 0) over")
    assert median.endswith("10 met (<= 15) of 3; the largest is 50")
