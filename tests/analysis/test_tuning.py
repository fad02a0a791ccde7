"""The tuner, intervals and comparison."""

import json
import math
import random
from pathlib import Path

import pytest
from driving import asynchronous, live
from measurements import measured
from support import bench, cli, refusal, write
from warm import warm_processes  # noqa: F401

from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.intervals import Estimate, rate_of_blocks, ratio
from dltui.analysis.tuning import Search
from dltui.report.verdicts import tuning_lines
from dltui.workloads.dataloader_knobs import LOADER_KNOBS

# The gain is in the size of an item and not in its time, so no load on the machine can hide it.
THREADED = """
    import time

    def loader(threads=1):
        while not time.sleep(0.04):
            yield [0] * (200 * min(threads, 8) - 199)
"""


def search(computing, start, available=1e12, also=(), epoch_calls=None, budget_s=60):
    """On a model of eight cores, where a worker gives 100 samples a second if it gets the CPU that it wants."""
    steps, proposals = Search(budget_s, also).run(), []
    proposal = next(steps)
    try:
        while True:
            proposals.append(proposal.changes)
            knobs = (
                {knob.name: knob.default for knob in LOADER_KNOBS}
                | {"workers": start, "persistent": False}
                | proposal.changes
            )
            workers = max(1, knobs["workers"])
            share = min(1, 8 / (workers * computing))
            entry = measured(workers, wait=0.99, computing=computing * share, delayed=1 - share)
            entry.trial.knobs, entry.trial.declared = knobs, [knob.pack() for knob in LOADER_KNOBS]
            entry.trial.current.samples = round(1000 * workers * share)
            entry.trial.blocks = [(entry.trial.current.samples / 8, 1.25e9)] * 8
            entry.trial.epoch_calls, entry.trial.first_samples_s = epoch_calls, [Evidence(entry).batch_s + 1]
            entry.trial.measuring_since = entry.trial.began = 9
            entry.trial.began -= 0 if proposals[1:] else 8  # the first one imports the libraries
            entry.node.system = {"available": available}
            proposal = steps.send(entry)
    except StopIteration as finished:
        return finished.value, proposals


def test_cpu_work_gets_the_cores_and_no_more():
    result, proposals = search(computing=1, start=1)
    assert result.changes == {"workers": 8} and proposals[-2:] == [{}, {"workers": 8}]
    assert search(computing=1, start=7)[1][-4:] == [{}, {"workers": 8}, {"workers": 8}, {}]  # a closer call
    assert "num_workers=8" in tuning_lines(result, "images")[-1]
    assert not any("batch_size" in changes for changes in proposals)
    assert any("batch_size" in changes for changes in search(1, 1, also=["batch_size"])[1])


def test_slow_storage_goes_past_the_cores_as_far_as_memory_allows():
    assert 78 <= search(computing=0.1, start=2)[0].changes["workers"] <= 90
    assert 8 < search(computing=0.1, start=2, available=2e9)[0].changes["workers"] < 25


def test_the_cheapest_of_equals_wins_and_a_good_start_stays():
    assert search(computing=1, start=32)[0].changes["workers"] <= 9
    result, _ = search(computing=1, start=8)
    assert result.changes == {} and tuning_lines(result, "images")[0].startswith("Nothing beats")


def test_workers_are_kept_where_starting_them_costs_a_part_of_an_epoch():
    result, _ = search(computing=1, start=1, epoch_calls=100)
    assert result.changes == {"workers": 8, "persistent": True}
    assert "persistent_workers=True" in tuning_lines(result, "images")[-1]
    assert search(computing=1, start=1, epoch_calls=10_000)[0].changes == {"workers": 8}


def test_a_short_budget_is_used_and_one_too_short_is_named():
    assert search(computing=1, start=1, budget_s=10)[0].changes == {"workers": 8}
    assert "budget ended the search" in tuning_lines(search(computing=1, start=1, budget_s=2)[0], "images")[-1]


@pytest.mark.slow
def test_tune_on_a_real_loader():
    done = cli("tune", f"{write('threaded.py', THREADED)}:loader", "--budget", 120, "--json", "-")
    threads = json.loads(done.stdout)["best"]["threads"]
    assert threads > 1 and f"threads = {threads}" in done.stderr


SPOILED = """
    import time, torch
    class Records:
        def __init__(self):
            self.file = open(__file__, "rb", buffering=0)
        def __len__(self):
            return 400
        def __getitem__(self, index):
            self.file.seek(index), time.sleep(0.002)
            return index, len(self.file.read(1))
"""


@pytest.mark.slow
def test_tune_gives_no_workers_to_a_dataset_that_they_would_spoil():
    done = cli("tune", f"{write('spoiled.py', SPOILED)}:Records", "--budget", 120, "--json", "-")
    assert json.loads(done.stdout)["best"]["workers"] == 0
    assert "The workers were left alone" in done.stderr and "Open it in each worker" in " ".join(done.stderr.split())


@asynchronous
@pytest.mark.slow
async def test_t_tunes_in_the_dashboard_and_goes_on_with_the_winner():
    async with live(f"{write('threaded.py', THREADED)}:loader") as user:
        await user.measured(1)
        await user.press("t", "5")
        await user.expect("The tuner's result", "threads = ")
        await user.until(lambda: user.app.snapshot.focus.row.status == "measuring" and not user.app.snapshot.activity)
        assert user.app.snapshot.focus.row.knobs["threads"] > 1


def correlated_run(chance, slowdown=1.0):
    """Each stretch is much like the last."""
    level, blocks = chance.gauss(0, 0.04), []
    for _ in range(200):
        level = 0.9 * level + chance.gauss(0, 0.04 * math.sqrt(1 - 0.81))
        blocks.append((32, 5e7 * slowdown * math.exp(level)))
    return rate_of_blocks(blocks)


@pytest.mark.parametrize(("slowdown", "least", "most"), [(1, 0, 0.05), (1 / 0.9, 0.9, 1)])
def test_intervals_respect_correlation(slowdown, least, most):
    chance = random.Random(0)
    claims = [ratio(correlated_run(chance), correlated_run(chance, slowdown)).verdict != "unclear" for _ in range(400)]
    assert least <= sum(claims) / len(claims) <= most


def test_time_that_a_hypervisor_took_from_one_run_is_no_slowdown():
    def verdict(stolen_before, stolen_after):
        return ratio(Estimate(100, 0.01, 7, stolen_before), Estimate(90, 0.01, 7, stolen_after)).verdict

    assert [verdict(0, 0), verdict(0.2, 0.2), verdict(0, 0.2)] == ["slower", "slower", "unclear"]


@pytest.mark.slow
def test_compare_and_its_gate():
    code = """
        import time, dltui
        def loader(ms=2):
            while True:
                with dltui.span("read"):
                    time.sleep(ms / 1000)
                yield [0] * (3600 // ms**2)  # No pause of the machine's can hide such a difference.
    """
    source = f"{write('reads.py', code)}:loader"
    cli("bench", source, "--calls", 200, "--json", "a.json")
    bench(source, "--set", "ms=60", "--calls", 24)
    newest = json.loads(cli("sessions", "--json", "-").stdout)["sessions"][-1]["name"]
    result = json.loads(cli("compare", "a.json", newest, "--fail-under", 0.9, "--json", "-", status=3).stdout)
    assert result["verdict"] == "slower" and result["interval"][0] < result["ratio"] < result["interval"][1]
    assert (result["settings"], result["machine"], result["stages"][0]["name"]) == ({"ms": [2, 60]}, {}, "read")
    assert "No clear difference" in cli("compare", f"{newest}:1", newest, "--fail-under", 0.9).stdout
    Path("other.json").write_text("[]")
    assert "not a summary" in refusal("compare", "a.json", "other.json")
