"""Slurm's allocation is the limit, and advice under Slurm is a command that works there."""

import os

import pytest
from box import box

from dltui.analysis.findings import findings_of
from dltui.analysis.job import Job
from dltui.analysis.srun import inside_srun
from dltui.engine.system.machine import MachineReader
from dltui.model.allocation import Allocation
from dltui.session.state import Node

MIB = 1 << 20
JOB = {"SLURM_JOB_ID": "7", "SLURM_CPUS_ON_NODE": "12"}


@pytest.mark.parametrize(
    ("variables", "cores", "mib"),
    [
        ({"SLURM_MEM_PER_NODE": "500"}, 12, 500),
        ({"SLURM_MEM_PER_NODE": "0", "SLURM_MEM_PER_CPU": "10"}, 12, 0),
        ({"SLURM_MEM_PER_GPU": "100", "SLURM_GPUS_ON_NODE": "4"}, 12, 400),
        ({"SLURM_MEM_PER_CPU": "10", "SLURM_STEP_TASKS_PER_NODE": "4(x2),3", "SLURM_NODEID": "1"}, 3, 120),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),3", "SLURM_NODEID": "2"}, 4, 0),
        ({"SLURM_STEP_TASKS_PER_NODE": "0", "SLURM_MEM_PER_NODE": "²"}, 12, 0),
    ],
)
def test_what_slurms_variables_give_a_task(variables, cores, mib):
    allocation = Allocation.of(JOB | variables)
    assert (allocation.cores_of_a_task, allocation.memory or 0) == (cores, mib * MIB)


def test_the_shell_of_salloc_on_a_login_node_has_no_allocation():
    assert Allocation.of({"SLURM_JOB_ID": "7", "SLURM_MEM_PER_NODE": "500"}) is None


def test_an_allocation_that_nothing_enforces_is_the_machines_limit(monkeypatch):
    monkeypatch.setattr(os, "environ", JOB | {"SLURM_CPUS_ON_NODE": "1", "SLURM_MEM_PER_NODE": "20"})
    reader = MachineReader()
    reader.workload_memory = 15 * MIB
    assert (reader.machine.cores, reader.machine.memory, reader.available()) == (
        min(1, reader.cgroup.quota or 1),
        20 * MIB,
        5 * MIB,
    )


def test_ranks_that_fill_their_allocation_are_told_to_ask_slurm_for_more():
    entries = box(quota=32, computing=0.5, delayed=0.5)
    machine = entries[0].node.machine
    machine.allocated, machine.quota = 32, None
    job = Job(entries)
    finding = findings_of(entries[0], job)[0]
    assert job.ranks(entries[0]).pool(job.measures(entries[0])).cores == 32
    assert (finding.cause, finding.where) == ("cpu_limited", "allocation") and "--cpus-per-task" in finding.advice


@pytest.mark.parametrize(
    ("typed", "advised"),
    [
        ("srun python train.py --lr 3", "srun {} python train.py --lr 3"),
        ("srun -N 2 --gres=gpu:8 torchrun 'a b.py'", "srun -N 2 --gres=gpu:8 {} torchrun 'a b.py'"),
        ("srun -p gpu python train.py", "srun [OPTIONS] {} COMMAND"),
        ("bash launch.sh", "srun [OPTIONS] {} COMMAND"),
    ],
)
def test_dltui_goes_after_the_options_of_srun(typed, advised):
    node = Node(command=typed, surroundings={"invocation": {"typed": typed, "folder": "", "is_interactive": False}})
    assert inside_srun(node) == advised.format("dltui run --session dltui-$SLURM_JOB_ID --")
