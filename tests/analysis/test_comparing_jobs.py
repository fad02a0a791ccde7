"""Comparing two jobs whose runs are made up."""

import json
from dataclasses import asdict, replace

import pytest
from made_up_runs import Slowdown, Training

from dltui.analysis.comparing.costs import Costs, IncidentCost, LineShare, PartCost
from dltui.analysis.comparing.moves import Accounts, moved_lines
from dltui.analysis.comparing.of_a_job import _lies_in, costs_of
from dltui.analysis.comparison import Side, compare
from dltui.analysis.run import Incident, Run
from dltui.report.comparing.words import tell
from dltui.report.summary import trial_summary
from dltui.session.loop import PauseTotals
from dltui.session.state import EpochPosition
from dltui.session.totals import Tally


def side(seconds=120, **settings):
    training = Training(**settings)
    entries = training.run(seconds)
    if training.epoch_steps:  # A real probe tells these.
        ended = (len(training.ends) - 1) // training.epoch_steps
        entries[0].trial.current.epoch_starts = Tally(ended, ended * training.epoch_start_s * 1e9)
        entries[1].trial.position = EpochPosition(ended, training.validation_steps, True)
    run = Run(entries)
    main, *others = (trial_summary(entry, (), run.job) for entry in run.job.entries)
    return Side("run", [main], {}, job=costs_of(run), other_loaders=others)


def named(result):
    return [(change["kind"], change["what"]) for change in result["changes"]]


@pytest.mark.parametrize("seconds", [95, 118, 131, 190])
def test_equal_runs_of_any_length_have_no_change(seconds):
    habits = {"checkpoint_every": 250, "checkpoint_s": 10, "epoch_steps": 400, "validation_steps": 100}
    result = compare(side(120, **habits), side(seconds, seed=1, **habits))
    assert (result["verdict"], result["changes"]) == ("unclear", [])
    assert result["ratio"] == pytest.approx(1, abs=0.04)


def test_pauses_are_no_noise_and_a_slower_step_is_named_with_its_line():
    habits = {"checkpoint_every": 100, "checkpoint_s": 5}
    result = compare(side(**habits), side(step_s=0.12, seed=1, **habits))
    assert named(result) == [("part", "steps"), ("line", "train.py:20")]
    low, high = result["interval"]
    assert result["verdict"] == "slower" and low < 15 / 17 < high < 1.12 * low
    steps = result["changes"][0]
    assert list(steps)[:3] == ["what", "a", "b"] and steps["step_ms"] == pytest.approx([100, 120], rel=0.02)
    assert steps["lost_s"] == pytest.approx(0.02 * result["a"]["steps"], rel=0.1)
    assert tell(result).moved[0].pace.startswith("100 ms to 120 ms")


@pytest.mark.parametrize("habit", [{"checkpoint_s": 6}, {"checkpoint_every": 50}])
def test_longer_or_more_checkpoints_are_named_and_the_steps_are_not(habit):
    usual = {"checkpoint_every": 100, "checkpoint_s": 3}
    result = compare(side(**usual), side(seed=1, **usual | habit))
    assert (result["verdict"], named(result)) == ("slower", [("part", "save()")])


def test_a_stage_is_named_only_if_the_job_waited_for_it():
    hidden = compare(side(fetch_s=0.02), side(fetch_s=0.1, seed=1))
    assert (hidden["changes"], hidden["stages"]) == ([], [])
    assert named(compare(side(), side(fetch_s=0.4, seed=1))) == [("part", "waiting for data"), ("stage", "fetch")]


@pytest.mark.parametrize("of", ["reads", "steps"])
def test_an_incident_is_not_blamed_on_a_part(of):
    result = compare(side(), side(seed=1, slowdowns=[Slowdown(40, 80, 10, of)]))
    assert [kind for kind, _ in named(result)] == ["part", "incident"] and named(result)[0][1] == "incidents"
    assert (result["verdict"], result["without_incidents"]["verdict"]) == ("slower", "unclear")
    assert result["changes"][1]["a"] is None and result["changes"][1]["start_s"] == pytest.approx(40, abs=5)
    assert "That comes from incidents" in tell(result).remarks[0]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_hiccups_that_both_runs_have_are_noise(seed):
    result = compare(side(hiccups=0.01, seed=4), side(hiccups=0.01, seed=seed))
    assert (result["verdict"], result["changes"]) == ("unclear", [])


def test_a_slow_beginning_comes_once_however_long_the_run_is():
    cold = [Slowdown(0, 35, 4)]
    result = compare(side(90, slowdowns=cold), side(240, seed=1, slowdowns=cold))
    assert result["changes"] == [] and "warm-up" in [part["what"] for part in result["account"]]


def test_a_pause_that_the_end_cut_off_counts_in_part():
    run = Run(Training(checkpoint_every=100, checkpoint_s=10).run(70))
    loop = run.live.entries[0].trial.loop
    loop.unfinished = {"save()": PauseTotals(5, 1)}
    run.live.entries[0].node.t = loop.until = loop.until + 5
    [saving] = [part for part in costs_of(run).parts if part.name == "save()"]
    assert saving.count == pytest.approx(loop.pauses["save()"].count + 0.5, abs=0.1)


def costs(*parts, steps=1000, samples=8000, incidents=()):
    return Costs(steps, samples, None, [PartCost("steps", "steps", steps / 10), *parts], list(incidents), 0.001, 7)


def moved(a, b):
    accounts = Accounts(a, b, False)
    return [move.larger.name for move in accounts.moves if accounts.has_moved(move)]


@pytest.mark.parametrize(("seconds", "names"), [(8, []), (30, ["start-up"])])
def test_start_up_is_named_only_beyond_chance_and_is_no_part_of_the_ratio(seconds, names):
    a, b = (costs(PartCost("start-up", "start_up", each)) for each in (3, seconds))
    assert moved(a, b) == names and Accounts(a, b, False).gain().value == 1


def test_a_pause_that_the_shorter_run_would_have_met_is_a_change():
    def saving(first_step):
        return costs(PartCost("save()", "pause", 30, count=1, first_step=first_step), steps=1100, samples=8800)

    assert (moved(costs(), saving(500)), moved(costs(), saving(1050))) == (["save()"], [])


def test_a_single_pause_is_an_incident_only_if_the_other_run_has_none():
    incident = IncidentCost(50, 60, 10, "a pause in save() took 10 s", ["save()"])
    once = costs(PartCost("save()", "pause", 10, count=1), incidents=[incident])
    assert moved(costs(), once) == ["incidents"]
    assert moved(costs(PartCost("save()", "pause", 20, count=2)), once) == ["save()"]


def test_larger_batches_are_compared_by_their_samples():
    accounts = Accounts(costs(), costs(samples=16000), False)
    assert (accounts.gain().value, accounts.moves[0].lost_s) == (2, -50)


@pytest.mark.parametrize(
    ("more_tokens", "unit", "ratio"), [(1, "tokens_per_s", 1), (1.06, "samples_per_s", 1), (2, "tokens_per_s", 2)]
)
def test_tokens_that_differ_by_chance_are_no_change(more_tokens, unit, ratio):
    run = side(40)
    a, b = (replace(run, job=replace(run.job, tokens=1e6 * factor)) for factor in (1, more_tokens))
    result = compare(a, b)
    assert (result["unit"], result["ratio"], bool(result["changes"])) == (unit, pytest.approx(ratio), ratio != 1)


def test_a_line_is_known_by_its_text_after_an_edit_has_moved_it():
    def stepping(seconds, first_line, share):
        lines = [
            LineShare(f"t.py:{first_line}", "forward()", share),
            LineShare(f"t.py:{first_line + 1}", "log()", 1 - share),
        ]
        return replace(costs(), parts=[PartCost("steps", "steps", seconds, lines=lines, looks=1000)])

    [move] = Accounts(stepping(100, 5, 0.9), stepping(150, 6, 0.6), False).moves
    [line] = moved_lines(move)
    assert (line.line.line, line.a_s, line.b_s) == ("t.py:7", pytest.approx(10), pytest.approx(60))


def test_the_costs_are_plain_json():
    stored = asdict(side(30).job)
    assert json.loads(json.dumps(stored, allow_nan=False)) == stored


def test_an_incident_is_taken_only_from_its_own_pause():
    pauses = [PartCost(name, "pause", 20, count=2) for name in ("a pause", "save()", "autosave()")]
    incident = Incident(50, 60, 10, "pause", "a pause in autosave() took 10 s")
    assert _lies_in(incident, pauses, []) == ["autosave()"]


def test_an_incident_in_validation_is_not_taken_from_the_trainings_wait():
    parts = [PartCost(name, "data", 20) for name in ("waiting for data", "waiting for validation data")]
    incident = Incident(50, 60, 10, "io_wait", "reads became 7 times slower", loader="val (Data)")
    assert _lies_in(incident, parts, []) == ["waiting for validation data"]


@pytest.mark.parametrize(("code", "is_named"), [("read()", False), ("save()", True)])
def test_incidents_of_the_same_size_are_named_only_if_their_lines_differ(code, is_named):
    def with_one(code):
        incident = IncidentCost(10, 20, 8, "slower", ["steps"], "t.py:1", code)
        return Costs(1000, 8000, None, [PartCost("steps", "steps", 100)], [incident])

    accounts = Accounts(with_one("read()"), with_one(code), False)
    assert [move.a.name for move in accounts.moves if accounts.has_moved(move)] == ["incidents"] * is_named
