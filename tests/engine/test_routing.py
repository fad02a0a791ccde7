"""Which engine of a session gets a command, and what is read from Slurm's queue."""

import json

import pytest
from simulation import Simulation

from dltui.cli.consent import running_session
from dltui.cli.main import main
from dltui.engine.client import slurm
from dltui.engine.client.routing import Route
from dltui.model.errors import UsageError
from dltui.session.store import address_file, event_logs

TUNE = {"type": "tune"}


def machines(folder, slow_rank, slurm_job="7", are_apart=False):
    """Three machines with two ranks each, whose engines seem to run."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    simulations = []
    for number in range(3):
        own = folder.with_name(f"{folder.name}{number}") if are_apart else folder
        simulation = Simulation(own, ranks=(2 * number, 2 * number + 1), slow_rank=slow_rank)
        simulation.run(4)
        simulation.recorder.flush()
        simulation.recorder.wait_until_written()
        engine = {"host": f"gpu{number}", "pid": 9, "runtime": "/tmp/dltui-elsewhere"}
        if slurm_job:
            engine |= {"slurm_job": slurm_job, "slurm_node": f"gpu{number}"}
        address_file(event_logs(own)[-1]).write_text(json.dumps(engine))
        simulations.append(simulation)
    return simulations


@pytest.mark.parametrize(("slow_rank", "host"), [(0, "gpu0"), (3, "gpu1"), (4, "gpu2")])
def test_a_command_goes_to_the_machine_of_the_slowest_rank(tmp_path, slow_rank, host):
    machines(tmp_path / "run", slow_rank)
    assert Route(tmp_path / "run", TUNE).engine.host == host


def test_a_machine_that_is_tuning_gets_it_although_another_is_slower_by_now(tmp_path):
    recorder = machines(tmp_path / "run", slow_rank=3)[0].recorder
    recorder.record({"type": "activity", "activity": "tuning"})
    recorder.flush()
    recorder.wait_until_written()
    assert Route(tmp_path / "run", TUNE).engine.host == "gpu0"


def test_without_slurm_the_user_is_told_where_to_type(tmp_path):
    machines(tmp_path / "run", slow_rank=3, slurm_job=None)
    with pytest.raises(UsageError, match="tuned on gpu1"):
        Route(tmp_path / "run", TUNE)


def test_no_session_is_picked_among_those_of_several_slurm_jobs(home):
    machines(home / "sessions/first", slow_rank=0)
    assert running_session(None).name == "first"
    machines(home / "sessions/second", slow_rank=0, slurm_job="8")
    with pytest.raises(UsageError, match="2 sessions are running"):
        running_session(None)


def test_of_a_session_for_each_machine_that_of_the_slowest_rank_is_picked(home):
    machines(home / "sessions/task", slow_rank=3, are_apart=True)
    assert running_session(None).name == "task1"


def test_the_queue_is_read_with_any_name_and_time():
    listing = "12_3|15|0|RUNNING|gpu|64|n[01-64]|1-02:03:04|UNLIMITED|None|a|b\nrest of the name\n"
    listing += "16|16|0|PENDING|gpu|2||0:00|30:00|Resources|next\n"
    first, second = slurm.jobs_in(listing)
    assert (first.id, first.number, first.name, first.reason) == ("12_3", "15", "a|b", None)
    assert (first.elapsed_s, first.time_limit_s) == (93784, None)
    assert (second.state, second.reason, second.time_limit_s) == ("pending", "Resources", 1800)


def test_a_surrounding_job_gives_slurms_commands_no_options(monkeypatch):
    for name in ("SLURM_CONF", "SLURM_NTASKS", "SLURM_KILL_BAD_EXIT", "SRUN_CPUS_PER_TASK", "SQUEUE_STATES"):
        monkeypatch.setenv(name, "1")
    assert [name for name in slurm.environment_for_slurm() if name.startswith(("SLURM", "SRUN", "SQU"))] == [
        "SLURM_CONF"
    ]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("ps --slurm", "there is no Slurm here"),
        ("attach --job 7", "there is no Slurm here"),
        ("attach --job 7,8", "is not a Slurm job's id"),
        ("attach 7 --job 7", "not allowed with"),
        ("attach", "is required"),
    ],
)
def test_refusals(words, said, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(words.split()) == 2
    assert said in capsys.readouterr().err
