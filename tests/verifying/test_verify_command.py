"""`dltui verify` as a user types it."""

import json
import sys
from pathlib import Path

import pytest
from simulation import Simulation

from dltui.cli.main import main
from dltui.session.store import find_session

# It seeds nothing, makes its data at random, and has a temporary folder's path in its batches.
SCRIPT = """
import random, sys, tempfile
import numpy as np
from torch.utils.data import DataLoader

folder = tempfile.mkdtemp(prefix="data-")
table, jitter = np.random.default_rng().normal(size=(24, 8)), random.Random()
words = list({"confidential", "patient", "records"})

class Rows:
    def __len__(self):
        return 24

    def __getitem__(self, index):
        x = table[index] * float(sys.argv[1]) + jitter.random()
        return {"x": x, "path": f"{folder}/{index}.npy", "word": words[index % 3]}

for batch in DataLoader(Rows(), batch_size=8, shuffle=True):
    open("trained", "w")
"""


def refusal(capsys, *arguments):
    assert main(list(map(str, arguments))) == 2
    return capsys.readouterr().err


@pytest.mark.slow
def test_a_baseline_is_recorded_compared_listed_and_removed(capsys):
    Path("train.py").write_text(SCRIPT)
    command = ["--json", "result.json", "--", sys.executable, "train.py"]
    assert main(["verify", "--batches", "8", *command, "1"]) == 0
    recorded = json.loads(Path("result.json").read_text())
    baseline = Path(recorded["session"])
    assert (recorded["result"], recorded["compared_samples"]) == ("recorded", 24), recorded
    assert f"dltui verify --against {baseline.name} -- " in capsys.readouterr().out
    assert not any(b"confidential" in file.read_bytes() for file in baseline.iterdir())

    assert main(["verify", "--against", baseline.name[:10], *command, "2"]) == 3
    compared = json.loads(Path("result.json").read_text())
    assert [each["field"] for each in compared["differences"]] == ["x"]
    assert compared["loader_interval"][0] < compared["loader_gain"] < compared["loader_interval"][1]
    assert compared["predicted_gain"] is None and "dltui run -- " in capsys.readouterr().out
    assert not Path("trained").exists()

    assert "is a baseline" in refusal(capsys, "whatif", baseline.name, "workers=2")
    assert "other than baselines" in refusal(capsys, "export", "--out", "out")
    (baseline / "baseline-000.json").write_text('{"format": 1}')
    assert "damaged" in refusal(capsys, "verify", "--against", baseline, *command, "1")
    assert main(["sessions", "--remove", baseline.name]) == 0 and not baseline.exists()


def test_bad_usage_is_refused_before_anything_runs(capsys):
    Simulation(Path("run")).recorder.close()
    assert find_session("run")
    said = refusal(capsys, "verify", "--against", "run", "--", "true", "--fast")
    assert "is no baseline" in said and "dltui verify -- true --fast" in said
    assert "after --" in refusal(capsys, "verify", "python", "train.py")
    assert "--batches must be" in refusal(capsys, "verify", "--batches", "0", "--", "true")
