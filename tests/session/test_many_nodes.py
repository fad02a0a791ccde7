"""A job on many nodes: its slowest one, one that is lost, a requeue, and logs that are read while they grow."""

import io
import os
import time
from pathlib import Path

import pandas as pd
import pytest
from simulation import Simulation
from support import until

from dltui.engine.recording import allowance, storage
from dltui.report.exports import FORMATS, export
from dltui.report.jobs import print_job
from dltui.report.summary import summary
from dltui.report.tables import Printer
from dltui.session import holes, latest
from dltui.session.reading import Session
from dltui.ui.session_reader import SessionReader
from dltui.ui.tabs.listings import loader_table

RUN = Path("run")
LOG = RUN / "events-000.log"
STARTED = 1.8e9


def node(number, after_s=0, **options):
    ranks = (2 * number, 2 * number + 1)
    simulation = Simulation(RUN, ranks, started=STARTED + after_s, host=f"node{number}", **options)
    for trial in simulation.waits:
        simulation.record("setup", trial, traits={"world_size": 4}, sites={}, code={})
    return simulation


def on_screen():
    reader = SessionReader(RUN, None)
    return next(snapshot for snapshot, caught_up in iter(reader.snapshot, None) if caught_up)


def table_of(snapshot):
    return ["".join(span.text for span in line) for line in loader_table(snapshot, 80)]


def printed():
    page = io.StringIO()
    print_job(Printer(page), Session.load(RUN), LOG)
    return " ".join(page.getvalue().split())


def test_the_slowest_node_and_rank_are_named_everywhere():
    for number in (0, 1):
        node(number, slow_rank=3).run(10).close()
    job, snapshot = summary(Session.load(RUN))["job"], on_screen()
    assert job["slowest"] == {"rank": 3, "host": "node1"} and (job["ranks_seen"], job["world_size"]) == (4, 4)
    assert "(rank 3 on node1)" in job["verdict"] and "(rank 3 on node1)" in snapshot.focus.answer.headline
    assert job["findings"][0]["evidence"].startswith("Rank 3 on node1 waits") and "(rank 3 on node1)" in printed()
    assert ["node1" in row for row in table_of(snapshot) if "slowest" in row] == [True]


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_node_is_shown_as_lost_and_clears_nothing(lost):
    for number in (0, 1):
        node(number).run(10 if number == lost else 30)
    whole, snapshot, host = summary(Session.load(RUN)), on_screen(), f"node{lost}"
    assert (whole["job"]["state"], whole["job"]["lost_hosts"], whole["job"]["ranks_seen"]) == ("unclear", [host], 2)
    assert {(each["state"], each["findings"][0]["cause"]) for each in whole["trials"]} == {("unclear", "unseen_ranks")}
    assert [each["calls"] for each in whole["trials"] if each["host"] == host] == [1000, 1000]
    assert f"{host} is lost" in str(snapshot.focus.answer) and f"{host} is lost" in snapshot.gaps[0]
    assert (snapshot.t, snapshot.total.ranks) == (30, 2)
    assert [host in row for row in table_of(snapshot) if "lost" in row] == [True, True]


def test_nodes_that_are_killed_together_keep_their_verdict():
    node(0).run(20), node(1).run(19)
    whole = summary(Session.load(RUN))
    assert (whole["job"]["state"], whole["job"]["lost_hosts"]) == ("keeping_up", [])
    assert [(gap["cause"], gap["lost_host"]) for gap in whole["gaps"]] == [("cut_off", None)] * 2


def test_a_node_whose_clock_is_behind_is_neither_lost_nor_an_earlier_start():
    node(0, after_s=-3600).run(10), node(1).run(10)
    for number in (0, 1):
        (RUN / f"engine-{number:03}.json").write_text('{"host": "elsewhere"}')
    whole = summary(Session.load(RUN))
    assert (whole["job"]["state"], whole["job"]["ranks_seen"], whole["gaps"]) == ("keeping_up", 4, [])


def test_a_requeued_job_keeps_every_record_and_is_judged_by_its_last_start():
    for number in (0, 1):
        node(number, slow_rank=3).run(10)
    following = SessionReader(RUN, None)
    following.snapshot()
    for number in (1, 0):
        node(number, after_s=60).run(5).close()
    whole = summary(Session.load(RUN))
    assert [(each["start"], each["calls"]) for each in whole["trials"]] == [(1, 1000)] * 4 + [(2, 500)] * 4
    assert [each["state"] for each in (*whole["job"]["earlier_starts"], whole["job"])] == ["starved", "keeping_up"]
    assert (whole["job"]["seconds"], whole["job"]["steps"], whole["job"]["lost_hosts"]) == (5, 500, [])
    assert "The job has started 2 times" in printed()
    snapshot = next(snapshot for snapshot, caught_up in iter(following.snapshot, None) if caught_up)
    assert (snapshot.t, len(snapshot.trials), snapshot.gaps, snapshot.judged_span) == (5, 4, (), "start 2")
    assert snapshot.focus.answer.state == "keeping_up"
    for form in FORMATS.keys() - {"lerobot"}:
        assert export(Session.load(RUN), Path(form), form)
    rows = pd.read_csv("csv/timeline.csv")
    assert rows.step.iloc[-1] == 1500 and set(rows.samples_per_s[(rows.t_s <= 10) | (rows.t_s > 60)].round()) == {12800}


def test_the_ranks_of_an_earlier_start_do_not_stand_in_for_unseen_ones():
    node(0).run(10).close(), node(1).run(10).close()
    node(0, after_s=60).run(10).close()
    job = summary(Session.load(RUN))["job"]
    assert (job["state"], job["ranks_seen"], job["findings"][0]["cause"]) == ("unclear", 2, "unseen_ranks")


def with_a_hole():
    """Returns the log's bytes as they will be."""
    Simulation(RUN).run(20)
    whole = LOG.read_bytes()
    middle = len(whole) // 2
    LOG.write_bytes(whole[:middle] + bytes(4096) + whole[middle + 4096 :])
    return whole


def calls_and_gaps(session):
    session.read()
    return session.entries()[0].trial.totals().calls, [gap.cause for gap in session.gaps(running=True)]


def test_nul_bytes_in_a_growing_log_are_waited_for():
    whole, session = with_a_hole(), Session(RUN)
    calls, gaps = calls_and_gaps(session)
    assert 0 < calls <= 1000 and gaps == session.gaps() == []
    LOG.write_bytes(whole)
    assert calls_and_gaps(session) == (2000, [])


def test_nul_bytes_that_last_are_passed_and_read_again_once_they_are_filled(monkeypatch):
    whole, session = with_a_hole(), Session(RUN)
    session.read()
    monkeypatch.setattr(holes, "PATIENCE_S", 0)
    calls, gaps = calls_and_gaps(session)
    assert 1000 < calls < 2000 and gaps == ["damage"]
    LOG.write_bytes(whole)
    assert calls_and_gaps(session) == (2000, [])


def test_nul_bytes_in_a_log_that_has_long_stopped_are_damage():
    with_a_hole()
    os.utime(LOG, (0, time.time() - 3600))
    assert calls_and_gaps(Session(RUN))[1] == ["damage"]


@pytest.mark.parametrize("has_parts", [False, True])
def test_a_large_job_opens_from_its_newest_states_and_shows_the_same(has_parts, monkeypatch):
    monkeypatch.setattr(storage, "free_bytes", lambda place: 1 << 30)
    if has_parts:
        monkeypatch.setattr(allowance, "_MOST_FINE_BYTES", 10_000)
    monkeypatch.setattr(latest, "MOST_CHARTED", 2)
    for each in [node(number, slow_rank=3) for number in range(3)]:
        each.run(81)
    whole, spare = Session.load(RUN), Session(RUN, spares_charts=True)
    spare.read()
    assert [(bool(each.part), each.node.has_charts) for each in spare.readers] == [(has_parts, False)] * 3
    assert all(each.skipped_bytes for each in spare.readers) and len(list(RUN.glob("checkpoints-000/*/*.z"))) == 2
    assert [each.trial.totals() for each in spare.entries()] == [each.trial.totals() for each in whole.entries()]
    spare.keep_charts_of(spare.nodes[1])
    spare.read()
    assert [each.charts for each in spare.nodes] == [{}, whole.nodes[1].charts, {}]
    reader = SessionReader(RUN, None)
    snapshot = until(lambda: (shown := reader.snapshot()[0]).series and shown)
    assert (snapshot.focus.row.rank, snapshot.t, snapshot.total.ranks) == (3, 81, 6)
