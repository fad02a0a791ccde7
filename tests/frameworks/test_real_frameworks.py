"""Each loader library for real: bare, starved and sound."""

import re
import subprocess

import pytest
from jobs import watched
from real_frameworks import FRAMEWORKS, PYTHON_VARIABLE, job_command, job_file, python_for, result_in
from support import PATIENCE_S, newest_session

from dltui.analysis.findings import findings_of

STEPS = 40
OWN_WORDS = {
    "nodes": "num_workers",
    "grain": "num_threads",
    "tfdata": "num_parallel_calls",
    "dali": "py_num_workers",
}
DATALOADER_WORDS = r"\b(DataLoader|persistent_workers|collate_fn|pin_memory|prefetch_factor)\b"


def lines_at_fault(framework):
    """The line that sleeps, and the first of its function."""
    lines = job_file(framework).read_text().splitlines()
    [slow] = [number for number, line in enumerate(lines, 1) if line.endswith("# slow")]
    first = max(number for number, line in enumerate(lines[:slow], 1) if line.lstrip().startswith("def "))
    return {f"{framework}.py:{number}" for number in (slow, first)}


def watch(command):
    """The job's own result, its one trial as it is exported, and that trial's entry."""
    done, [trial] = watched(*command)
    [entry] = newest_session().entries()
    return result_in(done.stdout), trial, entry


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_starved_and_a_sound_job_are_told_apart_and_unharmed(framework):
    if not python_for(framework):
        pytest.skip(f"{PYTHON_VARIABLE} names no Python with the loader libraries")
    if framework == "nodes":
        pytest.importorskip("torchdata.nodes")
    command = job_command(framework, load_ms=0, step_ms=0, steps=STEPS, threads=1)
    bare = result_in(subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE_S).stdout)
    assert bare["torch"] == (framework == "nodes")

    starved, trial, entry = watch(job_command(framework, load_ms=10, step_ms=1, steps=STEPS, threads=1))
    assert starved | {"seconds": 0} == bare | {"seconds": 0}
    assert STEPS / 2 < trial["calls"] <= STEPS
    assert trial["samples"] / trial["calls"] == bare["samples"] / bare["batches"]
    assert trial["state"] == "starved" and trial["stages"]
    assert trial["queues"] or entry.trial.traits["unexposed"]
    found = findings_of(entry)
    assert found[0].line in lines_at_fault(framework)
    assert OWN_WORDS[framework] in found[0].advice and "{n}" not in found[0].advice
    # Where other processes starve the test of cores, a stage may already have threads for them all.
    assert found[0].cause == "cpu_saturated" or re.search(rf"{OWN_WORDS[framework]}=\d", found[0].setting)
    assert found[0].confirmation.line().count("dltui verify --") == 1
    assert not re.search(DATALOADER_WORDS, " ".join(each.evidence + each.advice for each in found))

    sound, trial, entry = watch(job_command(framework, load_ms=0, step_ms=100, steps=STEPS, threads=1))
    assert sound | {"seconds": 0} == bare | {"seconds": 0}
    assert [each.cause for each in findings_of(entry)] == ["healthy"]
