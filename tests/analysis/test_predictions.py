"""The model against cases whose answers are known exactly, and the ways to ask it."""

import json
import math
from dataclasses import replace

import pytest
from box import S, box
from driving import asynchronous, live
from measurements import measured
from support import TESTS, bench, cli, refusal, write
from warm import warm_processes  # noqa: F401

from dltui.analysis.forecast import Forecasts, parse_changes
from dltui.analysis.forecast.simulation import DRAWS, Plan, Rank, simulate
from dltui.analysis.job import Job
from dltui.model.errors import UsageError
from dltui.model.histogram import Histogram
from dltui.session.reading import Session
from dltui.session.totals import Tally, UsageTotals

SLEEPER = """
    import time, dltui
    from torch.utils.data import DataLoader
    class Remote:
        def __len__(self):
            return 10**6
        def __getitem__(self, index):
            with dltui.span("read"):
                time.sleep(0.1)
            return index
    def loader():
        return DataLoader(Remote(), 1)
"""


def predict(entries, *changes):
    job = Job(entries)
    return Forecasts().model(job, entries[0]).predict(parse_changes(changes))


def played(cores=64, **settings):
    rank = Rank(
        **{
            "workers": 4,
            "prefetch": 2,
            "computing": 0,
            "blocked": 0.4,
            "loading_cpu": 0,
            "other_cpu": 0,
            "step": 0.01,
            "cores": cores,
            **settings,
        }
    )
    return Plan((rank,), 1, cores)


@pytest.mark.parametrize(
    ("plan", "cycle", "limit"),
    [
        (played(), 0.1, "storage"),
        (played(workers=0), 0.41, "loading"),
        (played(workers=64), 0.01, "step"),
        (played(cores=2, computing=0.4, blocked=0, loading_cpu=0.4), 0.2, "cores"),
        (played(workers=64, sampler=0.05), 0.06, "sampler"),
        (played(workers=64, pin=0.03), 0.03, "pinning"),
        (replace(played(workers=64), epoch_calls=10, epoch_start=1), (1 + 0.4 + 0.1) / 10, "epoch starts"),
        (replace(played(workers=64), floors={"gpu": 0.05}), 0.05, "gpu"),
    ],
)
def test_the_simulation_gives_what_can_be_worked_out_by_hand(plan, cycle, limit):
    outcome = simulate(plan)
    assert (outcome.cycle, outcome.limit) == (pytest.approx(cycle, rel=0.02), limit)


def test_one_slow_batch_holds_the_others_back_unless_enough_are_loaded_ahead():
    tail = played(blocked=0.02, batch_shape=(0.25,) * (DRAWS - 4) + (45.25,) * 4)
    cycles = [
        simulate(replace(tail, ranks=(replace(tail.ranks[0], **change),))).cycle
        for change in ({}, {"prefetch": 64}, {"in_order": False})
    ]
    assert cycles[0] > 0.018 and cycles[1:] == pytest.approx([0.01, 0.01], rel=0.1)


@pytest.mark.parametrize(
    ("changes", "speed_up", "limit"),
    [
        (["workers=3"], 0.5, "workers"),
        (["workers=15"], 8 / 7, "cores"),
        (["workers=15", "cores=256"], 2, "step"),
        (["cores=28"], 0.5, "cores"),
        (["faster.decode=inf"], 2, "step"),
        (["faster.decode=3", "step_ms=10", "cores=128"], 2.8, "workers"),
        (["step_ms=10"], 1, "workers"),
    ],
)
def test_what_if_on_a_box_of_64_cores(changes, speed_up, limit):
    prediction = predict(box(), *changes)
    assert (prediction.samples_per_s, prediction.limit) == (pytest.approx(640 * speed_up, rel=0.04), limit)
    assert prediction.interval[0] < 640 * speed_up < prediction.interval[1]


def test_a_prediction_is_withheld_with_its_reason():
    wandering = box(ranks=1)
    stolen = box()
    young = measured()
    wandering[0].trial.blocks = [(samples, S) for samples in (100, 100, 100, 100, 1200, 1200, 1200, 1200)]
    for entry in stolen:
        entry.trial.current.usage.stolen_s = 2000
    young.trial.current.latency = Histogram.of([10**6])
    reasons = {
        "misses its own baseline": box(load=0.6),
        "other processes take 32.0": box(computing=0.5, delayed=0.5, others=32),
        "hypervisor": stolen,
        "too noisy: the rate": wandering,
        "too little": [young],
    }
    for words, entries in reasons.items():
        prediction = predict(entries, "workers=8")
        assert words in prediction.withheld and prediction.samples_per_s is None
    assert "of memory" in predict(box(), "workers=500").withheld


@pytest.mark.parametrize(
    "change",
    ["workers=-1", "workers=2.5", "prefetch=0", "cores=nan", "step_ms=inf", "faster.x=0", "wrokers=2", "=2", "8"],
)
def test_a_change_that_makes_no_sense_is_refused(change):
    with pytest.raises(UsageError):
        parse_changes([change])


def test_keeping_workers_also_saves_the_cpu_time_of_starting_them():
    entry = measured(workers=8, wait=0.7, computing=0.5)
    totals = entry.trial.current
    totals.epoch_starts, totals.usage = Tally(2, 7 * S), UsageTotals(10, 56, 0, 56)
    totals.counts |= dict.fromkeys(("fetch.wall", "fetch.cpu", "fetch.own_cpu"), 0.1 * S)
    assert predict([entry], "persistent=true").gain == pytest.approx(1 / 0.3 - 1, rel=0.05)


def test_an_unknown_stage_is_refused_with_the_nearest_one():
    assert parse_changes(["faster.decode=inf"]).faster == (("decode", math.inf),)
    with pytest.raises(UsageError, match="did you mean 'decode'"):
        predict(box(), "faster.decod=2")


def stored(name):
    return Session.load(TESTS / "data" / name).entries()


def test_a_session_of_the_first_release_gets_a_prediction():
    prediction = predict(stored("format-1"), "step_ms=5")
    assert (prediction.samples_per_s, prediction.limit) == (pytest.approx(821, rel=0.05), "loading")


@pytest.mark.parametrize(
    ("name", "reason"),
    [("format-1-job", "other processes take 1.5 of 2 cores"), ("format-1-pipeline", "misses its own baseline")],
)
def test_a_session_of_the_first_release_says_why_it_gets_none(name, reason):
    assert reason in predict(stored(name), "step_ms=5").withheld


@pytest.mark.parametrize("name", ["format-1", "format-1-job", "format-1-pipeline"])
def test_no_trial_of_the_first_release_is_left_without_an_answer(name):
    entries = stored(name)
    for entry in entries:
        prediction = Forecasts().model(Job(entries), entry).predict(parse_changes(["step_ms=5"]))
        assert bool(prediction.withheld) != bool(prediction.samples_per_s)


@pytest.mark.slow
@pytest.mark.alone
def test_whatif_on_a_real_session():
    [trial] = bench(f"{write('sleeper.py', SLEEPER)}:loader", "--set", "step_ms=100", "--calls", 12)
    assert "unknown stage" in refusal("whatif", "faster.nothing=2")
    assert "say what would change" in refusal("whatif", "some-session")
    answer = json.loads(cli("whatif", "faster.read=inf", "--json", "-").stdout)
    if "hypervisor" in (answer["withheld"] or ""):
        pytest.skip(answer["withheld"])
    # The read and the step each sleep for 100 ms, so only half of the time is left.
    assert (answer["withheld"], answer["limit"]) == (None, "step")
    assert answer["samples_per_s"] == pytest.approx(2 * trial["samples_per_s"], rel=0.2)


@asynchronous
@pytest.mark.slow
@pytest.mark.alone
async def test_w_asks_the_model_and_changes_nothing():
    async with live(f"{write('sleeper.py', SLEEPER)}:loader") as user:
        await user.until(lambda: user.app.snapshot.focus and user.app.snapshot.focus.findings)
        await user.press("w", "ctrl+shift+a", *"faster.raed=2", "enter")
        await user.expect("What if", "did you mean 'read'")
        await user.press("ctrl+shift+a", *"faster.read=2", "enter")
        await user.expect("This loader would give")
        assert len(user.app.snapshot.trials) == 1
