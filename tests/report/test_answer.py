"""The first line about a job, and which loader the screen follows."""

from dataclasses import replace

import pytest
from box import SECONDS, S, box, taking_turns

from dltui.analysis.job import Job
from dltui.analysis.waiting import loader_in_use
from dltui.report.answer import answer_of


def answer(entries, of=0, **options):
    return str(answer_of(Job(entries), entries[of], **options))


def with_another_loader(name, first="train", wait=0.02, **options):
    [main], [other] = box(wait=wait, ranks=1), box(ranks=1, **options)
    main.trial.loader, other.trial.loader = first, name
    return [main, replace(other, number=2, node=main.node)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"wait": 0.41, "gpu": 0.59}, "Waiting for data 41% of the time: 25 minutes of every hour."),
        ({"wait": 0.41}, "Waiting for data 41% of the time: up to 25 minutes of every hour."),
        ({"wait": 0.41, "gpu": 0.8}, "Waiting for data 20% of the time: 12 minutes of every hour."),
        ({"wait": 0.41, "gpu": 0.97}, "Not held back by data: the GPU stays busy through waits of 41% of the time."),
        ({"wait": 0.004}, "Not held back by data: waits are <1% of the time, under a minute of every hour."),
        ({"calls": 2}, "Not yet known whether the job waits for data."),
    ],
)
def test_the_cost_is_what_the_gpu_loses(options, expected):
    assert answer(box(**options)) == expected and len(expected) < 80


def test_ranks_that_take_turns_at_waiting_all_lose_that_time():
    assert answer(taking_turns()).startswith("Waiting for data 87% of the time (any rank):")


def test_a_slow_validation_counts_for_its_part_of_the_job():
    entries = with_another_loader("val (Rows)")
    entries[0].trial.current.counts |= {"gap.wall": SECONDS * S, "gap.away": SECONDS * S}
    entries[1].trial.current.counts |= {"gap.wall": SECONDS * S}
    assert answer(entries) == answer(entries, of=1)
    assert answer(entries).startswith("Waiting for val data 26% of the time")


def test_a_loader_inside_another_is_not_counted_twice():
    assert answer(with_another_loader("loader (Inner)", wait=0.5)).startswith("Waiting for data 50%")


def test_a_hang_says_whose_fault_it_is():
    entries = box(ranks=2)
    entries[0].trial.stepping_since = SECONDS - 70
    assert answer(entries, is_stalled=True).startswith("Stuck, but not for want of data")
    entries[1].trial.waiting_since = SECONDS - 71
    assert answer(entries, is_stalled=True) == "Stuck waiting for data: no batch has come to rank 1 for 1:11."


@pytest.mark.parametrize(
    ("first", "quiet_s", "shown"),
    [("train", 5, "train"), ("train", 30, "other"), ("statistics", 1, "statistics"), ("statistics", 5, "other")],
)
def test_a_finished_loader_is_left_for_the_live_one(first, quiet_s, shown):
    entries = with_another_loader("other", first)
    entries[0].trial.last_call -= quiet_s
    assert loader_in_use(entries).trial.loader == shown
    entries[0].node.closed = True
    assert loader_in_use(entries).trial.loader == first
