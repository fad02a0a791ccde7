"""`run --seconds`, `--fail-if-wait` and `--progress`, on real processes."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from slurm_cluster import cluster  # noqa: F401
from support import DLTUI, PATIENCE_S, cli, is_gone, until, write

from dltui.cli.main import main
from dltui.cli.unattended import ending
from dltui.cli.unattended.batch_log import BatchLog

STARVED = """
    import glob, os, signal, sys, time
    import dltui

    def batches():
        while True:
            time.sleep(0.02)
            yield [0]

    def interrupted(*_):
        with open("interrupts", "a") as file:
            file.write("SIGINT\\n")
        time.sleep(0.5)
        sys.exit(1)

    signal.signal(signal.SIGINT, interrupted)
    open("ready", "w").close()
    while len(glob.glob("../?/ready")) < int(os.environ.get("SLURM_STEP_NUM_TASKS", 0)):
        time.sleep(0.02)
    for batch in dltui.watch(batches()):
        pass
"""


@pytest.mark.parametrize(
    "option",
    ["--seconds=0", "--seconds=nan", "--fail-if-wait=10", "--fail-if-wait=-0.1", "--progress=0", "--report-to=aim"],
)
def test_a_value_that_makes_no_sense_is_refused(option, capfd):
    assert main(["run", option, "--", "true"]) == 2
    assert option.partition("=")[0] in capfd.readouterr().err


def test_a_second_tracker_is_refused(capfd):
    assert main(["run", "--report-to=wandb", "--report-to=mlflow", "--", "true"]) == 2
    assert "one tracker for a job, and was given wandb and mlflow" in capfd.readouterr().err


@pytest.mark.slow
def test_a_scripts_job_is_interrupted_once_and_its_caller_not_at_all():
    job = write("job.sh", f"{sys.executable} {write('starved.py', STARVED)}\n")
    options = ["--seconds", "3", "--fail-if-wait", "0.1", "--progress", "0.5", "--json", "run.json", "--session", "one"]
    caller = ["sh", "-c", '"$@"; echo "status $?"', "sh", *DLTUI, "run", *options, "--", "sh", job]
    done = subprocess.run(caller, capture_output=True, text=True, start_new_session=True, timeout=PATIENCE_S)
    assert done.stdout == "status 3\n", done.stderr
    assert Path("interrupts").read_text() == "SIGINT\n"
    summary = json.loads(Path("run.json").read_text())
    assert summary["gate"]["result"] == "failed" and summary["trials"][0]["status"] == "stopped"
    assert "after the loop" in [part["name"] for part in summary["job"]["time_shares"]]
    assert "dltui: 0:" in done.stderr and "\x1b" not in done.stderr
    cli("run", *options, "--", "true", status=4)  # It has no loader, and the folder's earlier run does not decide.


@pytest.mark.slow
def test_srun_passes_the_interrupt_on_to_every_node(cluster):  # noqa: F811
    task = f"mkdir $SLURM_PROCID; cd $SLURM_PROCID; exec {sys.executable} {write('starved.py', STARVED)}"
    gate = [*DLTUI, "run", "--seconds", "3", "--fail-if-wait", "0.1", "--", "srun", "sh", "-c", task]
    job = cluster.submit(shlex.join(gate) + '; echo "status $?"')
    until(lambda: cluster.state(job) == "COMPLETED")
    output = Path(f"slurm-{job}.out").read_text()
    assert output.endswith("status 3\n"), output
    assert [file.read_text() for file in Path().glob("?/interrupts")] == ["SIGINT\n"] * 2


@pytest.mark.slow
def test_a_job_that_fails_by_itself_keeps_its_status():
    cli("run", "--seconds", 600, "--fail-if-wait", 0.1, "--", "sh", "-c", "exit 7", status=7)


@pytest.mark.slow
def test_what_outlives_its_shell_and_ignores_signals_is_ended_too(monkeypatch):
    monkeypatch.setattr(ending, "GRACE_S", 0.1)
    monkeypatch.setattr(ending, "_IGNORED_GRACE_S", 0.1)
    script = "(trap '' INT TERM; touch deaf; exec sleep 600) & echo $!; wait"
    with subprocess.Popen(["sleep", "600"]) as bystander, subprocess.Popen(["sh", "-c", script], stdout=-1) as job:
        try:
            survivor, said = int(job.stdout.readline()), []
            until(Path("deaf").exists)
            end = ending.Ending(job.pid, said.append)
            until(lambda: not end.press_on())
            until(lambda: is_gone(survivor))
            assert [line.split()[-1] for line in said] == [signal.SIGTERM.name, signal.SIGKILL.name]
            assert bystander.poll() is None
        finally:
            bystander.kill()
            job.kill()


def test_a_pipe_that_nobody_reads_keeps_its_room_for_the_job():
    reads, writes = os.pipe()
    with open(reads, "rb", buffering=0) as pipe, open(writes, "wb", buffering=0) as jobs_end:
        log = BatchLog(writes)
        for _ in range(200):
            log.say("x" * 1000)
            log.flush(PATIENCE_S)
        os.set_blocking(writes, False)
        assert jobs_end.write(bytes(4096)) == 4096
        assert pipe.read(10) == b"dltui: xxx"
