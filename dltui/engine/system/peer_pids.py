"""The pids that a probe reports, as this machine knows them. In a container they would name other processes."""

from __future__ import annotations

import socket
import struct

from dltui.engine.system import procfs
from dltui.engine.system.containers import has_own_pids, pids_of
from dltui.protocol.records import Envelope

_CREDENTIALS = struct.Struct("3i")
_ENDED = 0


class PeerPids:
    def __init__(self, connection: socket.socket) -> None:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        peer, _, _ = _CREDENTIALS.unpack(credentials)
        self._has_own_pids = has_own_pids(peer)
        self._namespace = procfs.link(f"/proc/{peer}/ns/pid")
        self._known: dict[int, int] = {}

    def translated(self, envelope: Envelope) -> Envelope:
        """Gives our pid to the records whose pid the engine looks up in /proc."""
        record = envelope["record"]
        if self._has_own_pids and (
            record["type"] == "loader" or record["type"] == "worker" or record["type"] == "sightings"
        ):
            record["pid"] = self._here(record["pid"])
        return envelope

    def _here(self, pid: int) -> int:
        if pid not in self._known:
            neighbours = (each for each in procfs.pids() if self._is_neighbour(each))
            self._known = {pid: _ENDED} | {pids[-1]: pids[0] for pids in map(pids_of, neighbours) if pids}
        return self._known[pid]

    def _is_neighbour(self, pid: int) -> bool:
        return bool(self._namespace) and procfs.link(f"/proc/{pid}/ns/pid") == self._namespace
