"""Jobs in containers, seen from the host, and dltui in a sandbox that hides things."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from bubblewrap import contained
from measurements import measured
from running_jobs import JOB, attached_until, may_trace, started
from support import DLTUI, cli, newest_session, until, write

from dltui.analysis.findings import findings_of
from dltui.analysis.job import Job
from dltui.engine.attach import limits
from dltui.engine.system import containers, gpus, procfs
from dltui.model import rooted
from dltui.model.cgroup import Cgroup
from dltui.model.kept_copy import kept_copy
from dltui.model.resources import PACKAGE
from dltui.report.job_list import JobRow, cells, container_notes

MIB = 1 << 20
ID = "4f1c" * 16
HOSTS_MOUNTS = "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n22 21 0:20 / /dev/shm rw - tmpfs tmpfs rw\n"
DOCKERS_MOUNTS = "91 80 0:55 / / rw - overlay overlay rw\n92 91 0:60 / /dev/shm rw - tmpfs shm rw,size=65536k\n"
UNUSED_PID = 2**22 + 1


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("/app/train.py", "app/train.py"),
        ("/absolute/train.py", "app/train.py"),
        ("/app/climbing/app/train.py", "app/train.py"),
        ("/../../app/./train.py", "app/train.py"),
        ("/app/deep/../passwd", "etc/passwd"),
        ("/loop", None),
    ],
)
def test_a_link_does_not_lead_out_of_a_root(path, found):
    root = write("root/app/train.py", "").parent.parent
    write("root/etc/passwd", "")
    links = {"absolute": "/app", "app/climbing": "../" * 20, "app/deep": "/etc/ssl", "loop": "/loop"}
    for link, target in links.items():
        (root / link).symlink_to(target)
    assert rooted.within(str(root), path) == (str(root / found) if found else "")


def test_a_link_that_appears_meanwhile_is_not_followed(monkeypatch):
    root = write("root/kept", "").parent
    (root / "app").symlink_to(write("host/train.py", "").parent)
    monkeypatch.setattr(rooted, "resolved", lambda *_: ["app", "train.py"])
    with pytest.raises(NotADirectoryError):
        rooted.hold(str(root), "/app/train.py")


def made_up_process(monkeypatch, mounts, pids="", group="/"):
    """Another user's, whose links in /proc cannot be read."""
    files = {
        "/proc/self/mountinfo": HOSTS_MOUNTS,
        f"/proc/{UNUSED_PID}/mountinfo": mounts,
        f"/proc/{UNUSED_PID}/status": f"Name:\tpython\nNSpid:\t{UNUSED_PID}{pids}\n",
        f"/proc/{UNUSED_PID}/cgroup": f"0::{group}\n",
    }
    monkeypatch.setattr(procfs, "read_whole", lambda path: files.get(path, "").encode())


@pytest.mark.parametrize(
    ("process", "expected"),
    [
        ((DOCKERS_MOUNTS, "\t1", f"/system.slice/docker-{ID}.scope"), (ID[:12],)),
        ((DOCKERS_MOUNTS, "\t7", f"/kubepods/burstable/pod0a-1b/{ID}"), (ID[:12],)),
        ((DOCKERS_MOUNTS,), (None,)),  # As under enroot or Apptainer, it has the host's pids.
        ((HOSTS_MOUNTS, "\t2"), (None,)),
        ((HOSTS_MOUNTS + "23 21 8:1 /private /tmp rw - ext4 /dev/sda1 rw\n",), None),
        (("",), None),
    ],
)
def test_a_container_has_a_root_or_pids_of_its_own(monkeypatch, process, expected):
    made_up_process(monkeypatch, *process)
    assert containers.container_of(UNUSED_PID) == expected


def test_another_users_container_has_its_own_limits_and_never_the_hosts_shm(monkeypatch):
    made_up_process(monkeypatch, DOCKERS_MOUNTS, "\t1", f"/docker/{ID}")
    write(f"proc/{UNUSED_PID}/cgroup", f"0::/docker/{ID}\n")
    write("proc/self/mountinfo", "30 21 0:26 / /groups rw - cgroup2 cgroup2 rw\n")
    write(f"groups/docker/{ID}/cpu.max", "250000 100000")
    write(f"groups/docker/{ID}/memory.max", str(4096 * MIB))
    monkeypatch.setattr(limits, "Cgroup", lambda pid: Cgroup(Path.cwd(), pid))
    monkeypatch.setattr(limits, "shows_control_groups", lambda: True)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    row = limits.with_limits(JobRow(9, "1", "python train.py", "root", 5), [UNUSED_PID])
    assert (row.cores_allowed, row.memory_limit_mb, row.shm_used_mb, row.shm_size_mb) == (2.5, 4096, None, 64)
    assert cells(row)[2] == "□ python train.py"
    [note] = container_notes([row])
    assert note.startswith(f"□ 9 is in container {ID[:12]}, with 2.5") and "/dev/shm of 64" in note


def test_without_schedstat_full_cores_are_not_taken_for_slow_storage():
    def causes(withheld):
        entry = measured(computing=0.2)
        entry.trial.current.usage.machine_cpu_s = 80
        entry.node.machine.withheld = withheld
        return [each.cause for each in findings_of(entry, Job([entry]))]

    assert "io_wait" in causes([])
    assert causes(["schedstat"]) and "io_wait" not in causes(["schedstat"])


def gpu_reader(monkeypatch, *pids):
    cards = [gpus.Card({"index": at, "utilisation": 0.5}, pids=frozenset(each)) for at, each in enumerate(pids)]
    monkeypatch.setattr(gpus.GpuReader, "_cards", lambda _: cards)
    return gpus.GpuReader()


def test_a_containers_first_card_need_not_be_the_hosts(monkeypatch):
    made_up_process(monkeypatch, DOCKERS_MOUNTS)
    reader = gpu_reader(monkeypatch, [1], [UNUSED_PID])
    assert reader.of_process(UNUSED_PID, {"visible": "0", "in_bus_order": True, "local_rank": 0})() == 0.5
    assert [each["index"] for each in reader.readings()] == [1]


@pytest.mark.parametrize(("pids", "share"), [([UNUSED_PID], 0.5), ([UNUSED_PID, UNUSED_PID + 1], None)])
def test_the_hosts_pids_on_a_shared_card_are_owned_up_to(monkeypatch, pids, share):
    reader = gpu_reader(monkeypatch, pids)
    assert reader.of_process(os.getpid(), {"visible": None, "in_bus_order": True, "local_rank": None})() == share
    assert reader.hides_pids == (share is None)


@pytest.mark.slow
def test_a_job_in_a_container_is_listed_with_its_limits_and_shown_from_its_own_files():
    # Its script is a link to an absolute path, where the host has another file.
    decoy = write("code/train.py", "host_only()\n" * 200)
    write("image/train.py", JOB)
    Path("work").mkdir()
    Path("work/train.py").symlink_to(decoy)
    own_files = ["--bind", Path("image").absolute(), decoy.parent, "--bind", Path("work").absolute(), "/workspace"]
    container = contained(*own_files, "--chdir", "/workspace", "--size", 48 * MIB, "--tmpfs", "/dev/shm")
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    with started(*container, *one_core, sys.executable, "train.py", "--load_ms=50", "--step_ms=1") as outer:
        until(Path("work/state").exists)
        family = [each.pid for each in psutil.Process(outer.pid).children(recursive=True)]
        listing = cli("ps", "--json", "-")
        [row] = [job for job in json.loads(listing.stdout)["jobs"] if job["pid"] in family]
        assert (row["in_container"], row["workers"], row["shm_size_mb"]) == (True, 2, 48) and row["cores_allowed"] <= 1
        assert f"{row['pid']} is in a container" in listing.stderr
        if not may_trace(row["pid"]):
            pytest.skip("may not trace")

        def code():
            return {text for entry in newest_session().entries() for text in entry.trial.code.values()}

        loop = "for indices, draws in train_loader:"
        _, said = attached_until(outer.pid, "stacks", lambda _: code() & {loop, "host_only()"})
        assert loop in code() and "host_only()" not in code()
        said = " ".join(said.split())
        assert "The job is in a container" in said and "run dltui in the job's container" in said
        assert "Tuning (t)" not in said
        node = newest_session().nodes[0]
        assert (node.machine.in_container, node.machine.affinity, node.system["shm_size"]) == (True, 1, 48 * MIB)


@pytest.mark.slow
def test_a_watched_command_that_enters_a_container_is_measured_by_its_pid_on_the_host(temporary):
    script = write("train.py", JOB)
    shared = [word for each in (temporary, script.parent, kept_copy(PACKAGE).parent) for word in ("--bind", each, each)]
    container = contained(*shared, "--size", 48 * MIB, "--tmpfs", "/dev/shm")
    with started(*DLTUI, "run", "--headless", "--", *container, sys.executable, script) as command:
        until(Path("state").exists)
        rows = until(lambda: [row for each in newest_session().entries() for row in each.trial.processes][2:])
        assert str(script) in psutil.Process(rows[0]["pid"]).cmdline()
        until(lambda: newest_session().nodes[0].system["shm_size"] == 48 * MIB)
        Path("finish").touch()
        assert command.wait() == 7


@pytest.mark.slow
def test_what_a_sandbox_hides_is_absent_with_a_line_on_how_to_get_it():
    hidden = ["io", "schedstat", "wchan", "pagemap"]
    masks = [word for name in hidden for word in ("--ro-bind", os.devnull, f"/proc/1/{name}")]
    code = """
        import json
        from dltui.engine.system import memory, processes, procfs, withheld
        names = withheld.withheld_of(1)
        row = processes.describe(procfs.stat(1))
        print(json.dumps([names, withheld.how_to_get(names), row, memory.memory_of([1])]))
    """
    script = write("look.py", code)
    sandbox = contained("--as-pid-1", "--ro-bind", script, script, *masks)
    names, lines, row, memory = json.loads(subprocess.check_output([*sandbox, sys.executable, script]))
    assert names == [*hidden, "cgroup"] and "read" not in row and memory is None
    assert len(lines) == 2 and "the wait for a core" in lines[0] and "Mount /sys/fs/cgroup" in lines[1]
