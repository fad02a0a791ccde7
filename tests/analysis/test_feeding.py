"""The verdict comes from what the training itself waits for."""

import pytest
from measurements import measured

from dltui.analysis.findings import findings_of
from dltui.analysis.job import Job
from dltui.analysis.waiting import loader_in_use
from dltui.report.answer import answer_of
from dltui.session.reading import Entry


def beside(inner, wait, name="pipeline (outer)"):
    trial = measured(wait=wait).trial
    trial.id, trial.loader = 2, name
    return Entry(2, trial, inner.node)


@pytest.mark.parametrize("looks", ["aside_thread_looks", "aside_process_looks"])
@pytest.mark.parametrize(("wait", "state"), [(0.01, "keeping_up"), (0.4, "starved")])
def test_the_outer_loader_gives_the_verdict(looks, wait, state):
    inner = measured(wait=0.98, **{looks: 200})
    outer = beside(inner, wait)
    job = Job([inner, outer])
    assert job.main_loader() is outer and loader_in_use([inner, outer]) is outer
    for entry in (inner, outer):
        answer = answer_of(job, entry)
        assert answer.state == state and f" {wait:.0%} " in str(answer)
        assert (findings_of(entry, job)[0].cause == "healthy") == (state == "keeping_up")


def test_a_validation_loader_clears_no_training_loader():
    inner = measured(wait=0.98, aside_thread_looks=200, aside_main_waits=100)
    job = Job([inner, beside(inner, 0, "val (other)")])
    assert "50%" in answer_of(job, job.main_loader()).headline


@pytest.mark.parametrize(
    ("wait", "counts", "state", "words"),
    [
        (0.8, {"aside_held": 40}, "keeping_up", " 0% "),
        (0.98, {"aside_main_learns": 60}, "keeping_up", " 0% "),
        (0.98, {"aside_main_waits": 60}, "starved", "30%"),
        (0.98, {}, "unclear", "dltui.watch()"),
        # In the others, the thread is the training.
        (0.6, {"aside_main_waits": 200, "aside_held": 20}, "starved", "60%"),
        (0.6, {}, "starved", "60%"),
        (0.95, {"aside_learns": 5}, "starved", "95%"),
    ],
)
def test_behind_a_thread_the_main_thread_tells(wait, counts, state, words):
    entry = measured(wait=wait, aside_thread_looks=200, **counts)
    answer = answer_of(Job([entry]), entry)
    assert answer.state == state and words in str(answer)


@pytest.mark.parametrize(("wait", "held", "state"), [(0.5, 0, "starved"), (0.98, 0, "starved"), (0.7, 60, "unclear")])
def test_a_subprocess_is_a_rank_unless_it_is_seen_to_hand_on(wait, held, state):
    entry = measured(wait=wait, aside_process_looks=200, aside_held=held)
    assert answer_of(Job([entry]), entry).state == state


def test_a_second_stream_that_keeps_up_does_not_clear_the_first():
    inner = measured(wait=0.98, aside_thread_looks=200, aside_main_waits=100)
    second = beside(inner, 0.01, "train (other)")
    second.trial.traits = {"iterable": False}
    job = Job([inner, second])
    assert {answer_of(job, each).state for each in (inner, second)} == {"starved"}
