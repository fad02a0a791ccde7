"""What the list and each level show of real jobs."""

import json
import os
import re
import socket
import sys
from pathlib import Path

import psutil
import pytest
from running_jobs import (
    JOB,
    attached,
    attached_until,
    bare_python,
    enterable_python,
    forked,
    has_calls_inside,
    job_script,
    may_trace,
    started,
    state,
    training,
)
from support import DLTUI, cli, is_gone, newest_session, refusal, screen, until, write
from warm import cold, warm_processes  # noqa: F401

from dltui.analysis.findings import findings_of
from dltui.analysis.stages import stages_of
from dltui.engine.system.training_jobs import find_jobs, job_of
from dltui.model.errors import UsageError
from dltui.model.stack_samples import LOADING

pytestmark = pytest.mark.slow


def line_of(text):
    return f"train.py:{next(at for at, line in enumerate(JOB.splitlines(), 1) if text in line)}"


def listed(pid):
    return [job for job in json.loads(cli("ps", "--json", "-").stdout)["jobs"] if job["pid"] == pid]


@pytest.mark.alone
def test_a_starved_job_is_listed_and_seen_at_both_outer_levels():
    with training(load_ms=100, step_ms=1) as job:
        [row] = listed(job.pid)
        assert (row["ranks"], row["workers"], row["state"]) == (1, 2, "starved") and "train.py" in row["command"]
        assert row["batches_per_s"] > 0 and row["memory_mb"] > 0 and row["cpu_cores"] >= 0
        [outside], said = attached(job.pid, "outside", 4)
        assert (outside["level"], outside["state"], outside["knobs"]) == ("outside", "starved", {"workers": 2})
        assert outside["batches_per_s"] > 0 and outside["findings"][0]["cause"] == "io_wait"
        assert {outside[name] for name in ("wait_share", "samples", "samples_per_s")} == {None}
        assert "--level stacks" in said and not outside["stages"]
        cli("export", "--out", "csv")
        assert "outside,starved" in Path("csv/trials.csv").read_text()
        if may_trace(job.pid):
            [stacks], _ = attached(psutil.Process(job.pid).children()[0].pid, "stacks", 6)
            assert (stacks["level"], stacks["state"], stacks["stages"][0]["name"]) == ("stacks", "starved", "fetch")
            assert stacks["findings"][0]["line"] == line_of("time.sleep(options.load_ms") and stacks["wait_share"] > 0.5
            assert stacks["findings"][0]["code"].startswith("time.sleep") and stacks["latency_ms"]["p50"] is None


def test_a_job_that_keeps_up_and_then_hangs():
    with training(step_ms=300) as job:
        [trial], _ = attached_until(job.pid, "outside", lambda seen: seen[0]["seconds"] > 3 and seen[0]["findings"])
        assert (trial["state"], [each["cause"] for each in trial["findings"]]) == ("keeping_up", ["healthy"])
        with screen("attach", job.pid) as terminal:
            terminal.expect("batches/s", f"pid {job.pid}")
            Path("hang").touch()
            terminal.expect("No batch has come")
            if may_trace(job.pid):
                terminal.expect(line_of("threading.Event().wait"))
            for process in [psutil.Process(job.pid), *psutil.Process(job.pid).children()]:
                process.kill()
            terminal.expect(f"The job (pid {job.pid}) has ended")
            terminal.press("q")
            assert terminal.finish() == 0
        assert findings_of(newest_session().entries()[-1])[0].cause == "stalled"


def test_torchruns_ranks_are_one_job_by_any_of_its_pids():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [enterable_python(), "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]
    with started(*launcher, "--master-addr=127.0.0.1", *job_script(workers=1)) as job:
        state(0), state(1)
        for process in [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]:
            found = job_of(process.pid)
            assert (found.process.pid, [(each.number, each.workers) for each in found.ranks]) == (
                job.pid,
                [(0, 1), (1, 1)],
            )
        trials, _ = attached_until(job.pid, "inside", lambda trials: has_calls_inside(trials, ranks=2))
        assert sorted(each["rank"] for each in trials if each["level"] == "inside" and each["calls"]) == [0, 1]


def test_two_jobs_of_one_allocation_stay_apart(monkeypatch):
    for name, value in {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0"}.items():
        monkeypatch.setenv(name, value)
    with forked(*job_script(workers=1)) as first, forked(*job_script(workers=1)) as second:
        for job in (first, second):
            until(psutil.Process(job.pid).children)
        assert [[rank.process.pid for rank in job_of(job.pid).ranks] for job in (first, second)] == [
            [first.pid],
            [second.pid],
        ]


def test_workers_that_outlive_their_trainer_make_no_job_of_whoever_adopts_them():
    with training(method="forkserver", workers=1) as job:
        family = psutil.Process(job.pid).children(recursive=True)
        assert [each.workers for each in job_of(job.pid).ranks] == [1]
        try:
            for process in family:
                process.suspend()
            job.kill()
            job.wait()
            assert not [found for found in find_jobs() if found.pids & {each.pid for each in family}]
        finally:
            for process in family:
                process.kill()


def test_what_cannot_be_attached_to_gets_a_clear_message():
    with started("sleep", 600) as other:
        assert f"pid {other.pid} (sleep) is not a training job" in refusal("attach", other.pid)
        with pytest.raises(UsageError, match="has ended, and that pid is now another process's"):
            job_of(other.pid, start="1")
    assert "it may have ended" in refusal("attach", other.pid)
    assert "more than 0" in refusal("attach", os.getpid(), "--seconds", "0")


def test_a_level_that_is_not_possible_falls_back_and_says_why(tmp_path, monkeypatch):
    if sys.version_info >= (3, 14):
        pytest.skip("this Python needs no hook")
    python = bare_python()
    with training(python) as job:
        write("env/bin/py-spy", "#!/bin/sh\necho 'Permission Denied: Try running again' >&2; exit 1").chmod(0o755)
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        with started(python, *DLTUI[1:], "attach", job.pid, "--level=inside", "--seconds=1", "--json=-") as command:
            output, said = command.communicate()
        assert [each["level"] for each in json.loads(output)["trials"]] == ["outside"]
        assert "Stacks cannot be read" in said and "dltui hook" in " ".join(said.split())
        assert not list(Path("/tmp").glob(f"dltui-wake-*-{job.pid}*"))


def test_going_inside_keeps_the_line_at_fault():
    def stacks(number):
        entries = newest_session().entries()[number - 1 : number]
        return sum(count for each in entries for count in each.trial.totals().stacks.values())

    with training(load_ms=50, workers=1) as job:
        if not may_trace(job.pid):
            pytest.skip("this user may not trace")
        with screen("attach", str(job.pid)) as terminal:
            terminal.expect(line_of("time.sleep(options.load_ms"))
            terminal.press("i")
            terminal.expect("Go inside")
            seen_before = stacks(1)
            terminal.press("y")
            until(lambda: terminal.read() and stacks(2) >= seen_before)
            before, after = (each.trial.totals().stacks for each in newest_session().entries())
            assert any(key.startswith(LOADING) for key in before.keys() & after.keys())
            terminal.press("6")
            terminal.expect("own output is not seen")
            until(lambda: terminal.read() and newest_session().entries()[1].trial.totals().stages)
        inside = newest_session().entries()[1].trial
        assert {stage.share for stage in stages_of(inside, inside.totals())} == {None}


def choose(terminal, pid):
    """Other tests' jobs are listed too, and must not be attached to. So each key is seen to act before the next."""

    def listed_pids():
        """With the marked one."""
        rows = re.findall(r"^│ (▸| ) +(\d+) ", terminal.read(), re.MULTILINE)
        return [int(each) for _, each in rows], next((int(each) for mark, each in rows if mark == "▸"), None)

    def is_marked():
        pids, marked = listed_pids()
        if marked and marked != pid and pid in pids:
            terminal.press("j" if pids.index(pid) > pids.index(marked) else "k")
            until(lambda: listed_pids()[1] not in (marked, None))
        return marked == pid

    terminal.expect("Training jobs")
    until(is_marked)
    terminal.press("\r")


@cold
def test_from_typing_dltui_to_a_faster_job():
    with training(load_ms=100, workers=1) as job, screen(rows=60) as terminal:
        terminal.expect(str(job.pid))
        assert not Path("home/sessions").exists()
        choose(terminal, job.pid)
        terminal.expect(f"pid {job.pid}", "starved", "batches/s", "To see more")
        terminal.press("t")
        terminal.expect("Tune the running job?", "probe")
        assert not state()["hooks"]
        terminal.press("y")
        terminal.expect("· inside ·", "samples/s")
        until(lambda: terminal.read() and (newest_session().nodes[0].tuning or {}).get("report"))
        engine = psutil.Process(terminal.process.pid).children()[0]
        terminal.press("q")
        assert terminal.finish() == 0 and b"--workers=" in terminal.raw and b"goes on" in terminal.raw
        until(lambda: is_gone(engine))
        assert len(psutil.Process(job.pid).children()) > 1
