"""What the engine asks of a job's ranks and of the user. The ranks are stand-ins that answer as a probe does."""

import asyncio
import contextlib
import json
import os
from pathlib import Path

import pytest
from driving import asynchronous

from dltui.engine.job import changing
from dltui.engine.job.retune import Retuner
from dltui.engine.job.watch import Job
from dltui.engine.server import Engine
from dltui.model.errors import UsageError
from dltui.session.store import claim_log


class Rank:
    def __init__(self, promise="identical", refusal="", remedy="", batch_bytes=100, is_silent=False):
        self.promise = promise
        self.refusal, self.remedy = refusal, remedy
        self.batch_bytes, self.is_silent = batch_bytes, is_silent
        self.workers, self.requests = 0, []

    def join(self, engine, number):
        self.engine, self.number = engine, number
        self.announce(None)

    def send(self, record):
        self.engine._take({"reporter": f"rank{self.number}", "at": 0, "record": record}, self)

    def announce(self, promise):
        gpus = {"visible": None, "in_bus_order": False, "local_rank": None}
        whose = {"name": "train (Rows)", "source": "train.py", "kind": "dataloader", "pid": os.getpid(), "gpus": gpus}
        whose["own"] = {"workers": 0}
        knobs = {"workers": self.workers}
        self.send({"type": "loader", **whose, "rank": self.number, "knobs": knobs, "cores": 2, "promise": promise})

    def write(self, line):
        self.requests.append(json.loads(line))
        if not self.is_silent:
            asyncio.get_running_loop().call_soon(self.answer)

    def answer(self):
        request = self.requests[-1]
        workers = request["settings"]["workers"]
        when = "now" if self.promise in request["allowed"] else "not yet"
        if self.refusal:
            when = "refused"
        words = {"reason": self.refusal or f"rank {self.number} saw something", "remedy": self.remedy}
        cost = {"batch_bytes": self.batch_bytes, "batch_descriptors": 1}
        self.send(
            {"type": "answer", "request": request["request"], "when": when, "promise": self.promise} | words | cost
        )
        if when == "now":
            self.workers = workers
            self.announce(self.promise)

    def go_back(self):
        refusal = {"when": "refused", "promise": None, "reason": "a worker died", "remedy": ""}
        self.send({"type": "answer", "request": self.requests[-1]["request"], **refusal})
        self.workers = 0
        self.announce(self.promise)


@contextlib.contextmanager
def asking(words=None):
    with pytest.raises(UsageError, match=words) as raised:
        yield raised
    assert raised.value.code == "needs_consent"


@pytest.fixture
def job_of():
    engines = []

    def make(*ranks, changes=False, reorder=False, attachment=None):
        Path("session").mkdir()
        task = {"mode": "run", "allow_changes": changes, "allow_reorder": reorder}
        engine = Engine({"task": task, "command": ["train"], "log": str(claim_log(Path("session"))), "runtime": "."})
        engines.append(engine)
        retuner = Retuner(Job(engine), task, attachment)
        for number, rank in enumerate(ranks):
            rank.join(engine, number)
        return engine, retuner

    yield make
    for engine in engines:
        engine.recorder.close()


def change(engine, workers=4, **consent):
    return engine.on_set({"type": "set", "settings": {"workers": [workers]}, **consent})


@asynchronous
async def test_the_question_names_the_weakest_promise_of_all_ranks_and_a_yes_reaches_no_further(job_of):
    ranks = Rank(), Rank("same_order")
    engine, _ = job_of(*ranks)
    with asking(r"is same_order: the samples.*Rank 1 saw something") as question:
        await change(engine)
    ranks[0].promise = "same_data"
    with asking("is same_data"):
        await change(engine, consent=True, promise=question.value.promise)
    assert [rank.workers for rank in ranks] == [0, 0]
    assert "is same_data" in await change(engine, consent=True, promise="same_data")
    assert [trial.promise for trial in engine.recorder.node.trials] == [None, None, "same_data", "same_order"]


@pytest.mark.parametrize("promise", ["identical", "same_order", "same_data"])
@pytest.mark.parametrize("reorder", [False, True])
@asynchronous
async def test_what_the_options_allow(job_of, promise, reorder):
    engine, _ = job_of(rank := Rank(promise), changes=True, reorder=reorder)
    if promise == "same_data" and not reorder:
        with asking():
            await change(engine)
        assert rank.workers == 0
    else:
        assert f"The change is {promise}" in await change(engine)
        assert rank.workers == 4 and ("same_data" in rank.requests[-1]["allowed"]) == reorder


@asynchronous
async def test_from_outside_one_question_allows_no_reordering(job_of):
    class Attachment:
        is_inside, question = False, " A probe goes in."

        async def enter(self):
            self.is_inside = True

    engine, _ = job_of(rank := Rank("same_data"), attachment=Attachment())
    with asking(r"A probe goes in.*only if it is identical .* or same_order"):
        await change(engine)
    assert not rank.requests
    with asking("is same_data"):
        await change(engine, consent=True)
    assert rank.workers == 0


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (
            {"refusal": "it keeps a counter"},
            r"it keeps a counter\. For the next run, set `DataLoader\(\.\.\., num_workers=4\)`",
        ),
        ({"refusal": "it shares a file", "remedy": "open it in each worker"}, r"itself\. Open it in each worker\."),
        ({"batch_bytes": 1 << 30}, "of memory"),
    ],
)
@asynchronous
async def test_no_rank_is_changed_unless_all_can_be(job_of, second, said):
    ranks = Rank(), Rank(**second)
    engine, _ = job_of(*ranks, changes=True)
    engine.recorder.node.system = {"available": 4 << 30}
    with pytest.raises(UsageError, match=said):
        await change(engine)
    assert not any(request["allowed"] for rank in ranks for request in rank.requests)


@asynchronous
async def test_a_late_answer_changes_nothing(job_of, monkeypatch):
    monkeypatch.setattr(changing, "CHECK_PATIENCE_S", 0)
    engine, retuner = job_of(rank := Rank(is_silent=True), changes=True)
    with pytest.raises(UsageError, match=r"has not answered.*nothing was changed"):
        await change(engine)
    rank.answer()
    assert rank.workers == 0 and retuner.what_stays() == ""


@pytest.mark.parametrize("is_asked", [False, True])
@asynchronous
async def test_what_is_said_to_stay_is_what_is_in_force(job_of, is_asked):
    engine, retuner = job_of(rank := Rank(), changes=True)
    await change(engine)
    assert "runs with workers=4" in retuner.what_stays() and "builds anew" in retuner.what_stays()
    if is_asked:
        assert "the job's own settings" in await change(engine, workers=0)
    else:
        rank.go_back()
    assert retuner.what_stays().startswith("No change is in force")


@asynchronous
async def test_the_trial_after_a_change_knows_the_paths_of_the_lines(job_of):
    rank, paths = Rank(), {"data.py:7": "/job/data.py"}
    engine, _ = job_of(rank, changes=True)
    rank.send({"type": "setup", "traits": {}, "sites": {}, "code": {"data.py:7": "return x"}, "paths": paths})
    await change(engine)
    assert [trial.paths for trial in engine.recorder.node.trials] == [paths, paths]


@pytest.mark.parametrize(("then", "workers"), [(None, 0), ({}, 4), ({"workers": 2}, 2)])
@asynchronous
async def test_leaving_undoes_a_change_that_another_machine_still_has_on_trial(job_of, then, workers):
    _, retuner = job_of(rank := Rank())
    announced = {"loader": "train (Rows)", "allowed": ["identical"]}
    await retuner._relay(announced | {"settings": {"workers": 4}, "is_on_trial": True})
    assert rank.workers == 4
    if then is not None:
        await retuner._relay(announced | {"settings": then})
    await retuner.leave()
    assert rank.workers == workers
