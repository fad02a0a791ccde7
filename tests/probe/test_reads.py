"""What the loading reads, from real files, sockets and servers. No test here depends on how fast they are."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from shaped_storage import ENVIRONMENT, JOB, MEAN_BYTES, SECRET, mounted, served, shape
from support import cli, newest_session, write

from dltui.model.mounts import disk_types_in, file_systems_in, mount_of
from dltui.probe.measure.descriptors import Descriptors
from dltui.probe.measure.sockets import Connections, Traffic, hook_sockets, host_of
from dltui.probe.safety.patching import Patches


@pytest.fixture
def connect():
    """Gives both ends of a new connection to `localhost`."""
    patches = Patches()
    hook_sockets(patches)
    with socket.create_server(("127.0.0.1", 0)) as server, ExitStack() as ends:

        def connected():
            client = ends.enter_context(socket.socket())
            client.connect(socket.getaddrinfo("localhost", server.getsockname()[1], socket.AF_INET)[0][4])
            return client, ends.enter_context(server.accept()[0])

        yield connected
    patches.undo()


def ask(client, server, size=5000, request=b"GET"):
    client.sendall(request)
    server.recv(len(request), socket.MSG_WAITALL)
    server.sendall(bytes(size))
    client.recv(size, socket.MSG_WAITALL)


def taken(connections, *clients):
    traffic = Traffic()
    connections.take([each.fileno() for each in clients], traffic)
    return traffic


def started(is_shared=False):
    connections = Connections(is_shared)
    connections.leave_out(Descriptors.now().sockets)
    return connections


def test_a_kept_connection_is_counted_once_and_named_by_its_host(connect):
    connections, (client, server) = started(), connect()
    ask(client, server)
    first = taken(connections, client)
    ask(client, server, 7000)
    second = taken(connections)
    assert [(each.received, each.requests) for each in (first, second)] == [(5000, 1), (7000, 1)]
    assert second.timed_requests == 1
    assert list(map(host_of, first.peers)) == [f"localhost:{server.getsockname()[1]}"]
    assert client.getblocking() and os.get_blocking(client.fileno())


def test_a_connection_that_closes_between_two_looks_is_counted(connect):
    connections, (client, server) = started(), connect()
    ask(client, server)
    client.close()
    traffic = taken(connections)
    assert (traffic.received, traffic.requests, client.fileno()) == (5000, 1, -1)


@pytest.mark.slow
def test_a_socket_may_be_closed_late_in_pythons_exit():
    code = """
        import socket, sys
        class Client:
            def __init__(self):
                self.connection = socket.socket()
            def __del__(self):
                self.connection.close()
        client = Client()
        from dltui.probe.measure import sockets
        from dltui.probe.safety.patching import Patches
        sockets.hook_sockets(Patches())
        sys.kept = [sys.modules[__name__], sockets]  # Python clears the names of the modules that are still held.
    """
    done = subprocess.run([sys.executable, write("job.py", code)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_request_is_unanswered_until_its_first_byte(connect):
    connections, (client, _) = started(), connect()
    assert not connections.is_any_unanswered([client.fileno()])
    client.sendall(b"GET")
    assert connections.is_any_unanswered([client.fileno()])


def test_the_parents_connections_and_talk_between_ranks_are_not_storage(connect):
    client, server = connect()
    in_worker = started()
    ask(client, server)
    assert taken(in_worker, client).received == 0
    in_trainer, (client, server) = started(is_shared=True), connect()
    ask(client, server, request=bytes(5000))
    assert taken(in_trainer, client).received == 0


def test_only_files_that_are_open_for_reading_may_be_data():
    with open(write("data.bin", "x"), "rb"), open("results.bin", "wb"):
        names = {os.path.basename(path) for path in Descriptors.now().files}
    assert "data.bin" in names and "results.bin" not in names


def test_a_mount_is_known_by_where_it_is_and_never_by_its_source():
    mounts = file_systems_in("1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:9 / /my\\040data rw - fuse.sshfs ann@box:/ rw\n")
    assert mounts == {"/": "ext4", "/my data": "fuse.sshfs"}
    assert [mount_of(path, mounts) for path in ("/my data/a/b", "/my database")] == ["/my data", "/"]
    assert disk_types_in("nodev\tnfs\n\text4\n\tfuseblk\n") == {"ext4"}


def storage_of_a_job(client, address, workers):
    """The job runs for 60 batches, however long they take."""
    shape(ms=10)
    job = write("job.py", JOB)
    command = [sys.executable, job, client, address, "equal", workers, 0, 60]
    cli("run", "--headless", "--json", "summary.json", "--", *command, env=os.environ | ENVIRONMENT)
    trial = json.loads(Path("summary.json").read_text())["trials"][0]
    storage = trial["storage"]
    assert storage["bytes_per_s"] / trial["samples_per_s"] == pytest.approx(MEAN_BYTES, rel=0.2)
    assert storage["reads_per_s"] / trial["samples_per_s"] == pytest.approx(1, rel=0.2)
    assert storage["read_ms"] > 0 and storage["cached_share"] is None
    return storage


@pytest.mark.slow
def test_a_job_without_workers_reads_signed_addresses():
    with served("http") as address:
        storage = storage_of_a_job("http", address, workers=0)
    assert storage["places"] == [address.removeprefix("http://")]
    assert SECRET not in json.dumps(newest_session().entries()[0].trial.traits)


@pytest.mark.slow
def test_workers_read_from_s3_and_through_fuse():
    pytest.importorskip("moto")
    if not shutil.which("rclone"):
        pytest.skip("rclone is not installed")
    with served("s3") as address:
        assert storage_of_a_job("s3", address, workers=2)["places"] == [address.removeprefix("http://")]
        if not os.access("/dev/fuse", os.R_OK | os.W_OK):
            pytest.skip("may not use /dev/fuse")
        with mounted(address) as folder:
            assert storage_of_a_job("fuse", folder, workers=2)["places"] == [folder]
