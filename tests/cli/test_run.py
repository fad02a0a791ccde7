import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from jobs import TRAIN, endless, finishing, goes_on, in_background, watched
from support import cli, engine_of, measured_trial, named, newest_session, refusal, screen, until, write
from warm import cold, warm_processes  # noqa: F401


@pytest.mark.slow
@cold
def test_a_watched_job_is_the_same_job():
    command = [sys.executable, write("train.py", TRAIN), "spawn", "forkserver"]
    done, trials = watched(*command)
    assert done.stdout == subprocess.check_output(command, text=True)
    assert "dltui: session" in done.stderr and "probe met" not in done.stderr
    assert [trial["loader"].split(", train.py:")[0] for trial in trials] == [
        *("train (Noisy", "val (Noisy", "train (Together", "loader (Stream", "loader (Noisy", "loader (Noisy")
    ]
    assert len({trial["loader"] for trial in trials}) == 6
    assert [trial["calls"] for trial in trials] == [12 - 4, 4 - 2, 12 - 4, 12 - 4, 12 - 3, 12 - 3]  # less the warm-up
    assert [trial["samples"] for trial in trials] == [4 * trial["calls"] for trial in trials]
    for trial in (trials[0], *trials[4:]):
        assert {"fetch", "jitter", "collate", "handoff", "receive"} <= set(named(trial["stages"]))
    assert all(trial["status"] == "done" and trial["epoch_s"] and trial["first_sample_s"] for trial in trials)


@pytest.mark.slow
def test_slow_samples_hot_lines_and_the_trace():
    write("package/train.py", TRAIN)
    script = write("go.sh", f"#!/bin/sh\n{sys.executable} -m package.train\n")
    script.chmod(0o755)
    trial = watched(script, env={**os.environ, "SLOW": "1"})[1][0]
    assert (trial["slowest_samples"][0]["index"], trial["slowest_samples"][0]["path"]) == (17, "cats/17.jpg")
    assert "in __getitem__" in trial["hot_lines"][0]["line"]
    cli("export", "--format", "trace", "--out", "out")
    events = json.loads(Path("out/trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    slices = {(tracks[event["tid"]], event["name"]) for event in events if event["ph"] == "X" and event["dur"] >= 0}
    assert {
        ("consumer", "wait"),
        ("consumer", "step"),
        ("worker 0", "fetch"),
        ("worker 1 hand-off", "handoff"),
    } <= slices


@pytest.mark.slow
def test_an_environment_without_dltui_and_with_its_own_sitecustomize():
    venv.create("bare")
    write("site/sitecustomize.py", "MARK = 'theirs'")
    code = """
        import sitecustomize, dltui
        def numbers():
            for number in range(9):
                with dltui.span("augment"):
                    yield_me = [number] * 3
                yield yield_me
        print(sitecustomize.MARK, sum(map(len, dltui.watch(numbers(), name="mine"))), len(dltui.watch([1, 2], "sized")))
    """
    done, trials = watched("bare/bin/python", write("own.py", code), env={**os.environ, "PYTHONPATH": "site"})
    assert done.stdout == "theirs 27 2\n"
    assert (trials[0]["loader"], trials[0]["samples"], named(trials[0]["stages"])["augment"]["calls"]) == (
        "mine",
        18,
        6,
    )


def test_watch_outside_a_session_is_the_iterable_itself():
    import dltui

    numbers = [1, 2]
    assert dltui.watch(numbers) is numbers


@pytest.mark.slow
def test_a_pipeline_that_is_built_for_each_epoch_is_one_loader():
    code = """
        from dltui.datasets.video.spdl_support import import_spdl_pipeline
        PipelineBuilder = import_spdl_pipeline().PipelineBuilder
        for epoch in range(3):
            pipeline = PipelineBuilder().add_source(range(10)).pipe(abs).add_sink(2).build(num_threads=1)
            with pipeline.auto_stop():
                print(sum(pipeline))
    """
    done, [trial] = watched(sys.executable, write("flow.py", code))
    assert done.stdout == "45\n" * 3 and "flow.py:5" in trial["loader"]
    assert trial["calls"] == 27 and "abs" in named(trial["stages"]) and "sink_queue" in named(trial["queues"])


@pytest.mark.slow
def test_a_broken_probe_or_an_unknown_torch_costs_only_figures():
    code = """
        import os, torch
        from torch.utils.data import DataLoader
        from dltui.frameworks.torch.timing import hooks as torch_hooks
        from dltui.frameworks.torch.timing import prefetch
        prefetch.batch_states = torch_hooks.count_collated = lambda _: {}["moved field"]
        del os.environ["PYTHONPATH"]
        if __name__ == "__main__":
            loader = DataLoader(range(100), 10, num_workers=1, multiprocessing_context="fork")
            print(sum(int(batch.sum()) for batch in loader))
    """
    done, _ = watched(sys.executable, write("broken.py", code))
    assert done.stdout == "4950\n" and "Some figures are missing" in done.stderr


@pytest.mark.parametrize(("code", "status"), [("raise SystemExit(7)", 7), ("import os; os.kill(os.getpid(), 15)", -15)])
@pytest.mark.slow
@cold
def test_the_exit_status_is_the_commands(code, status):
    done, trials = watched(sys.executable, "-c", code, status=status)
    assert trials == [] and "No DataLoader" in done.stderr


@pytest.mark.slow
@cold
def test_input_passes_through_and_json_has_standard_output_to_itself():
    done = cli("run", "--headless", "--json", "-", "--", "cat", input="words\n")
    assert json.loads(done.stdout)["trials"] == [] and done.stderr.startswith("words\n")
    assert "not found" in cli("run", "--", "no-such-command", status=127).stderr


@pytest.mark.parametrize("harm", ["kill", "suspend"])
@pytest.mark.slow
@cold
def test_a_dead_or_frozen_engine_never_stops_training(harm, temporary):
    with in_background("--", *endless(3), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run, finishing():
        measured_trial(1)
        engine = engine_of(newest_session())
        getattr(engine, harm)()
        goes_on()
        engine.kill()
        Path("finish").touch()
        assert "figures are missing" in run.stderr.read()
    assert run.returncode == 3 and not list(temporary.iterdir())


@pytest.mark.slow
@cold
def test_q_leaves_the_training_running_and_says_how_to_come_back():
    with finishing(), screen("run", "--", *endless()) as terminal:
        terminal.expect("steps", "samples/s")
        terminal.press("6")
        terminal.expect("step ")
        assert "only workers, prefetch and persistent" in refusal("set", "batch_size=8")
        terminal.press("q")
        assert terminal.finish() == 0 and b"dltui open" in terminal.raw
        goes_on()
    until(lambda: newest_session().closed)
    assert "step 100\n" in (newest_session().folder / "output-000.txt").read_text()


@pytest.mark.slow
@cold
def test_the_dashboard_ends_with_the_command_and_its_status():
    with finishing(), screen("run", "--", *endless(5)) as terminal:
        terminal.expect("samples/s")
        Path("finish").touch()
        assert terminal.finish() == 5 and b"dltui: session" in terminal.raw


@pytest.mark.slow
def test_the_gpu_panel_shows_what_nvml_says(monkeypatch):
    nvml = """
        from types import SimpleNamespace as Reading
        NVMLError = OSError
        nvmlInit, nvmlDeviceGetCount = lambda: None, lambda: 3
        nvmlDeviceGetHandleByIndex, nvmlDeviceGetUUID = int, lambda handle: f"GPU-{handle}abc"
        nvmlDeviceGetUtilizationRates = lambda handle: Reading(gpu=40 + handle)
        nvmlDeviceGetMemoryInfo = lambda handle: Reading(used=3 << 30, total=80 << 30)
    """
    monkeypatch.setenv("PYTHONPATH", str(write("mock/pynvml.py", nvml).parent))
    with finishing(), screen("run", "--", *endless(), CUDA_VISIBLE_DEVICES="GPU-2a") as terminal:
        assert "GPU0" not in terminal.expect("GPU2 42% 3.0 GiB")


@pytest.mark.slow
def test_a_subclass_with_its_own_iter_is_seen_also_when_only_its_iterator_lives():
    code = """
        from torch.utils.data import DataLoader
        class Own(DataLoader):
            def __iter__(self):
                return self._get_iterator()
        for batch in Own(range(40), 4):
            pass
    """
    _, [trial] = watched(sys.executable, write("own.py", code))
    assert trial["calls"] == 10 - 3
