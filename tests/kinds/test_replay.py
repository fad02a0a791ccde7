import itertools
import json
import signal
import subprocess
import sys

import pytest
from support import DLTUI, cli, engine_of, measured_trial, newest_session, refusal, until, write
from warm import warm_processes  # noqa: F401

from dltui.kinds.replay import body
from dltui.kinds.replay.spec import KIND, MATRIX
from dltui.workloads import Context

data = pytest.importorskip("torchrl.data")
STORAGES = {"list": data.ListStorage, "tensor": data.LazyTensorStorage, "memmap": data.LazyMemmapStorage}
SAMPLERS = {
    "random": data.RandomSampler,
    "without_replacement": data.SamplerWithoutReplacement,
    "prioritized": data.PrioritizedSampler,
}


def built(folder, **given):
    context = Context("replay", folder, None, print, print, {"buffer_size": 300, **given})
    context.declare(*KIND.knobs)
    return body.build(context)


@pytest.mark.parametrize(("op", "storage", "sampler"), list(itertools.product(*MATRIX.values())))
def test_each_case_builds_what_it_names(op, storage, sampler, tmp_path, monkeypatch):
    if sampler == "prioritized":
        pytest.importorskip("torchrl._torchrl", exc_type=ImportError)
    made, make = [], body.make_buffer
    monkeypatch.setattr(body, "make_buffer", lambda *given: made.append(make(*given)) or made[0])
    workload = built(tmp_path, op=op, storage=storage, sampler=sampler)
    [buffer] = made
    assert (type(buffer.storage), type(buffer.sampler)) == (STORAGES[storage], SAMPLERS[sampler])
    assert len(buffer) == (0 if op == "extend" else 300)
    result = next(iter(workload.iterable))
    assert workload.count(result) == 256
    batch = buffer[:256] if op == "extend" else result
    assert (batch["vector"].shape, batch["nested", "image"].shape) == ((256, 5), (256, 3, 32, 32))
    assert any(tmp_path.rglob("*.memmap")) == (storage == "memmap")


@pytest.mark.slow
def test_one_command_prints_the_matrix(temporary):
    done = cli(
        "bench", "replay", "--matrix", "--calls", 6, "--set", "buffer_size=512", "--json", "out.json", status=None
    )
    with open("out.json") as file:
        trials = json.load(file)["trials"]
    assert len({repr(trial["knobs"]) for trial in trials}) == 27
    assert all(
        (trial["first_sample_s"] and trial["samples"] == 6 * 256) or "extension" in trial["error"] for trial in trials
    )
    assert [line.split()[0] for line in done.stdout.splitlines() if "without_replacement  " in line][:3] == list(
        MATRIX["op"]
    )
    assert "first extend" in done.stdout and not list(temporary.rglob("*.memmap"))


@pytest.mark.parametrize(("storage", "place"), [("tensor", "of memory"), ("memmap", "of disk")])
def test_a_size_that_cannot_fit_is_refused_with_the_figures(storage, place, tmp_path):
    with pytest.raises(ValueError, match=f"100,000,000,000 records of 3,092 bytes need 281 TiB {place}.* is free"):
        built(tmp_path, storage=storage, buffer_size=10**11)


def test_without_the_extension_only_prioritized_fails(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchrl._torchrl", None)
    with pytest.raises(RuntimeError, match="compiled extension"):
        built(tmp_path, sampler="prioritized")
    assert len(next(iter(built(tmp_path).iterable))) == 256


@pytest.mark.slow
def test_without_torchrl_one_line_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write("hidden/torchrl.py", "raise ImportError").parent))
    assert "pip install torchrl" in refusal("bench", "replay")


@pytest.mark.slow
def test_memmap_files_go_even_after_a_kill(temporary):
    with subprocess.Popen([*DLTUI, "bench", "replay", "--set", "storage=memmap", "--seconds", "600"]) as command:
        measured_trial(1)
        assert list(temporary.rglob("*.memmap"))
        engine = engine_of(newest_session())
        command.send_signal(signal.SIGKILL)
        engine.kill()
    until(lambda: not list(temporary.glob("dltui-*")))
