"""torchdata.nodes. The test of every real framework has its starved and its sound job."""

import json
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
from jobs import watched
from real_frameworks import job_command
from running_jobs import attached_until, enterable_python, started
from support import PATIENCE_S, cli, newest_session, until, write

from dltui.frameworks.stages import Stages
from dltui.frameworks.torchdata.catching import HeldNodes
from dltui.frameworks.torchdata.trial import NodesTrialHooks
from dltui.probe.safety.patching import Patches

tn = pytest.importorskip("torchdata.nodes")

GRAPHS = Path(__file__).parents[1] / "helpers" / "node_graphs.py"
ENDLESS = """
    import itertools, pathlib, time
    import torchdata.nodes as tn

    def decode(index):
        time.sleep(0.01)
        return index

    own = tn.BaseNode.__next__
    node = tn.ParallelMapper(tn.IterableWrapper(itertools.count()), decode, num_workers=2)
    for step, batch in enumerate(tn.Loader(tn.Prefetcher(tn.Batcher(node, 2), 2))):
        assert batch == [2 * step, 2 * step + 1]
        pathlib.Path("state").write_text("bare" if tn.BaseNode.__next__ is own else "hooked")
"""


def slowest_stage(trial):
    return max(trial["stages"], key=lambda stage: stage["share"])["name"]


@pytest.mark.slow
def test_every_kind_of_graph_is_one_loader_and_gives_what_it_gave():
    with started(sys.executable, GRAPHS) as bare:
        done, trials = watched(sys.executable, GRAPHS)
        assert done.stdout == bare.communicate(timeout=PATIENCE_S)[0]
    assert "figures are missing" not in done.stderr
    flows = [entry.trial.flow for entry in newest_session().entries()]
    inline = {"Batcher": 1, "tensor": 1}
    sources = {"SamplerWrapper": 1, "decode": 1, "SamplerWrapper 2": 1, "decode 2": 1}
    assert flows[:9] == [
        {"SamplerWrapper": 1, "decode": 2, **inline, "Doubled": 1},
        {"SamplerWrapper": 1, "decode": 2, **inline, "Prefetcher": 1},
        {**sources, "MultiNodeWeightedSampler": 1, **inline},
        {"IterableWrapper": 1, "Prefetcher": 1},
        {},  # The DataLoader inside that one is a loader of its own.
        {"IterableWrapper": 1, **inline, "inner decode": 2},
        {"SamplerWrapper": 1, **inline, "PinMemory": 1},
        *[{"SamplerWrapper": 1, "decode": 1, **inline}] * 2,
    ]
    bare_nodes, resumed, _, _, _, _, pinned, forked, spawned = trials[:9]
    assert bare_nodes["calls"] == resumed["calls"] == pinned["calls"] > 30
    assert {queue["name"]: queue["capacity"] for queue in resumed["queues"]} == {
        "decode_queue": 4,
        "Prefetcher_queue": 3,
    }
    for trial, name in ((bare_nodes, "decode"), (pinned, "PinMemory"), (forked, "decode"), (spawned, "decode")):
        assert next(stage["mean_ms"] for stage in trial["stages"] if stage["name"] == name) >= 4.9


@pytest.mark.slow
def test_a_running_job_is_entered_in_mid_epoch_and_left():
    def has_its_line(trials):
        inside = [each for each in trials if each["level"] == "inside" and each["calls"] > 20]
        return any("job.py:6" in str(each["hot_lines"]) for each in inside)

    with started(enterable_python(), write("job.py", ENDLESS)) as job:
        until(Path("state").exists)
        trials, _ = attached_until(job.pid, "inside", has_its_line)
        [trial] = [each for each in trials if each["level"] == "inside"]
        assert slowest_stage(trial) == "decode" and len(trial["queues"]) == 2
        until(lambda: Path("state").read_text() == "bare")
        assert job.poll() is None


@pytest.mark.slow
def test_a_command_is_stopped_at_its_loader_and_profiled():
    command = job_command("nodes", load_ms=5, step_ms=0, steps=10, threads=1)
    done = cli("bench", "--seconds", 1, "--json", "run.json", "--", *command)
    [trial] = json.loads(Path("run.json").read_text())["trials"]
    assert slowest_stage(trial) == "load_batch" and "checksum" not in done.stdout


def test_a_held_bare_node_has_a_second_epoch():
    held = HeldNodes(tn.Mapper(tn.SamplerWrapper(range(3)), str), "train")
    assert held.can_restart
    assert [[batch.value for batch in held.epoch(number)] for number in (0, 1)] == [list("012")] * 2


def test_a_held_epoch_that_is_left_has_always_loaded_as_far_ahead():
    loaded = []
    mapper = tn.ParallelMapper(tn.SamplerWrapper(range(99)), lambda index: time.sleep(0.05) or loaded.append(index), 1)
    epoch = HeldNodes(tn.Loader(tn.Prefetcher(mapper, 3)), "train").epoch(0)
    next(epoch)
    epoch.close()
    assert loaded == list(range(1 + 3 + 2))


@pytest.fixture
def described():
    """Reads a graph under a trial's hooks, and gives its items and its stages."""
    patches = Patches()

    def read(node):
        reporter = Mock(busy={}, gauges=[], connection=Mock(lost=False, guarded=lambda action: action()))
        NodesTrialHooks(reporter, 0).install("torchdata.nodes", patches)
        items = list(tn.Loader(node))
        [stages] = reporter.gauges
        assert type(stages) is Stages
        return items, stages

    yield read
    patches.undo()


def test_other_insides_cost_only_their_figures(described, monkeypatch):
    class Renamed(tn.map._ParallelMapperIter):
        def __init__(self, **options):
            super().__init__(**options)
            self.most = vars(self).pop("_max_tasks")

        def __getattr__(self, name):
            return object.__getattribute__(self, "most" if name == "_max_tasks" else name)

    monkeypatch.setattr(tn.map, "_ParallelMapperIter", Renamed)
    items, stages = described(tn.ParallelMapper(tn.SamplerWrapper(range(-3, 0)), abs, 2))
    assert items == [3, 2, 1]
    assert "abs is not timed" in stages.unexposed and "not all of its queues" in stages.unexposed


def test_many_sources_share_a_few_stages(described):
    sources = {str(number): tn.Mapper(tn.SamplerWrapper([number]), abs) for number in range(100)}
    weights = dict.fromkeys(sources, 1.0)
    items, stages = described(tn.MultiNodeWeightedSampler(sources, weights, tn.StopCriteria.ALL_DATASETS_EXHAUSTED))
    assert sorted(items) == list(range(100))
    assert len(stages._stages) == 17 and "abs 8 also stands for" in stages.unexposed
