"""From the login node of a real Slurm, whose second node starves a job."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from slurm_cluster import cluster  # noqa: F401
from support import DLTUI, Terminal, newest_session, until, write

from dltui.analysis.ranks import slowest

pytestmark = pytest.mark.slow

TRAINING = """
    import os, pathlib, signal, socket, time, torch, torch.distributed as dist

    host = socket.gethostname()
    signal.signal(signal.SIGUSR1, lambda *_: pathlib.Path(f"signalled-{host}").touch())
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500", GLOO_SOCKET_IFNAME="lo")
    dist.init_process_group("gloo", rank=int(os.environ["SLURM_PROCID"]), world_size=2)

    class Shard(torch.utils.data.Dataset):
        def __len__(self):
            return 10**6
        def __getitem__(self, index):
            time.sleep(0.06 if host == "node2" else 0)
            return index

    loader = torch.utils.data.DataLoader(Shard(), 2, num_workers=1, collate_fn=list, multiprocessing_context="fork")
    for batch in loader:
        finished = torch.tensor(float(os.path.exists("finish")))
        dist.all_reduce(finished)
        pathlib.Path(f"pid-{host}-{os.getpid()}").touch()
        if finished:
            break
    dist.destroy_process_group()
"""
# It looks like a loader's process, and is older than the job, but Slurm did not start it.
BYSTANDER = """
    import os, pathlib, time, torch

    for batch in torch.utils.data.DataLoader(range(10**6), num_workers=2, multiprocessing_context="fork"):
        pathlib.Path("bystander").touch()
        time.sleep(0.2)
        if os.path.exists("finish"):
            break
"""


@pytest.fixture
def slurm(cluster):  # noqa: F811
    yield cluster
    Path("finish").touch()
    cluster.cancel_all()


def dltui(slurm, *arguments, host="login", status=0):
    return slurm.run(host, *DLTUI, *arguments, status=status)


def train(slurm, under=""):
    """The job's id, and the pid of the rank on each node."""
    write("train.py", TRAINING)
    job = slurm.submit(f"srun {under} {sys.executable} train.py", "--job-name=resnet", "--cpus-per-task=4")
    until(lambda: len(list(Path().glob("pid-*"))) == 2)
    return job, {file.name.split("-")[1]: int(file.name.split("-")[2]) for file in Path().glob("pid-*")}


def assert_ends_well(slurm, job):
    assert slurm.state(job) == "RUNNING"
    Path("finish").touch()
    until(lambda: slurm.state(job) not in ("RUNNING", "COMPLETING"))
    assert "DerivedExitCode=0:0" in slurm.run("login", "scontrol", "show", "--details", "job", job).stdout
    assert slurm.state(job) == "COMPLETED"


def test_what_cannot_be_attached_to_is_refused_with_the_reason(slurm, monkeypatch):
    def refusal(job):
        [line] = dltui(slurm, "attach", "--job", job, status=2).stderr.splitlines()
        return line

    sleeping = slurm.submit("sleep 600")
    held = slurm.submit("true", "--hold", "--job-name=a|b")
    foreign = slurm.submit("true", "--hold", "--uid=nobody")
    until(lambda: slurm.state(sleeping) == "RUNNING")
    jobs = json.loads(dltui(slurm, "ps", "--slurm", "--json", "-").stdout)["jobs"]
    assert [(each["job_id"], each["name"], each["state"], each["nodes"], each["node_list"]) for each in jobs] == [
        (sleeping, "wrap", "running", 2, "node[1-2]"),
        (held, "a|b", "pending", 2, ""),
    ]
    assert "is pending" in refusal(held)
    assert "another user's" in refusal(foreign)
    assert "knows no job 999" in refusal(999)
    assert "no training process on node1, node2" in refusal(sleeping)
    monkeypatch.setenv("DLTUI_HOME", "/var/tmp/home")
    assert "not shared with node1, node2" in refusal(sleeping)
    until(lambda: slurm.steps(sleeping) == ["batch"])


def test_all_nodes_are_watched_and_nothing_is_left_behind(slurm):
    write("bystander.py", BYSTANDER)
    bystander = subprocess.Popen(slurm.command("node2", sys.executable, "bystander.py"))
    job, pids = train(slurm)
    until(Path("bystander").exists)
    own_steps = slurm.steps(job)

    with Terminal(slurm.command("login", *DLTUI, "attach", "--job", job), columns=120, rows=36) as screen:
        screen.expect("node1", "node2")
        assert {node.machine.host: node.attached for node in newest_session().nodes} == pids
        slurm.run("login", "scancel", "--signal=USR1", job)
        until(lambda: len(list(Path().glob("signalled-*"))) == 2)
        assert "dltui" in slurm.steps(job)
        [viewer] = psutil.Process(screen.process.pid).children()
        viewer.send_signal(signal.SIGKILL)
        until(lambda: slurm.steps(job) == own_steps)
    assert newest_session().closed

    summary = json.loads(dltui(slurm, "attach", "--job", job, "--seconds", 1, "--json", "-").stdout)
    assert sorted(trial["rank"] for trial in summary["trials"]) == [0, 1]
    until(lambda: slurm.steps(job) == own_steps)
    assert_ends_well(slurm, job)
    assert bystander.wait() == 0


def test_a_job_under_dltui_is_joined_and_changed_on_its_slow_node(slurm):
    def measured():
        entries = newest_session().entries()
        return sorted((each.trial.rank, each.trial.knobs["workers"]) for each in entries if each.trial.rate)

    job, _ = train(slurm, f"{' '.join(DLTUI)} run --allow-changes --session run --")
    until(lambda: len(measured()) == 2)
    [listed] = json.loads(dltui(slurm, "ps", "--slurm", "--json", "-").stdout)["jobs"]
    assert listed["session"] == str(Path("run").resolve())
    summary = json.loads(dltui(slurm, "attach", "--job", job, "--seconds", 0.1, "--json", "-").stdout)
    assert sorted(trial["rank"] for trial in summary["trials"] if trial["calls"]) == [0, 1]

    # On a crowded machine, the first batches of both ranks may take about as long.
    until(lambda: [each.trial.rank for each in slowest(newest_session().entries())] == [1])
    assert dltui(slurm, "set", "workers=2", host="node1").stdout.startswith("On node2: ")
    until(lambda: measured() == [(0, 1), (0, 2), (1, 1), (1, 2)])

    with Terminal(slurm.command("login", *DLTUI, "attach", "--job", job), columns=120, rows=36) as screen:
        screen.expect("slowest")
        screen.press("t")
        screen.expect("● tuning")
        assert [node.machine.host for node in newest_session().nodes if node.tuning] == ["node2"]
        screen.press("t")
        until(lambda: not any(node.activity for node in newest_session().nodes))
        screen.press("q")
        assert screen.finish() == 0
    until(lambda: "dltui" not in slurm.steps(job))
    assert_ends_well(slurm, job)
