"""Grain's pipelines in their several shapes."""

import json
import subprocess
from pathlib import Path

import pytest
from jobs import watched
from real_frameworks import PYTHON_VARIABLE, python_for, result_in
from support import PATIENCE_S, newest_session

SHAPES = Path(__file__).parents[1] / "helpers" / "grain_shapes.py"
HELD = """
import json
import grain
import numpy as np
from dltui.frameworks.grain.held import HeldPipeline

class Double(grain.transforms.Map):
    def map(self, number):
        return 2 * number

numbers = grain.MapDataset.source(range(20))
endless = HeldPipeline(numbers.shuffle(seed=0).repeat().map(Double()).batch(4), "train")
sampler = grain.samplers.IndexSampler(20, num_epochs=1)
operations = [Double(), grain.transforms.Batch(4)]
loader = HeldPipeline(grain.DataLoader(data_source=range(20), sampler=sampler, operations=operations), "train")
part = HeldPipeline(numbers[15:].to_iter_dataset().batch(2).map(np.sum), "train")
filtered = HeldPipeline(numbers.filter(bool).to_iter_dataset().batch(2), "train")
print(json.dumps({
    "batches": [each.batch_of([1, 3]).tolist() for each in (endless, loader, part)],
    "sizes": [each.samples_in_dataset for each in (endless, loader, part, filtered)],
    "begins_anew": [
        bool((next(each.epoch(0)).value == next(each.epoch(1)).value).all()) for each in (endless, loader)
    ],
}))
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not python_for("grain"), reason=f"{PYTHON_VARIABLE} names no Python with Grain"),
]


def output_of(*arguments):
    command = [python_for("grain"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE_S).stdout


def test_each_shape_is_one_loader_with_its_stages_and_keeps_its_batches_and_states():
    done, trials = watched(python_for("grain"), str(SHAPES))
    assert result_in(done.stdout) == result_in(output_of(SHAPES))
    entries = newest_session().entries()
    assert [entry.trial.flow for entry in entries] == [
        {"source range": 16, "map decode": 16, "batch 4": 16},
        {"source range": 16, "map Decode": 1, "map Jitter": 1, "batch 4": 1},
        {"source range": 16, "map decode": 1, "batch 4": 1},
        {"own dataset": 2, "batch 4": 1},
        {"source range": 1, "map decode": 1, "batch 4": 1},
        {"source range": 1, "map decode": 1, "batch 4": 1},
        {},
    ]
    assert all(trial["samples"] == 4 * trial["calls"] > 0 for trial in trials)
    assert entries[1].trial.traits["stages"]["map Decode"]["advice"].count("worker_count") == 1
    assert entries[4].trial.traits["stages"]["map decode"]["limits"] == {"num_workers": 1}
    assert "map decode" in [stage["name"] for stage in trials[4]["stages"] if stage["calls"]]
    assert "not built as dltui expects" in entries[6].trial.traits["unexposed"]


def test_a_held_pipeline_is_indexed_only_where_it_is_one_line_of_maps(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    assert json.loads(output_of("-c", HELD)) == {
        "batches": [[2, 6], [2, 6], 34],
        "sizes": [20, 20, 5, None],
        "begins_anew": [False, True],
    }
