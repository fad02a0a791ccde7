"""What is said of a job on several nodes holds for this start, this rank and this way in."""

import io
from pathlib import Path
from types import SimpleNamespace

import pytest
from simulation import Simulation

from dltui.analysis.findings import findings_of
from dltui.analysis.findings.evidence import Evidence
from dltui.cli import attach_job
from dltui.engine.job.tuner import JobTuner
from dltui.model.errors import UsageError
from dltui.report.jobs import print_job
from dltui.report.summary import summary
from dltui.report.tables import Printer
from dltui.session.reading import Session

RUN = Path("run")
STARTED = 1.8e9
TRIAL = {"type": "trial", "source": "Data", "kind": "dataloader", "rank": 0, "loader": "train"}


def printed(session):
    page = io.StringIO()
    print_job(Printer(page), session, None)
    return " ".join(page.getvalue().split())


def tuned_start():
    first = Simulation(RUN).run(3)
    first.record("end", 1, status="done")
    first.recorder.begin_trial(TRIAL | {"knobs": {"workers": 4}, "promise": "identical"})
    first.recorder.notice("train runs with workers=4 from its next batch.")
    tuning = {"best": {"workers": 4}, "report": ["The job now runs with workers=4."]}
    first.recorder.record({"type": "activity", "activity": "", "tuning": tuning})
    first.run(0.5)


def test_a_tuning_is_told_as_current_only_in_its_own_start():
    tuned_start()
    session = Session.load(RUN)
    assert "now runs with workers=4" in printed(session) and "carry over" not in printed(session)
    Simulation(RUN, started=STARTED + 60).run(3).close()
    session = Session.load(RUN)
    assert "runs with" not in printed(session) and "best" not in summary(session)
    assert "An earlier start was changed to workers=4 while it ran. That did not carry over" in printed(session)

    session.nodes[0].slurm_job, session.nodes[1].slurm_job = 1, 2
    assert "Slurm job 1, which used this folder before, was changed to workers=4" in printed(session)
    assert "started 2 times" not in printed(session)

    session.nodes[1].trials[0].knobs = {"workers": 4}
    assert "carry over" not in printed(session)


def test_a_tuner_does_not_take_the_ranks_of_other_logs_for_unseen():
    node = Simulation(RUN)
    node.record("setup", 1, traits={"world_size": 2}, sites={}, code={})
    node.run(10).close()
    facts = Evidence(Session.load(RUN).entries()[0])
    assert [each.cause for each in findings_of(facts.entry, facts.job)] == ["unseen_ranks"]
    assert JobTuner._remaining_advice(SimpleNamespace(_evidence=lambda: facts)) is None


@pytest.mark.parametrize("is_requeued", [False, True])
def test_a_job_that_has_just_started_has_used_no_loader_yet(is_requeued):
    job = SimpleNamespace(id="7")
    if is_requeued:
        tuned_start()
        attach_job._check_it_has_begun(job, RUN)
    Simulation(RUN, ranks=(), started=STARTED + 60).run(1)
    with pytest.raises(UsageError, match="no loader has been used yet in job 7"):
        attach_job._check_it_has_begun(job, RUN)


def from_outside(batches=(40, 40), can_enter=True):
    """In 4 s, rank 1 waits in 98 of 100 stacks, and rank 0 in none."""
    for rank in (0, 1):
        node = Simulation(RUN, ranks=(), host=f"node{rank}")
        node.recorder.record({"type": "reach", "level": "stacks", "more": "", "can_enter": can_enter})
        trial = node.recorder.begin_trial(TRIAL | {"rank": rank, "level": "stacks", "knobs": {"workers": 1}})
        node.record("measuring", trial.id)
        node.t = 4.5
        node.record("end", trial.id, status="done")
        node.close()
    session = Session.load(RUN)
    for entry, waiting, count in zip(session.entries(), (0, 98), batches, strict=True):
        counts = {"seen.watched": 4e9, "seen.ns": 4e9, "seen.batches": count}
        entry.trial.current.counts.update(counts | {"spied.stacks": 100, "spied.waiting": waiting})
    return session


def test_a_rank_that_waits_for_a_starved_one_is_held_up():
    text = printed(from_outside())
    assert "held up 0%" in text and "starved 98%" in text


@pytest.mark.parametrize("batches", [(40, 40), (40, 30), (0, 40)])
def test_the_account_from_outside_has_the_wait_of_the_verdict(batches):
    text = printed(from_outside(batches))
    assert "Waited for data 98% of the time (rank 1 on node1)" in text
    assert "The job's time: waiting for data 98%, steps and pauses 2%, of" in text


@pytest.mark.parametrize(
    ("can_enter", "ending"), [(True, "2. Tuning (t) does it without a restart."), (False, "2 for the next run.")]
)
def test_a_tuning_is_offered_only_where_dltui_can_go_inside(can_enter, ending):
    advice = Evidence(from_outside(can_enter=can_enter).entries()[1]).how_to_set("workers", 2)
    assert advice == f"Raise num_workers from 1 to about {ending}"
