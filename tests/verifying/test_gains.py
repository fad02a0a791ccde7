"""The loader's and the job's gain, from made-up times."""

from pathlib import Path

import pytest
from scripted_job import ScriptedJob, steady

from dltui.analysis.job import Job
from dltui.analysis.verifying import speed
from dltui.session.reading import Session
from dltui.trial.verifying.timing import lap_of


def pace(batch_s, workers=0, start_s=0.0, yardstick_s=0.03, crowding=1.0):
    laps = [{"start_s": start_s, "batch_s": batch_s * each, "is_whole": True} for each in (0.99, 1, 1.01)]
    timing = {"laps": laps, "yardstick_s": yardstick_s, "crowding": crowding}
    return speed.pace_of([{"timing": timing, "workers": workers, "epochs": [{"sizes": [1, 1]}]}])


def test_waves_of_workers_and_the_start_of_a_long_epoch_do_not_bend_the_pace():
    arrivals = [0.5 + wave for wave in (1, 2, 3) for _ in range(4)]
    lap = lap_of(arrivals, 3.5, workers=4, in_epoch=1000)
    assert lap == {"batch_s": 0.25, "start_s": pytest.approx(0.5 / 1000), "is_whole": False}
    whole = lap_of(arrivals, 3.5, workers=4, in_epoch=12)
    assert whole["is_whole"] and 12 * (whole["start_s"] + whole["batch_s"]) == pytest.approx(3.5)


def test_the_noise_of_a_shared_machine_is_no_gain():
    assert not speed.loader_gain(pace(0.127), pace(0.1)).is_clear
    assert not speed.loader_gain(pace(0.2, yardstick_s=0.06), pace(0.1)).is_clear
    assert not speed.loader_gain(pace(0.2, crowding=2), pace(0.1)).is_clear
    gain = speed.loader_gain(pace(0.2), pace(0.1))
    assert gain.is_clear and gain.interval[0] < gain.value == pytest.approx(1)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (pace(0.02), pace(0.02 / 349), 0.2),
        (pace(0.05), pace(0.05, workers=1), 0.5),
        (pace(0.05, workers=2), pace(0.01, workers=2), 0),
        (pace(0.05, workers=2, start_s=0.1), pace(0.05, workers=2), 1),
        (pace(0.05, workers=2), pace(0.2, workers=2), -0.5),
    ],
)
def test_a_job_gains_only_what_it_waited(before, after, expected):
    watched = speed.Watched(step_s=0.1, lost_s=before.waiting_s(0.1), presence=1)
    gain = speed.job_gain(watched, before, after, speed.loader_gain(before, after), was_unedited=True)
    assert gain.value == pytest.approx(expected, abs=0.01)
    assert gain.interval[0] <= gain.value <= gain.interval[1]


def test_the_step_is_taken_from_a_watched_job():
    ScriptedJob(Path("run")).play(steady(20, wait_s=0.3)).close()
    job = Job(Session.load(Path("run")).entries())
    watched = speed.watched_in(job, "")
    assert watched.lost_s / (watched.lost_s + watched.step_s) == pytest.approx(job.loss(job.main_loader()).lost)
    assert speed.watched_in(job, "no such loader") is None
