"""A real Slurm on this machine: a login node and two compute nodes. Import `cluster` into a test module to use it.

The hosts share a network that has only loopback, so nothing outside can be reached. Each has its own name, pids,
/dev/shm and /var/tmp, which is its TMPDIR. All other folders are shared. Jobs run as the tests' own user.
A host lives as long as its pipe from the test's process, so a test that is killed leaves nothing behind.
"""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import until

NODES = ("node1", "node2")
_PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin:/sbin"
_PROGRAMS = ("slurmctld", "slurmd", "srun", "munged", "ip", "unshare", "nsenter")
_PATIENCE_S = 90
_CONFIGURATION = """\
ClusterName=tests
SlurmctldHost=login(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/login.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir=/var/tmp
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1024
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MessageTimeout=30
MailProg=/bin/true
ReturnToService=2
KillWait=5
NodeName=node[1-2] NodeAddr=127.0.0.1,127.0.0.1 Port=7001-7002 CPUs=4 RealMemory=8192
PartitionName=main Nodes=ALL Default=YES MaxTime=30 State=UP
"""
# The shell is the host's first process. It collects orphans while `cat` waits for the pipe to close.
# Without the last line, it would turn into `cat`.
_BOOT = """\
set -e
echo "$0" > /proc/sys/kernel/hostname
mount -t tmpfs none /dev/shm
mount -t tmpfs none /var/tmp
mount --bind hosts /etc/hosts
{services}
echo up
cat
exit
"""
# The C library resolves names only on a machine that has an address besides 127.0.0.1.
_LOGIN_SERVICES = """\
ip link set lo up
ip address add 127.0.0.2/8 dev lo
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" --pid-file="$PWD/munge.pid" \
    --seed-file="$PWD/munge.seed" --log-file="$PWD/munge.log" >&2
slurmctld -D -c >&2 &
"""
_NODE_SERVICES = 'slurmd -D -N "$0" >&2 &'


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        """It holds each host's log."""
        self._hosts = {}

    def start(self):
        (self.folder / "state").mkdir()
        (self.folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=self.folder))
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost login {' '.join(NODES)}\n")
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(secrets.token_bytes(128))
        self._boot("login", ["unshare", "--net"], _LOGIN_SERVICES)
        until(lambda: "UP" in self.run("login", "scontrol", "ping", status=None).stdout, _PATIENCE_S)
        for node in NODES:
            self.boot(node)
        self.wait_until_idle()

    def _boot(self, host, network, services):
        own = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
        with open(self.folder / f"{host}.log", "a") as log:
            self._hosts[host] = process = subprocess.Popen(
                [*network, *own, "bash", "-c", _BOOT.format(services=services), host],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.folder,
                env={"PATH": _PATH, "SLURM_CONF": str(self.folder / "slurm.conf")},
            )
        assert process.stdout.readline() == b"up\n", (self.folder / f"{host}.log").read_text()

    def boot(self, node):
        """Starts a compute node, or brings back one that was lost."""
        self._boot(node, ["nsenter", f"--target={self._hosts['login'].pid}", "--net"], _NODE_SERVICES)

    def lose(self, host):
        """As in a power cut: all of its processes are killed at once, and Slurm is not told."""
        with self._hosts.pop(host) as process:
            process.kill()

    def stop(self):
        for host in reversed(list(self._hosts)):
            self.lose(host)

    def command(self, host, *words):
        """The command line that runs these words on a host, in this folder and with this environment."""
        holder = self._hosts[host].pid
        spaces = [f"--{name}=/proc/{holder}/ns/{name}" for name in ("net", "uts", "ipc")]
        spaces += [f"--mount=/proc/{holder}/ns/mnt", f"--pid=/proc/{holder}/ns/pid_for_children"]
        variables = [f"PATH={_PATH}", f"SLURM_CONF={self.folder}/slurm.conf", "TMPDIR=/var/tmp"]
        return ["nsenter", *spaces, "env", f"--chdir={os.getcwd()}", *variables, *map(str, words)]

    def run(self, host, *words, status=0, timeout=_PATIENCE_S):
        """With `status=None`, any exit status will do."""
        command = self.command(host, *words)
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout)
        assert status in (None, done.returncode), f"status {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def submit(self, script, *options):
        """Returns the id of a batch job on both nodes. Its output goes to slurm-ID.out in this folder."""
        return self.run("login", "sbatch", "--parsable", "--nodes=2", *options, "--wrap", script).stdout.strip()

    def state(self, job):
        """Such as PENDING, RUNNING or COMPLETED."""
        return self.run("login", "squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T").stdout.strip()

    def steps(self, job):
        """The names of its steps that run now, `batch` among them."""
        return self.run("login", "squeue", "--noheader", "--steps", f"--jobs={job}", "--format=%j").stdout.split()

    def wait_until_idle(self):
        def idle():
            return self.run("login", "sinfo", "--noheader", "--Node", "--format=%t").stdout.split().count("idle")

        until(lambda: idle() == len(NODES), _PATIENCE_S)

    def cancel_all(self):
        self.run("login", "scancel", "--partition=main")
        self.wait_until_idle()


@contextlib.contextmanager
def running_cluster():
    # A socket's path must be short, and munge wants folders that all may enter.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        started = Cluster(Path(folder))
        try:
            started.start()
            yield started
        finally:
            started.stop()


@pytest.fixture(scope="module")
def cluster():
    for program in _PROGRAMS:
        if not shutil.which(program, path=_PATH):
            pytest.skip(f"{program} is not installed")
    if os.getuid() or subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("Slurm needs root, with leave to make namespaces")
    with running_cluster() as started:
        yield started
