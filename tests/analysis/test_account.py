"""Where a run's wall time went, on made-up runs."""

import pytest
from made_up_runs import FOR_RANKS, IN_THE_STEP, Box, Loader, Rank, Training, in_function

from dltui.analysis.forecast import Forecasts, parse_changes
from dltui.analysis.job import Job
from dltui.analysis.run import Run
from dltui.model.stack_samples import StepLook
from dltui.report.summary import trial_summary
from dltui.report.whole_run import run_verdict

SAVING = in_function("save")


def seconds_of(entries):
    return {part.name: round(part.seconds) for part in Run(entries).account.parts if part.seconds >= 0.5}


def stepping(extra, steps=200, every=50, step_s=0.1, box=None, number=0, wait_s=0):
    """`extra` are the parts that each so-manieth step has beyond the usual."""
    box = box or Box()
    loader = Loader(Rank(box, number), "train", workers=0)
    for step in range(1, steps + 1):
        loader.call(wait_s, fetch_s=wait_s or 1e-6)
        loader.step((step_s, IN_THE_STEP), *(extra if step % every == 0 else ()))
    loader.report()
    return box


def two_ranks(of_second):
    box = stepping([(5, SAVING)])
    return stepping([(5, of_second)], box=box, number=1).close()


def test_every_second_has_one_part():
    job = Training(fetch_s=0.01, noise=0, checkpoint_every=100, epoch_steps=200, validation_steps=100)
    entries = job.run(120)
    account = Run(entries).account
    parts = {part.name: part for part in account.parts}
    assert sum(part.seconds for part in account.parts) == pytest.approx(entries[0].node.t)
    assert parts["steps"].seconds == pytest.approx(len(job.ends) * 0.1, abs=0.2)
    assert [round(parts[name].seconds) for name in ("start-up", "validation", "waiting for data")] == [5, 15, 8]
    assert (parts["save()"].line, parts["save()"].count) == ("train.py:9", len(job.ends) // 100)


@pytest.mark.parametrize(
    ("look", "name"),
    [
        (SAVING, "save()"),
        (SAVING._replace(functions=("<module>", "main", "save", "upload")), "save()"),
        (SAVING._replace(span="checkpoint"), "checkpoint"),
        (in_function("evaluate")._replace(is_in_model=True), "evaluate()"),
        (IN_THE_STEP._replace(line="train.py:30"), "train.py:30"),
        (IN_THE_STEP._replace(calls=("lib.Trainer.fit", "torch.serialization.save", "io.open")), "torch.save()"),
        (FOR_RANKS, "other ranks"),
        (IN_THE_STEP, None),
        (in_function("update")._replace(is_training=True), None),
        (IN_THE_STEP._replace(line="model.py:3", is_in_model=True), None),
    ],
)
def test_a_pause_is_named_by_where_it_leaves_the_usual_steps(look, name):
    expected = {"steps": 20, name: 12} if name else {"steps": 32}
    assert seconds_of(stepping([(3, look)]).close()) == {"start-up": 5, **expected}


def test_what_every_other_step_does_is_no_pause():
    assert seconds_of(stepping([(0.5, SAVING)], every=2).close()).get("save()", 0) <= 1


def test_batches_that_are_taken_together_do_not_make_their_step_a_pause():
    box = Box()
    loader = Loader(Rank(box), "train", workers=0)
    for step in range(1, 41):
        for _ in range(15):
            loader.call(0)
            loader.step((1e-5, StepLook()))
        parts = [(1.6, in_function("train", "train.py:2"))]
        if step % 10 == 0:
            parts.append((4, SAVING))
        loader.call(0)
        loader.step(*parts)
    loader.report()
    assert seconds_of(box.close()) == {"start-up": 5, "steps": 64, "save()": 16}


@pytest.mark.parametrize("of_second", [FOR_RANKS, IN_THE_STEP._replace(is_training=True)], ids=["barrier", "backward"])
def test_one_ranks_pause_is_the_jobs_and_no_faster_step_shortens_it(of_second):
    entries = two_ranks(of_second)
    assert seconds_of(entries) == {"start-up": 5, "steps": 20, "save()": 20}
    run = Run(entries)
    assert run.incidents == [] and run.account.samples == 2 * 200 * 8
    for entry, name in zip(entries, ("save()", "other ranks"), strict=True):
        shares = {each["name"]: each["share"] for each in trial_summary(entry, [], Job(entries))["time_shares"]}
        assert shares[name] == pytest.approx(0.45, abs=0.06)
        gain = Forecasts().model(Job(entries), entry).predict(parse_changes(["faster.step=2"])).gain
        assert gain == pytest.approx(35 / 25 - 1, abs=0.03)


def test_ranks_with_their_own_pace_each_have_their_own_time():
    box = stepping([], steps=400)
    assert seconds_of(stepping([], box=box, number=1, wait_s=0.1).close()) == {
        "start-up": 5,
        "steps": 30,
        "waiting for data": 10,
    }


@pytest.mark.parametrize("words", ["faster.save()=inf", "faster.save=2 faster.step=2"])
def test_a_shorter_pause_can_be_asked_about(words):
    [entry] = entries = stepping([(5, SAVING)], steps=1000).close()
    predicted = Forecasts().model(Job(entries), entry).predict(parse_changes(words.split()))
    assert (predicted.gain, predicted.samples_per_s) == pytest.approx((1, 80), rel=0.05)


def test_a_healthy_loaders_verdict_points_to_the_pause():
    [finding] = run_verdict(stepping([(5, SAVING)]).close()).findings
    assert (finding.cause, finding.line) == ("healthy", "train.py:9") and "50% of its time in save()" in finding.advice
