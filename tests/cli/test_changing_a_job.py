"""Changing a real job from another shell and from the screen."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from jobs import finishing, in_background
from support import cli, engine_of, measured_trial, newest_session, refusal, screen, until, write
from warm import cold, warm_processes  # noqa: F401

from dltui.analysis.findings import findings_of
from dltui.engine.outside.observer import Observer
from dltui.engine.system.processes import ProcessTable
from dltui.engine.system.training_jobs import find_jobs

pytestmark = pytest.mark.slow

STARVED = """
    import os, sys, time, torch
    from torch.utils.data import DataLoader

    class Remote(torch.utils.data.Dataset):
        loaded = 0
        def __len__(self):
            return 10**6
        def __getitem__(self, index):
            time.sleep(0.05)
            if sys.argv[1] == "counting":
                self.loaded += 1
                return self.loaded - 1
            if sys.argv[1] == "random":
                torch.rand(())
            return index

    for step, batch in enumerate(DataLoader(Remote(), 2)):
        assert batch.tolist() == [2 * step, 2 * step + 1]
        time.sleep(0.01)
        if os.path.exists("finish"):
            break
"""


def starved(kind):
    return "--", sys.executable, write("starved.py", STARVED), kind


def test_a_job_without_workers_is_given_some_and_has_them_taken_away():
    with in_background("--allow-changes", *starved("plain"), stderr=subprocess.PIPE) as run:
        with finishing():
            measured_trial(1)
            assert "The change is identical" in cli("set", "workers=4").stdout
            assert (measured_trial(2).knobs["workers"], measured_trial(2).promise) == (4, "identical")
            assert "the job's own settings" in cli("set", "workers=0").stdout
            assert measured_trial(3).knobs["workers"] == 0
        assert "identical" in run.stderr.read()
    assert run.returncode == 0
    cli("export", "--out", "out")
    header, first, second, _ = Path("out/trials.csv").read_text().splitlines()
    assert ",promise," in header and "identical" not in first and ",identical," in second


def test_a_tuning_says_why_it_is_refused_and_what_to_type():
    with in_background("--allow-changes", *starved("counting")) as run, finishing():
        measured_trial(1)
        said = refusal("set", "workers=4")
        assert "loaded" in said and "num_workers=4" in said
        said = " ".join(cli("tune", "--session", newest_session().folder).stdout.split())
        assert "The job runs as it did" in said and "loaded" in said and "num_workers=" in said
        (entry,) = newest_session().entries()
        assert not any(finding.settings for finding in findings_of(entry))
        assert "not safe by itself" in findings_of(entry)[0].advice
    assert run.returncode == 0


def test_a_tuning_ends_when_the_job_goes_back_by_itself():
    with in_background("--allow-changes", *starved("plain")) as run, finishing():
        measured_trial(1)
        tuning = [sys.executable, "-m", "dltui", "tune", "--session", newest_session().folder]
        with subprocess.Popen(tuning, stdout=subprocess.PIPE, text=True) as tuner:
            trial = measured_trial(2)
            rows = until(lambda: newest_session().entries()[trial.id - 1].trial.processes[2:])
            for row in rows:
                worker = psutil.Process(row["pid"])
                assert run.pid in [parent.pid for parent in worker.parents()]
                if row["name"].startswith("worker"):
                    worker.kill()
                    break
            said = " ".join(tuner.stdout.read().split())
        assert "The job runs as it did. It went back to its own settings" in said
        until(lambda: newest_session().entries()[-1].trial.knobs["workers"] == 0)
    assert run.returncode == 0


def test_without_the_options_the_screen_asks_and_names_the_promise():
    with screen("run", *starved("random")) as terminal:
        with finishing():
            terminal.expect("samples/s", "◂ 0 ▸")
            assert "--allow-changes --allow-reorder" in refusal("set", "workers=4")
            terminal.press("\x1b[C")
            terminal.expect("Please confirm", "same_data")
            assert len(newest_session().entries()) == 1
            terminal.press("y")
            terminal.expect("trial 2")
            terminal.press("\x1b[C")
            terminal.expect("Please confirm", "workers=2")
            terminal.press("n")
            terminal.expect_gone("Please confirm")
            terminal.press("4")
            terminal.expect("same_data")
        assert terminal.finish() == 0


def test_a_change_is_refused_if_descriptors_would_run_out_or_the_engine_is_frozen():
    code = """
        import os, resource, time, torch
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))
        samples = [{name: torch.zeros(1) for name in range(20)}] * 10**4
        for batch in torch.utils.data.DataLoader(samples, 2, num_workers=1, multiprocessing_context="fork"):
            time.sleep(0.05)
            if os.path.exists("finish"):
                break
    """
    with in_background("--allow-changes", "--", sys.executable, write("wide.py", code)) as run, finishing():
        measured_trial(1)
        assert "ulimit -n" in refusal("set", "prefetch=32")
        engine = engine_of(newest_session())
        engine.suspend()
        try:
            assert "has not answered" in refusal("set", "prefetch=3")
        finally:
            engine.resume()
        cli("set", "prefetch=4")
        assert measured_trial(2).knobs["prefetch"] == 4
    assert run.returncode == 0


@cold
def test_the_jobs_idle_workers_are_not_shown_beside_those_of_a_change():
    script = write("own.py", STARVED.replace("Remote(), 2)", "Remote(), 2, num_workers=1)"))
    with in_background("--allow-changes", "--", sys.executable, script, "plain") as run, finishing():
        measured_trial(1)
        cli("set", "workers=3")
        measured_trial(2)

        def rows():
            return newest_session().entries()[1].trial.processes

        until(lambda: [row["name"] for row in rows()] == ["consumer", "worker 0", "worker 1", "worker 2"])

        def lone_rank_with_three_workers():
            jobs = find_jobs(each.pid for each in psutil.Process(run.pid).children(recursive=True))
            ranks = [rank for job in jobs for rank in job.ranks]
            return [rank.workers for rank in ranks] == [3] and ranks[0]

        assert not Observer(until(lone_rank_with_three_workers).process, ProcessTable()).can_count
