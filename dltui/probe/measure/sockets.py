"""What a process's TCP connections have received, by the kernel's own counters, whichever library made them.

The kernel is asked through ctypes. A socket object would own the descriptor, and could change its blocking mode.
A connection may last for just one request, so Python's sockets are also read as they close.
"""

from __future__ import annotations

import ctypes
import socket
import struct
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dltui.probe.safety.compiling import HOOK_FILE
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.patching import Patches, transparent

# These keep the GIL, which a thread that let go would have to wait for. Neither call can block.
_getsockopt, _getpeername = ctypes.pythonapi["getsockopt"], ctypes.pythonapi["getpeername"]
_SO_COOKIE, _TCP_INFO = 57, 11
_COOKIE = struct.Struct("=Q")
_INFO = struct.Struct("=44xI4xI64xQQ20xI")  # These are the fields of `struct tcp_info` that `Reading` has.
_ADDRESS_BYTES = 28
_ADDRESS_AT = {socket.AF_INET: slice(4, 8), socket.AF_INET6: slice(8, 24)}
_USUAL_PORTS = (80, 443)
_MOST_NAMES, _MOST_CLOSED = 1024, 4096
_PACKETS_OF_A_HANDSHAKE = 2
_MOSTLY_RECEIVED = 4


class Reading(NamedTuple):
    identity: int
    """Unlike a descriptor, it is never used again."""
    peer: bytes
    sent_ms_ago: int
    received_ms_ago: int
    sent: int
    received: int
    requests: int
    """The packets of data that were sent. A request for data takes one."""

    @property
    def is_unanswered(self) -> bool:
        """Whether nothing has come since the last request. The kernel's clock may not have ticked in between."""
        return self.requests > 0 and self.sent_ms_ago <= self.received_ms_ago


def _option(descriptor: int, level: int, name: int, layout: struct.Struct) -> tuple[int, ...] | None:
    answer, length = ctypes.create_string_buffer(layout.size), ctypes.c_uint(layout.size)
    if _getsockopt(descriptor, level, name, answer, ctypes.byref(length)) or length.value < layout.size:
        return None
    return layout.unpack(answer.raw)


def reading_of(descriptor: int) -> Reading | None:
    """None for anything but a TCP socket."""
    if not (info := _option(descriptor, socket.IPPROTO_TCP, _TCP_INFO, _INFO)):
        return None
    if not (cookie := _option(descriptor, socket.SOL_SOCKET, _SO_COOKIE, _COOKIE)):
        return None
    peer = ctypes.create_string_buffer(_ADDRESS_BYTES)
    _getpeername(descriptor, peer, ctypes.byref(ctypes.c_uint(_ADDRESS_BYTES)))
    return Reading(cookie[0], peer.raw, *info)


_closed: deque[tuple[Reading, bool]] = deque(maxlen=_MOST_CLOSED)
"""The last reading of each, and whether it was encrypted."""
_names: dict[str, str] = {}
"""The host that each address was looked up for."""


def host_of(peer: bytes) -> str | None:
    family, port = struct.unpack_from("=H", peer)[0], struct.unpack_from("!H", peer, 2)[0]
    if family not in _ADDRESS_AT:
        return None
    address = socket.inet_ntop(family, peer[_ADDRESS_AT[family]])
    host = _names.get(address, address)
    if port in _USUAL_PORTS:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _note_closing(connection: Any) -> None:
    with ignoring(Exception):
        if reading := reading_of(socket.SocketType.fileno(connection)):
            _closed.append((reading, type(connection).__module__ == "ssl"))


def _note_addresses(host: object, found: Any) -> None:
    with ignoring(Exception):
        if len(_names) > _MOST_NAMES:
            _names.clear()
        if type(host) is str:
            _names.update({address[0]: host for *_, address in found})


def _take_closed() -> Iterator[tuple[Reading, bool]]:
    with ignoring(IndexError):  # Another loader's thread may take the last one first.
        while _closed:
            yield _closed.popleft()


def hook_sockets(patches: Patches) -> None:
    is_exiting = sys.is_finalizing  # A `__del__` may close a socket once Python has cleared this module's names.

    @transparent
    def close(original: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            if not is_exiting():
                _note_closing(connection)
        finally:  # The job's signal handler may have raised.
            closed = original(connection, *args, **kwargs)
        return closed

    @transparent
    def look_up(original: Any, host: Any, *args: Any, **kwargs: Any) -> Any:
        found = original(host, *args, **kwargs)
        _note_addresses(host, found)
        return found

    for owner, name, around in ((socket.socket, "_real_close", close), (socket, "getaddrinfo", look_up)):
        code = getattr(vars(owner).get(name), "__code__", None)
        if code and code.co_filename != HOOK_FILE:  # A forked worker has its parent's hooks.
            patches.wrap_if_there(owner, name, around)  # type: ignore[arg-type]


@dataclass
class Traffic:
    received: int = 0
    requests: int = 0
    timed_requests: int = 0
    request_ms: int = 0
    """From each of those to the last byte of its answer."""
    peers: set[bytes] = field(default_factory=set)


class _Open(NamedTuple):
    descriptor: int
    reading: Reading


class Connections:
    """Those of this process. Only one thread may `take`."""

    def __init__(self, is_shared: bool) -> None:
        """`is_shared` says that the training uses this process too, and so may talk to other ranks or to a tracker."""
        self._is_shared = is_shared
        self._inherited: set[int] = set()
        self._open: dict[int, _Open] = {}

    def leave_out(self, inherited: Iterable[int]) -> None:
        """The counters of an inherited connection also move with what the parent receives."""
        self._inherited = {reading.identity for reading in map(reading_of, inherited) if reading}
        _closed.clear()

    def is_any_unanswered(self, others: Iterable[int]) -> bool:
        readings = map(reading_of, self._descriptors(others))
        return any(each and each.is_unanswered and each.identity not in self._inherited for each in readings)

    def _descriptors(self, others: Iterable[int]) -> set[int]:
        return {*others, *(each.descriptor for each in tuple(self._open.values()))}

    def take(self, others: Iterable[int], into: Traffic) -> None:
        """Adds what has come since the last call. `others` are descriptors that may be new connections."""
        now = {}
        for descriptor in self._descriptors(others):
            if (reading := reading_of(descriptor)) and reading.identity not in now:
                now[reading.identity] = _Open(descriptor, reading)
        for reading, is_encrypted in _take_closed():
            now.pop(reading.identity, None)
            if is_encrypted and reading.identity not in self._open:
                requests = max(min(reading.requests, 1), reading.requests - _PACKETS_OF_A_HANDSHAKE)
                reading = reading._replace(requests=requests)
            self._add(reading, into, is_last=True)
        for _, reading in now.values():
            self._add(reading, into, is_last=False)
        self._open = {identity: each for identity, each in now.items() if identity not in self._inherited}

    def _add(self, now: Reading, into: Traffic, is_last: bool) -> None:
        if now.identity in self._inherited or (self._is_shared and now.received < _MOSTLY_RECEIVED * now.sent):
            return
        before = Reading(now.identity, now.peer, 0, 0, 0, 0, 0)
        if known := self._open.get(now.identity):
            before = known.reading
        into.requests += now.requests - before.requests
        if now.received > before.received:
            into.received += now.received - before.received
            into.peers.add(now.peer)
        # An answer may be a stream that goes on, so it is timed only once the next request has followed it.
        ended = [before] if now.requests > before.requests else []
        if is_last:
            ended.append(now)
        for each in ended:
            if each.received and each.sent_ms_ago >= each.received_ms_ago:
                into.timed_requests += 1
                into.request_ms += each.sent_ms_ago - each.received_ms_ago
