"""What is recorded of a run's surroundings, and what is said to differ between two runs."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from simulation import Simulation
from support import cli, write

from dltui.analysis.surroundings import Difference, described, differences, unknown
from dltui.engine.surroundings import open_files
from dltui.engine.surroundings.marks import Marker, key_in
from dltui.engine.surroundings.subject import Commission, Round, Subject
from dltui.engine.surroundings.surveyor import Survey
from dltui.engine.surroundings.watch import SurroundingsWatch
from dltui.session.reading import Session

OLD_SESSIONS = sorted(path.parent for path in Path(__file__).parents[1].glob("data/format-1*/**/events-000.log"))


@pytest.fixture(autouse=True)
def fixed_key():
    """With a random one, two values would now and then have the same mark."""
    Path("key").write_bytes(bytes(range(100, 132)))
    Path("key").chmod(0o600)


def later():
    """A moment after every file that has been written, and before every one that will be."""
    time.sleep(0.02)
    moment = time.time()
    time.sleep(0.02)
    return moment


def surveyed(environment=None, own=None, during=None, key="key", seconds=10, python="3.11.7", **seen):
    """A session of `python train.py` in the folder `project`."""
    folder, started = Path("project").absolute(), later()
    folder.mkdir(exist_ok=True)
    command, environment = ["python", "train.py"], {"HOME": "/home/me", **(environment or {})}
    subject = Subject(os.getpid(), started, command, str(folder), "", environment, python, environment | (own or {}))
    survey = Survey(Commission(started, command, str(folder), str(Path(key).absolute()), [], False), subject)
    run = Simulation(Path(f"session-{time.monotonic_ns()}"))
    for parts in survey.make(Round(subject, **seen)):
        run.recorder.record({"type": "surroundings", "parts": parts})
    if during:
        during()
    for parts in survey.make(Round(is_last=True)):
        run.recorder.record({"type": "surroundings", "parts": parts})
    run.run(seconds).close()
    return Session.load(run.recorder._folder)


def said(a, b):
    found = differences(a, b)
    assert found == differences(json.loads(json.dumps(described(a))), b)
    return {each.what: (each.a, each.b) for each in found}


def put(path, text=""):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


def imports(*modules, version=None, is_users=False):
    return {file: {"module": name, "file": file, "version": version, "is_users": is_users} for name, file in modules}


def git(*words):
    command = ["git", "-C", "project", "-c", "user.name=a", "-c", "user.email=a@example.invalid", *words]
    return subprocess.check_output(command, text=True, env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}).strip()


def committed(**files):
    for name, text in files.items():
        put(f"project/{name.replace('_', '.')}", text)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Change")
    return git("rev-parse", "HEAD")[:12]


def launched(number):
    """What a login, Slurm, torchrun and dltui give each run afresh."""
    return {
        "SSH_CONNECTION": f"10.0.0.1 5{number} 10.0.0.2 22",
        "TMUX_PANE": f"%{number}",
        "SLURM_JOB_ID": f"7700{number}",
        "SLURM_CPUS_PER_TASK": "8",
        "SCRATCH": f"/scratch/7700{number}",
        "WORK": f"/tmp/tmp.abcdefghi{number}",
        "MASTER_PORT": f"2950{number}",
        "TORCHELASTIC_RUN_ID": f"run-{number}",
        "TORCHELASTIC_ERROR_FILE": f"/tmp/torchelastic_{number}/error.json",
        "DLTUI_WATCH": f"/tmp/dltui-{number}/probe",
        "PYTHONPATH": f"/tmp/dltui-{number}/dltui/probe/boot:/code",
    }


def test_equal_runs_do_not_differ():
    a, b = (surveyed(launched(n), own={"PL_GLOBAL_SEED": f"48151{n}", "MODE": "fast"}) for n in (1, 2))
    assert said(a, b) == {} and unknown(a, b) == []


def test_variables_are_named_and_only_harmless_values_are_kept(monkeypatch):
    monkeypatch.setattr("dltui.engine.surroundings.marks._boot_id", lambda: b"one boot")
    a = surveyed({"STEP": "plain-one", "API_TOKEN": "first-word", "OMP_NUM_THREADS": "1", "GONE": "x"})
    changed = {"STEP": "plain-two", "API_TOKEN": "other-word", "OMP_NUM_THREADS": "8", "CUDA_LAUNCH_BLOCKING": "1"}
    b = surveyed(changed | {"NCCL_EXTRA": "not-a-number"}, own={"FROM_DOTENV": "on"})
    assert said(a, b) == {
        "variable API_TOKEN": ("set", "set, another value"),
        "variable STEP": ("set", "set, another value"),
        "variable CUDA_LAUNCH_BLOCKING": (None, "1"),
        "variable FROM_DOTENV": (None, "set"),
        "variable GONE": ("set", None),
        "variable NCCL_EXTRA": (None, "set"),
        "variable OMP_NUM_THREADS": ("1", "8"),
    }
    stored = b"".join(file.read_bytes() for each in (a, b) for file in each.folder.iterdir() if file.is_file())
    for secret in (b"plain-", b"-word", b"not-a-number", Path("key").read_bytes().hex().encode()):
        assert secret not in stored


def test_values_that_were_marked_with_another_key_are_unknown():
    a, b = surveyed({"STEP": "1", "ONLY": "1"}), surveyed({"STEP": "2"}, key="other key")
    assert said(a, b) == {"variable ONLY": ("set", None)}
    assert unknown(a, b) == ["the values of HOME, STEP, which were recorded with different keys"]


def test_a_copied_key_does_not_test_a_guess_at_a_secret(monkeypatch):
    key = key_in(Path("key"))
    here = Marker(key)
    monkeypatch.setattr("dltui.engine.surroundings.marks._boot_id", lambda: b"another boot")
    elsewhere = Marker(key)
    assert here.mark("STEP", b"1") == elsewhere.mark("STEP", b"1")
    assert here.mark("PIN", b"1234", is_secret=True) != elsewhere.mark("PIN", b"1234", is_secret=True)


def test_nor_at_a_secret_within_an_ordinary_variable_or_settings_file(monkeypatch):
    put("project/plain.yaml", "rate: 0.1")
    put("project/store.yaml", "user: me\npassword: sesame")
    environment = {
        "STEP": "1",
        "DB": "host=a password=x",
        "dbPass": "x",
        "MY_TOKEN": "opensesame",
        "AS": "me:opensesame",
    }
    a = surveyed(environment)
    monkeypatch.setattr("dltui.engine.surroundings.marks._boot_id", lambda: b"another boot")
    assert unknown(a, surveyed(environment)) == [
        "the text of store.yaml",
        "the values of AS, DB, MY_TOKEN, dbPass, which were recorded with different keys",
    ]


def test_a_key_that_others_can_read_is_not_used():
    file = Path("new/key")
    key = key_in(file)
    assert key_in(file) == key and file.stat().st_mode & 0o777 == 0o600
    file.chmod(0o644)
    assert key_in(file) != key


def installed(folder, version):
    put(f"{folder}/site-packages/Pillow-{version}.dist-info/RECORD", "PIL/__init__.py,,\n")
    return imports(("PIL", put(f"{folder}/site-packages/PIL/__init__.py")))


def test_versions_come_from_the_jobs_own_environment():
    loose = ("loose", put("elsewhere/loose.py"))
    early, late = imports(("early", put("x/early.py")), version="1"), imports(("late", put("x/late.py")), version="1")
    a = surveyed(early_imports=installed("old", "9.0") | imports(loose, version="1.0"), imports=late)
    b = surveyed(python="3.10.4", early_imports=installed("new", "10.1") | imports(loose, version="2.0") | early)
    assert said(a, b) == {
        "Python": ("3.11.7", "3.10.4"),
        "package early": (None, "1"),
        "package loose": ("1.0", "2.0"),
        "package pillow": ("9.0", "10.1"),
    }


def test_a_package_that_was_replaced_under_the_job_is_unknown():
    a, newer = surveyed(imports=installed("old", "9.0")), installed("new", "10.1")
    os.utime("new/site-packages/Pillow-10.1.dist-info", (time.time() + 3600,) * 2)
    b = surveyed(imports=newer)
    assert said(a, b) == {} and unknown(a, b) == ["the version of pillow, which was replaced while a job ran"]


def test_edits_are_named_outside_a_repository_and_also_if_made_while_the_jobs_ran():
    put("project/train.py", "one")
    put("project/settings.yaml", "one")
    helper = imports(("helper", put("project/lib/helper.py", "one")), is_users=True)
    a = surveyed(imports=helper, during=lambda: put("project/train.py", "two"))
    put("project/settings.yaml", "two")
    put("project/lib/helper.py", "two")
    b = surveyed(imports=helper, during=lambda: put("project/train.py", "three"))
    assert list(said(a, b)) == ["file lib/helper.py", "file settings.yaml", "file train.py"]


def test_the_commit_and_the_edits_are_named_and_the_jobs_outputs_are_not():
    first = committed(train_py="one", kernel_cu="one", results_csv="")

    def train():
        put("project/results.csv", str(time.time()))
        put(f"project/runs/{time.time()}.pt")

    a, b, c = (surveyed(during=train) for _ in range(3))
    assert said(a, b) == said(b, c) == {} and unknown(a, b) == []
    put("project/kernel.cu", "two")
    assert said(c, surveyed(during=train)) == {"file kernel.cu": ("as committed", "edited")}
    second = committed()
    assert said(c, surveyed(during=train)) == {"git commit": (first, second)}


def test_git_writes_nothing_and_runs_no_program_of_the_repository():
    committed(train_py="one", same_txt="one", _gitattributes="* filter=own")
    program = put("program", f"#!/bin/sh\ntouch {Path('has-run').absolute()}\ncat\n")
    os.chmod(program, 0o755)
    for name in ("core.fsmonitor", "filter.own.clean", "filter.own.process"):
        git("config", name, program)
    git("config", "filter.own.required", "true")
    Path("project/.git/hooks").mkdir(exist_ok=True)
    os.link(program, "project/.git/hooks/post-index-change")
    put("project/train.py", "two")
    os.utime("project/same.txt", (1, 1))
    before = {path: path.stat().st_mtime_ns for path in Path("project").rglob("*")}
    files = surveyed().nodes[0].surroundings["project"]["files"]
    assert [file["name"] for file in files if file["is_edited"]] == ["train.py"]
    assert {path: path.stat().st_mtime_ns for path in Path("project").rglob("*")} == before
    assert not Path("has-run").exists()


def pictures(folder, classes):
    return [put(f"{folder}/class{number}/a.jpg") for number in classes]


def test_places_are_folders_and_chance_makes_no_difference():
    stray = put("fonts/a.ttf")
    local, remote = pictures("local", range(40)), pictures("remote", range(8))
    a, b = surveyed(opened=[*local[:30], stray]), surveyed(opened=local[32:])
    assert said(a, b) == said(b, a) == {}
    assert said(surveyed(opened=local[:8]), b) == {}
    ((old, new),) = said(a, surveyed(opened=remote)).values()
    assert (old, new) == (str(Path("local").absolute()), str(Path("remote").absolute()))


def test_a_place_that_the_other_run_had_no_time_for_makes_no_difference():
    training, validation = pictures("train", [0]) * 50, pictures("validation", [0]) * 50
    long, short = described(surveyed(opened=training + validation, seconds=2)), surveyed(opened=training, seconds=2)
    assert [each.what for each in differences(long, short)] == ["places read"]
    long["machines"][0]["around"]["places"][1]["since"] = 600
    assert differences(long, short) == []


def test_what_a_job_writes_for_itself_is_no_other_place():
    a, b = (surveyed(opened=[f"{Path.cwd()}/tmp{number}/gone.npy"] * 30) for number in (1, 2))
    assert a.nodes[0].surroundings["places"] and said(a, b) == {}


def test_addresses_lose_their_credentials_and_queries():
    names = [
        "https://me:sesame@data.invalid/set/a.tar?Expires=1&X=sesame",
        "s3://me:se/same@bucket/a.tar",
        "a text.txt",
    ]
    places = surveyed(named=names).nodes[0].surroundings["places"]
    assert [place["path"] for place in places] == ["https://data.invalid/set"]


def test_an_address_keeps_no_half_of_a_secret_with_a_slash():
    run = Simulation(Path("session"))
    run.recorder.redact.learn({"STORE_SECRET": "open/sesame"})
    watch = SurroundingsWatch(run.recorder, None, None)
    watch.take({"type": "samples", "slowest": [(1, 0, "https://data.invalid/set/open/sesame")]})
    run.close()
    places = surveyed(named=watch._news.named).nodes[0].surroundings["places"]
    assert [place["path"] for place in places] == ["https://data.invalid/set"]


def test_files_that_are_only_written_are_not_read():
    with open(put("data.bin"), "rb") as data, open(put("log.txt"), "w") as log:
        found = open_files.open_to_read(os.getpid())
    assert data.name in found and log.name not in found


def test_the_machine_its_limits_and_its_load():
    a = described(surveyed())
    b = json.loads(json.dumps(a))
    (machine,) = b["machines"]
    machine["other_load"] += 0.5
    assert differences(a, b) == []
    a["machines"][0]["around"]["limits"] |= {"affinity": 8, "quota": None, "shm": 1 << 30}
    a["machines"][0]["around"]["gpus"], machine["around"]["gpus"] = ["H100", "H100"], []
    machine["around"]["limits"] |= {"affinity": 2, "quota": 1.5, "shm": 64 << 20}
    machine["other_load"] = 4
    found = differences(a, b)
    assert [replace(each, a="", b="") if "shm" in each.what else each for each in found] == [
        Difference("cores allowed (affinity)", "8", "2"),
        Difference("CPU quota", "none", "1.5 cores"),
        Difference("GPUs", "2 x H100", "none"),
        Difference("size of /dev/shm", "", ""),
        Difference("other load on the machine", "0.2 cores", "4.0 cores"),
    ]


def test_what_was_not_recorded_is_unknown():
    older = Simulation(Path("older")).run(10)
    older.close()
    a, b = Session.load(Path("older")), surveyed({"STEP": "1"})
    assert said(a, b) == {}
    assert {"the packages", "the code", "the places read", "the environment"} <= set(unknown(a, b))
    for nothing in (None, {"machines": "damaged"}):
        assert differences(nothing, b) == [] and unknown(nothing, b) == ["what surrounded the runs"]
    assert OLD_SESSIONS and all(differences(each, each) == [] for each in map(Session.load, OLD_SESSIONS[:2]))


JOB = """
    import glob, time
    import dltui

    def is_recorded():
        return any(b'"places":[{' in open(log, "rb").read() for log in glob.glob("session/events-*.log"))

    deadline = time.monotonic() + 90
    with open("data/rows.bin", "rb"):
        for _ in dltui.watch(range(10**6)):
            time.sleep(0.05)
            if is_recorded() or time.monotonic() > deadline:
                break
"""


@pytest.mark.slow
def test_a_real_job_has_its_surroundings_recorded(monkeypatch):
    monkeypatch.setenv("STEP", "opensesame")
    put("data/rows.bin")
    cli("run", "--session", "session", "--", sys.executable, str(write("job.py", JOB)))
    around = Session.load(Path("session")).nodes[0].surroundings
    assert around["python"] == sys.version.split()[0]
    assert [each["value"] for each in around["variables"] if each["name"] == "STEP"] == [None]
    assert "job.py" in [os.path.basename(file["name"]) for file in around["project"]["files"]]
    assert str(Path("data").resolve()) in [place["path"] for place in around["places"]]
    assert b"opensesame" not in Path("session/events-000.log").read_bytes()


@pytest.mark.slow
def test_a_file_that_hangs_costs_only_its_part():
    """A lease keeps whoever opens the file waiting."""
    put("data/rows.bin")
    with open("settings.yaml", "w") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError:
            pytest.skip("needs a file system with leases")
        job = write("job.py", JOB.replace('"places":[{', '"packages":['))
        cli("run", "--session", "session", "--", sys.executable, str(job))
    session = Session.load(Path("session"))
    assert session.closed and "the environment" not in unknown(session, session)
    assert "the code" in unknown(session, session)
