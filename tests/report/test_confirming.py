"""The command with which advice ends."""

import io
import os
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from scripted_job import ScriptedJob, steady

from dltui.analysis.findings.confirming import Confirm, Confirmation, confirmation_of
from dltui.analysis.job import Job
from dltui.engine.surroundings.invocation import invocation_of
from dltui.engine.surroundings.subject import Commission, Subject
from dltui.model.commands import Command, is_interactive
from dltui.report.confirmations import without_confirmation
from dltui.report.exports import export
from dltui.report.jobs import print_job
from dltui.report.summary import summary
from dltui.report.tables import Printer
from dltui.session.reading import Entry, Session
from dltui.session.state import Node, Trial
from dltui.ui.tabs.findings import _command

WORDS = ["python", "train.py", "--name", "it's <b>`a`</b>  $run"]
LINE = f"cd '/my job' && dltui verify -- {shlex.join(WORDS)}"


def started(typed, is_interactive=False):
    return {"invocation": {"typed": typed, "folder": "/job", "is_interactive": is_interactive}}


def line_for(*trials, way=Confirm.SAME_BATCHES, mode="run", command="python train.py", **surroundings):
    """That for the last of these trials."""
    node = Node(mode=mode, command=command, surroundings=surroundings)
    fields = [{"kind": "dataloader", **each} for each in trials or [{}]]
    entries = [Entry(number, Trial(number, 0, **each), node) for number, each in enumerate(fields, 1)]
    confirmation = confirmation_of(way, entries[-1], Job(entries))
    return confirmation and confirmation.line()


def session_of(wait_s, **hazard):
    job = ScriptedJob(Path("run"))
    invocation = {"typed": shlex.join(WORDS), "folder": "/my job", "is_interactive": False}
    job.recorder.record({"type": "surroundings", "parts": {"invocation": invocation}})
    if hazard:
        job.record("hazard", 1, **hazard)
    job.play(steady(20, wait_s=wait_s)).close()
    return Session.load(Path("run"))


def test_advice_about_speed_ends_with_verify_wherever_it_is_given():
    session, printed = session_of(wait_s=0.3), io.StringIO()
    advice = summary(session)["job"]["findings"][0]["advice"]
    assert advice.endswith(f": {LINE}") and without_confirmation(advice).endswith("larger files.")
    print_job(Printer(printed), session, Path("run/events-000.log"))
    assert f"    {LINE}" in printed.getvalue().splitlines()
    assert f"```\n{LINE}\n```" in export(session, Path("out"), "markdown")[0].read_text()
    page = export(session, Path("out"), "html")[0].read_text()
    assert "&amp;&amp; dltui verify -- python train.py" in page and "<b>`a`" not in page


def test_spoiled_data_is_checked_and_a_healthy_loader_gets_no_command():
    session = session_of(wait_s=0.001, cause="duplicate_samples", facts={"workers": [0, 1], "share": 1.0})
    spoiled, healthy = summary(session)["job"]["findings"]
    assert spoiled["advice"].endswith(LINE.replace("verify", "check"))
    assert healthy["cause"] == "healthy" and "dltui" not in healthy["advice"]


@pytest.mark.parametrize("typed", ["", "python t.py --key ***", "python -c 'a\nb'", "python " + "x" * 400, "python 'x"])
def test_what_could_not_be_pasted_is_left_to_the_user(typed):
    assert line_for(**started(typed)) == "dltui verify -- COMMAND"


def test_an_older_session_gives_its_command_only_if_that_needed_no_quotes():
    assert line_for() == "dltui verify -- python train.py"
    assert line_for(command="python -c print(1)") == "dltui verify -- COMMAND"


def test_one_machine_does_not_give_the_command_of_a_larger_job():
    assert line_for({"traits": {"world_size": 16}}, **started("torchrun t.py")) == "dltui verify -- COMMAND"


def test_a_notebook_and_a_dataset_have_no_command():
    assert line_for(**started("jupyter lab", is_interactive=True)) is None
    assert line_for(command="/env/bin/python -m ipykernel_launcher -f k.json") is None
    assert line_for({"kind": "images"}, mode="bench") is None
    assert is_interactive(["python", "-i"]) and is_interactive(["python3", "-"])
    assert not any(map(is_interactive, (["python", "-mtrain"], ["python", "-u", "t.py"], ["./train.sh"])))


def test_a_profile_of_a_command_keeps_its_folder_and_its_loader():
    trial = {
        "kind": "command",
        "source": "python t.py",
        "portable": Command("/job", "val", ["python", "t.py"]).location,
    }
    assert line_for(trial, mode="bench") == "cd /job && dltui verify --loader val -- python t.py"
    assert line_for(trial, mode="bench", command="bench -- python t.py --key ***").endswith("-- COMMAND")


@pytest.mark.parametrize(("script", "named"), [("t.py", "val"), ("retrieval.py", "'val (Photos'")])
def test_another_loader_is_named_so_that_no_other_matches(script, named):
    loaders = {"loader": f"train (Photos, {script}:3)"}, {"loader": f"val (Photos, {script}:4)"}
    assert line_for(*loaders) == f"dltui verify --loader {named} -- python train.py"


def test_a_function_is_seen_only_in_the_next_run():
    assert line_for({"kind": "function"}) == "dltui run -- python train.py"


def test_the_lines_on_a_narrow_screen_can_be_pasted_together():
    words = ("python", "train.py", *["--name", "a  b"] * 8)
    confirmation = Confirmation(Confirm.SAME_BATCHES, words, "/my job")

    def rows_of(shown):
        return ["".join(span.text for span in line) for line in _command(shown, 76)]

    rows = rows_of(confirmation)[1:]
    assert len(rows) > 1 and max(map(len, rows)) <= 76
    assert shlex.split("\n".join(rows).replace("\\\n", "")) == shlex.split(confirmation.line())
    far_away = rows_of(replace(confirmation, words=("python", "t.py"), folder="/d" * 50))
    assert far_away[-1] == "dltui verify -- python t.py" and "/d" * 50 in "".join(far_away)
    assert rows_of(replace(confirmation, words=("x" * 90,)))[-1] == "dltui verify -- COMMAND"


@pytest.mark.parametrize("variables", [{}, {"RANK": "1", "WORLD_SIZE": "2"}])
def test_an_attached_job_gives_its_own_python_and_the_folder_that_it_has_left(variables):
    Path("job/bin").mkdir(parents=True)
    folder = Path("job").resolve()
    (folder / "bin/python-of-job").symlink_to(sys.executable)
    (folder / "t.py").write_text("import os\nos.chdir('/')\nprint(flush=True)\ninput()")
    words, environment = ["python-of-job", "t.py", "a b"], {"PATH": f"{folder}/bin", "PWD": str(folder), **variables}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, cwd=folder, env=os.environ | environment, **pipes) as job:
        job.stdout.readline()
        commission = Commission(0, words, "/", "", [], is_profile=False, attached=job.pid)
        found = invocation_of(commission, Subject.of(job.pid))
        with_secrets = invocation_of(replace(commission, has_secrets=True), Subject.of(job.pid))
        job.communicate(b"\n", timeout=60)
    assert found["folder"] == str(folder) and with_secrets["typed"] == ""
    assert shlex.split(found["typed"]) == ([] if variables else [f"{folder}/bin/python-of-job", "t.py", "a b"])
