"""`dltui check -- COMMAND`, as a user runs it."""

import json
import sys
from pathlib import Path

import pytest

from dltui.cli.main import main

SCRIPT = """\
import torch
from torch.utils.data import DataLoader, Dataset

class Fading(Dataset):
    def __init__(self):
        self.pictures = torch.rand(40, 6, 6)

    def __len__(self):
        return 40

    def __getitem__(self, index):
        picture = self.pictures[index]
        picture *= 0.9
        return {"picture": picture}

for batch in DataLoader(Fading(), batch_size=8, shuffle=True):
    open("trained", "w")
"""


@pytest.mark.slow
def test_a_command_is_checked_without_training(capsys):
    Path("train.py").write_text(SCRIPT)
    assert main(["check", "--json", "out.json", "--", sys.executable, "train.py"]) == 1
    (problem,) = json.loads(Path("out.json").read_text())["problems"]
    assert (problem["kind"], problem["field"]) == ("drifting_samples", "picture")
    assert (problem["path"], problem["line"]) == (str(Path("train.py").absolute()), 13)
    printed = capsys.readouterr().out
    assert f"error: drifting_samples (train.py:13, sample {problem['index']})" in printed
    assert "Checked 40 samples of" in printed
    assert "  ok: cached_augmentation, bad_values" in printed
    assert "Not checked:\n" in printed
    assert not Path("trained").exists()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "give a dataset as SOURCE, or a command after --"),
        (["data", "--", sys.executable, "train.py"], "takes the place of a source"),
        (["data", "--loader", "val"], "are for a command"),
    ],
)
def test_a_source_and_a_command_do_not_mix(capsys, words, complaint):
    assert main(["check", *words]) == 2
    assert complaint in capsys.readouterr().err
