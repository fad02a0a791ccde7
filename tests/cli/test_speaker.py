"""Which of a session's machines prints the summary."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from dltui.cli.unattended import speaker
from dltui.session.state import Node, Trial


class Machines:
    """A session with a rank on each machine, and a clock that does not wait."""

    def __init__(self, monkeypatch):
        self.folder, self.now, self.running = Path(), 0, []
        self.nodes = [Node(trials=[Trial(1, 0, rank=rank)], closed=True) for rank in range(3)]
        self.readers = [SimpleNamespace(path=Path(f"events-00{at}.log"), node=self.nodes[at]) for at in range(3)]
        monkeypatch.setattr(speaker, "time", self)

    @property
    def closed(self):
        return all(node.closed for node in self.nodes)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def read(self):
        for rank in self.running:
            self.nodes[rank].t = self.now

    def prints(self, rank, may_fail=False):
        log = self.readers[rank].path
        return not speaker.line_in_place_of_summary(self, log, speaker.wait_for_the_others(self, log), may_fail)


@pytest.fixture
def machines(monkeypatch):
    return Machines(monkeypatch)


def test_one_of_the_machines_that_end_together_prints_and_none_waits(machines):
    assert [machines.prints(rank) for rank in range(3)] == [True, False, False]
    assert machines.now == 0


@pytest.mark.parametrize("has_closed", [False, True])
def test_another_prints_if_the_first_is_lost(machines, has_closed):
    machines.nodes[0].closed = has_closed
    assert [machines.prints(1), machines.prints(2)] == [True, False]


@pytest.mark.parametrize("may_fail", [False, True])
def test_the_last_to_end_prints_and_one_that_fails_does_not_count_on_it(machines, may_fail):
    machines.nodes[2].closed, machines.running = False, [2]
    assert [machines.prints(0, may_fail), machines.prints(1, may_fail)] == [may_fail, False]
    machines.nodes[2].closed = True
    assert machines.prints(2)
