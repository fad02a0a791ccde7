"""Under a real Slurm: ranks that dltui cannot see, and a job that is requeued."""

import json
import re
import time
from pathlib import Path

import pytest
from slurm_cluster import cluster  # noqa: F401
from support import until, write

from dltui.report.summary import summary
from dltui.session.reading import Session

pytestmark = pytest.mark.slow

PATIENCE_S = 120
JOB = """
    import os, signal, sys, time
    from pathlib import Path
    name = f"{os.environ['SLURM_PROCID']}-{os.environ.get('SLURM_RESTART_COUNT', 0)}"
    def get_batch():
        return list(range(8))
    def save(*_):
        Path(f"saved-{name}").touch()
        sys.exit(0)
    signal.signal(signal.SIGTERM, save)
    for step in range(int(sys.argv[1])):
        get_batch()
        time.sleep(0.05)
    Path(f"finished-{name}").touch()
"""


def test_unseen_ranks_train_unharmed_and_get_no_all_clear(cluster):  # noqa: F811
    write("train.py", JOB)
    command = "dltui run --watch train.py:get_batch --json out.json -- srun -N2 python train.py 70"
    job = cluster.submit(command, "--cpus-per-task=1", "--mem=900")
    until(lambda: cluster.state(job) in ("COMPLETED", "FAILED"), PATIENCE_S)
    output, whole = Path(f"slurm-{job}.out").read_text(), json.loads(Path("out.json").read_text())
    assert Path("finished-1-0").exists() and cluster.state(job) == "COMPLETED" and "Traceback" not in output
    assert (whole["job"]["state"], whole["job"]["ranks_seen"], whole["job"]["world_size"]) == ("unclear", 1, 2)
    assert (whole["machine"]["allocated"], whole["machine"]["memory"]) == (1, 900 << 20)
    [finding] = [each for each in whole["job"]["findings"] if each["cause"] == "unseen_ranks"]
    assert re.findall("`(.*?)`", finding["advice"]) == [
        "srun -N2 dltui run --session dltui-$SLURM_JOB_ID -- python train.py 70",
        f"dltui attach --job {job}",
    ]


def test_a_requeued_job_saves_itself_and_loses_no_record(cluster):  # noqa: F811
    write("train.py", JOB)
    script = "srun dltui run --watch train.py:get_batch --session run -- python train.py 100000"
    job, session = cluster.submit(script, "--requeue"), Session(Path("run"))

    def calls_of(start):
        session.read()
        return {each.trial.rank: each.trial.totals().calls for each in session.entries() if each.start == start}

    until(lambda: sum(map(bool, calls_of(1).values())) == 2, PATIENCE_S)
    before = calls_of(1)
    cluster.run("login", "scontrol", "requeue", job)
    until(lambda: cluster.state(job) == "PENDING", PATIENCE_S)
    time.sleep(1)  # Slurm takes a credential of the same second as the requeue for a revoked one.
    cluster.run("login", "scontrol", "update", f"JobId={job}", "StartTime=now")
    until(lambda: sum(map(bool, calls_of(2).values())) == 2, PATIENCE_S)
    cluster.cancel_all()
    whole = summary(Session.load(Path("run")))
    assert Path("saved-0-0").exists() and Path("saved-1-0").exists()
    assert sorted((each["start"], each["rank"], each["host"]) for each in whole["trials"]) == [
        (start, rank, f"node{rank + 1}") for start in (1, 2) for rank in (0, 1)
    ]
    assert all(each["calls"] >= before[each["rank"]] for each in whole["trials"] if each["start"] == 1)
    assert (whole["job"]["ranks_seen"], len(whole["job"]["earlier_starts"])) == (2, 1)
