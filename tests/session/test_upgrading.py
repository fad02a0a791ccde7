"""What earlier releases stored opens whole and quickly, and gives away no secret."""

import json
import math
import os
import shutil
import zlib
from pathlib import Path

import pytest
from simulation import Simulation
from support import TESTS

from dltui.cli.main import main
from dltui.model.secrets import Redactor
from dltui.report.exports import export
from dltui.report.summary import summary
from dltui.session import checkpoints
from dltui.session.log import frame, unframe
from dltui.session.reading import Session
from dltui.session.state import Failure

RUN = Path("run")
EARLIER = sorted((TESTS / "data/checkpoints").glob("*.z"))
"""Each release saved one of them, in the middle of format-1-job."""
RECORDED = sorted(log.parent for log in (TESTS / "data").glob("**/events-000.log"))
each_release = pytest.mark.parametrize("checkpoint", EARLIER, ids=lambda path: path.name[:8])


def with_checkpoint(checkpoint, edit=lambda state: None):
    shutil.copytree(TESTS / "data/format-1-job", RUN)
    state = json.loads(zlib.decompress(checkpoint.read_bytes()))
    edit(state)
    (RUN / "checkpoints-000").mkdir()
    (RUN / "checkpoints-000" / checkpoint.name).write_bytes(zlib.compress(json.dumps(state).encode()))
    session = Session.load(RUN)
    assert session.readers[0].skipped_bytes
    return session


@each_release
def test_an_earlier_checkpoint_is_used_and_changes_no_figure(checkpoint):
    def rounded(session):
        """The two add their periods up in another order."""
        return json.loads(json.dumps(summary(session)["trials"]), parse_float=lambda text: f"{float(text):.9g}")

    assert rounded(with_checkpoint(checkpoint)) == rounded(Session.load(TESTS / "data/format-1-job"))


@each_release
def test_an_earlier_checkpoint_keeps_its_losses_and_not_its_secrets(checkpoint):
    def edit(state):
        state["command"] = "train --api-key opensesame123"
        state["trials"][0]["source"] = "Data(opensesame123)"
        state["log"].append({"t": 1, "level": "error", "text": "1,200 records were lost while the disk was full."})

    found = summary(with_checkpoint(checkpoint, edit))
    assert found["trials"][0]["source"] == "Data(***)"
    assert [(gap["cause"], gap["records"]) for gap in found["gaps"]] == [("disk_full", 1200)]


def test_thousands_of_checkpoints_are_thinned_evenly():
    RUN.mkdir()
    for number in range(1, 1001):
        (RUN / f"f3080450-{number}-{number}.z").write_bytes(b"x")
    checkpoints._make_room(RUN, 20)
    left = sorted(int(path.name.split("-")[1]) for path in RUN.iterdir())
    assert len(left) == 20 and left[-1] == 1000
    assert max(later - earlier for earlier, later in zip([0, *left], left, strict=False)) <= 100


@pytest.mark.parametrize("folder", RECORDED, ids=lambda folder: folder.name)
def test_redacting_again_changes_nothing_that_is_no_secret(folder):
    session = Session.load(folder)
    before = json.dumps(summary(session))  # As text, 8 and 8.0 differ.
    session.redact_again()
    assert json.dumps(summary(session)) == before


def test_a_saved_state_keeps_undecodable_names_and_odd_numbers():
    name = os.fsdecode(b"caf\xe9.jpg")
    [node] = Session.load(TESTS / "data/format-1-job").nodes
    trial = node.trials[0]
    trial.source = name
    trial.failures.append(Failure("decode", "unreadable", name, name))
    trial.knobs[name] = math.nan
    trial.current.lines[name] = 3
    trial.memory_peak = math.inf
    trial.traits = {"stored_bytes_per_frame": None, "of_a_later_release": -math.inf}
    thawed = checkpoints.thaw(json.loads(checkpoints.freeze(node)), Redactor())
    assert math.isnan(thawed.trials[0].knobs.pop(name))
    del trial.knobs[name]
    assert thawed == node


@pytest.mark.parametrize("damage", [{"t": "soon"}, {"machine": []}, {"attached": "\udc80"}, {"log": [{"t": 1}]}])
def test_a_checkpoint_of_the_wrong_shape_is_passed_over(damage):
    shutil.copytree(TESTS / "data/format-1-job", RUN)
    state = json.loads(zlib.decompress(EARLIER[0].read_bytes())) | damage
    (RUN / "checkpoints-000").mkdir()
    (RUN / "checkpoints-000" / EARLIER[0].name).write_bytes(zlib.compress(json.dumps(state).encode()))
    session = Session.load(RUN)
    assert not session.readers[0].skipped_bytes
    assert summary(session)["trials"] == summary(Session.load(TESTS / "data/format-1-job"))["trials"]


@pytest.mark.parametrize("form", ["csv", "json", "html", "markdown", "brief", "tensorboard", "trace", "speedscope"])
def test_secrets_that_an_earlier_release_recorded_reach_no_export(form):
    token = "hf_" + "x" * 34
    named_first, named_later = "opensesame123", "Zq81xLw0PbEnv3n"
    shutil.copytree(TESTS / "data/recordings/ranks", RUN)
    shutil.copy(TESTS / "data/format-1-job/calls-000.log", RUN)
    log = RUN / "events-000.log"
    lines = list(map(unframe, log.read_bytes().splitlines(keepends=True)))
    lines[0]["command"] = f"train {named_later} --api-key {named_first}"
    for line in lines:
        if line["type"] == "trial":
            line |= {"source": f"Data({token})", "loader": f"train {named_first} {named_later}"}
    lines.insert(-1, {"type": "output", "t": lines[-1]["t"], "lines": [f"api_key={named_later}"]})
    log.write_bytes(b"".join(map(frame, lines)))
    for path in export(Session.load(RUN), Path("out"), form):
        assert not [secret for secret in (token, named_first, named_later) if secret.encode() in path.read_bytes()]


def test_comparing_with_an_earlier_summary_shows_none_of_its_secrets(capsys):
    Simulation(RUN).run(10).close()
    stored = summary(Session.load(RUN))
    stored["trials"][0]["knobs"] |= {"api_key": "opensesame123", "url": "https://data.invalid/opensesame123"}
    Path("stored.json").write_text(json.dumps(stored))
    assert main(["compare", "stored.json", "run"]) == 0
    shown = capsys.readouterr().out
    assert "data.invalid" in shown and "opensesame123" not in shown
