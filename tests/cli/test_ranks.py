"""Real launchers, on gloo over loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import endless, in_background, watched
from support import cli, newest_session, until, write

pytestmark = pytest.mark.slow

DISTRIBUTED = """
    import os, time, torch, torch.distributed as dist
    from torch.utils.data import DataLoader, DistributedSampler

    dist.init_process_group("gloo")

    class Shard(torch.utils.data.Dataset):
        def __len__(self):
            return int(os.environ.get("LENGTH", 10**6))
        def __getitem__(self, index):
            time.sleep(0.04 if os.environ["RANK"] == "1" else 0)
            return index

    sampler = DistributedSampler(Shard())
    # On a crowded machine, receiving a tensor can take longer than the slow rank's loading.
    loader = DataLoader(Shard(), 2, sampler=sampler, num_workers=1, collate_fn=list, multiprocessing_context="fork")
    for batch in loader:
        finished = torch.tensor(float(os.path.exists("finish")))
        dist.all_reduce(finished)
        if finished:
            break
    dist.destroy_process_group()
"""


def torchrun(*options):
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    return [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1", *map(str, options), "ddp.py"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_two_ranks_with_the_slowest_marked():
    write("ddp.py", DISTRIBUTED)
    done, trials = watched(
        *torchrun("--nproc-per-node", 2, "--master-port", free_port()), env={**os.environ, "LENGTH": "160"}
    )
    assert sorted((trial["rank"], trial["calls"]) for trial in trials) == [(0, 37), (1, 37)]
    assert [line.split()[1] for line in done.stderr.splitlines() if line.rstrip().endswith("slowest")] == ["1"]


def test_two_nodes_share_a_session_and_a_change():
    write("ddp.py", DISTRIBUTED)
    port = free_port()
    commands = [torchrun("--nnodes", 2, "--node-rank", node, "--master-port", port) for node in range(2)]
    nodes = [
        in_background("--allow-changes", "--session", "shared", "--", *command, stderr=subprocess.DEVNULL)
        for command in commands
    ]

    def measured():
        return sorted(
            (each.trial.rank, each.trial.knobs["workers"]) for each in newest_session().entries() if each.trial.rate
        )

    try:
        until(lambda: len(measured()) == 2)
        cli("set", "workers=2", "--session", "shared")
        until(lambda: measured() == [(0, 1), (0, 2), (1, 1), (1, 2)])
    finally:
        Path("finish").touch()
        assert [node.wait() for node in nodes] == [0, 0]
    cli("export", "shared", "--out", "out", "--format", "json")
    assert [trial["trial"] for trial in json.loads(Path("out/summary.json").read_text())["trials"]] == [1, 2, 3, 4]


def test_slurms_rank():
    Path("finish").touch()
    assert watched(*endless(), env={**os.environ, "SLURM_PROCID": "5"})[1][0]["rank"] == 5
