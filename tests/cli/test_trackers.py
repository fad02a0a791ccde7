"""`run --report-to`, against the real trackers in their offline modes."""

import json
import os
import struct
import sys
from pathlib import Path

import pytest
from support import PATIENCE_S, cli, write

pytestmark = pytest.mark.slow

LOOP = """
    import itertools, threading, time
    import dltui

    def train(until):
        for step in dltui.watch(itertools.count()):
            time.sleep(0.01)
            if until():
                return
            yield step

    def noting_calls(owner, method, calls):
        original = getattr(owner, method)
        def noted(*args, **kwargs):
            result = original(*args, **kwargs)
            if threading.get_ident() != threading.main_thread().ident:
                calls.append(method)
            return result
        setattr(owner, method, noted)
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    # In a pod, wandb asks the Kubernetes API for its image, even offline.
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_", "KUBERNETES_"))]:
        monkeypatch.delenv(name)
    for name in ("WANDB_DIR", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    write("loop.py", LOOP)


def reported(tracker, code):
    script = write("job.py", code)
    return cli("run", "--report-to", tracker, "--", sys.executable, script, timeout=2 * PATIENCE_S)


def wandb_rows(file):
    """wandb's log has a header, and then records in pieces that stay within blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, header = file.read_bytes(), struct.Struct("<IHB")
    at = header.size  # The file's own header is as long as a piece's.
    pieces, rows = b"", []
    while at + header.size <= len(data):
        _, length, kind = header.unpack_from(data, at)
        at += header.size
        pieces += data[at : at + length]
        at += length
        if -at % 32768 < header.size:
            at += -at % 32768
        if kind in (1, 4):  # It is a whole record, or the last piece of one.
            items, pieces = Record.FromString(pieces).history.item, b""
            rows.append({item.key or item.nested_key[0]: json.loads(item.value_json) for item in items})
    return list(filter(None, rows))


def test_wandb_gets_the_figures_in_the_jobs_own_rows():
    pytest.importorskip("wandb")
    code = """
        import wandb
        from loop import noting_calls, train
        calls = []
        run = wandb.init(settings=wandb.Settings(x_disable_meta=True, x_disable_stats=True))
        noting_calls(run, "log", calls)
        for step in train(until=lambda: len(calls) >= 2):
            wandb.log({"loss": step}, step=step)
            assert run.step == step
        wandb.log({"accuracy": 1}, step=step)
        wandb.finish()
        print(step)
    """
    last = int(reported("wandb", code).stdout)
    [file] = Path().glob("wandb/offline-run-*/*.wandb")
    rows = wandb_rows(file)
    assert [(row["_step"], row["loss"]) for row in rows] == [(step, step) for step in range(last + 1)]
    assert rows[-1]["accuracy"] == 1
    assert any(0 <= row.get("dltui/wait_share", -1) <= 1 and row.get("dltui/samples_per_s") for row in rows)


def test_mlflow_gets_them_in_a_run_that_only_a_client_knows():
    pytest.importorskip("mlflow")
    code = """
        import pathlib, mlflow
        from loop import noting_calls, train
        calls = []
        noting_calls(mlflow.MlflowClient, "log_batch", calls)
        client = mlflow.MlflowClient(pathlib.Path("store").absolute().as_uri())
        run = client.create_run("0").info.run_id
        client.set_terminated(client.create_run("0").info.run_id)
        for step in train(until=lambda: calls):
            pass
        client.set_terminated(run)
        assert mlflow.active_run() is None and len(client.search_runs(["0"])) == 2
        print(run)
    """
    run = reported("mlflow", code).stdout.strip()
    [file] = Path("store").glob("0/*/metrics/dltui/wait_share")
    assert run in file.parts and 0 <= float(file.read_text().split()[1]) <= 1


def test_tensorboard_gets_them_in_the_jobs_own_file_on_one_rank():
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    code = """
        import os, pathlib
        from torch.utils.tensorboard import SummaryWriter
        from loop import noting_calls, train
        other = os.fork()
        rank, calls = "0" if other else "1", []
        os.environ.update(RANK=rank, WORLD_SIZE="2")
        with SummaryWriter(f"rank{rank}") as writer:
            noting_calls(writer.file_writer, "add_summary", calls)
            for step in train(until=lambda: len(calls) >= 2 or os.path.exists("done")):
                writer.add_scalar("loss", 1, step)
            pathlib.Path("done").touch()
        if other:
            os.wait()
    """
    reported("tensorboard", code)
    tags = [reader.EventAccumulator(str(file)).Reload().Tags()["scalars"] for file in Path().glob("rank?/*")]
    assert len(tags) == 2 and sum("dltui/wait_share" in each and "loss" in each for each in tags) == 1


def test_a_tracker_that_raises_and_then_hangs_leaves_the_job_alone():
    tracker = """
        import threading, time
        calls = []
        class Run:
            def log(self, data, commit):
                calls.append(threading.current_thread())
                if len(calls) == 1:
                    raise SystemExit("no quota")
                time.sleep(3600)
        def init():
            return Run()
    """
    write("wandb.py", tracker)
    code = """
        import wandb
        from loop import train
        run = wandb.init()
        for step in train(until=lambda: len(wandb.calls) == 2):
            pass
    """
    errors = reported("wandb", code).stderr
    assert " ".join(errors.split()).count("no quota") == 1 and "Traceback" not in errors


def test_a_job_without_a_run_is_told_so_once_and_imports_no_tracker():
    done = reported("mlflow", "import sys; assert not [name for name in sys.modules if name.startswith('mlflow')]")
    assert done.stderr.count("nothing was reported") == 1
