"""Messages between the job and one of its copies.

A multiprocessing queue would not do. Its writers share a lock, which a dead one keeps for ever, and its reader asks the
writer for each tensor's descriptor, which a frozen one never gives. Here the descriptors travel with the message.
"""

from __future__ import annotations

import _thread
import array
import os
import pickle
import select
import socket
import struct
import sys
from queue import SimpleQueue
from typing import Any, NamedTuple

from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.threads import start_unseen_thread

_HEADER = struct.Struct("QI")  # The sizes are those of the pickle and of the list of descriptors.
_DESCRIPTORS_AT_ONCE = 250  # The kernel takes no more than 253.
_arriving = _thread._local()


class Packed(NamedTuple):
    pickled: bytes | memoryview
    descriptors: list[int]


class _Arrived(NamedTuple):
    position: int

    def detach(self) -> int:
        return os.dup(_arriving.descriptors[self.position])


class _Attached:
    """In a copy, this takes the place of multiprocessing's `DupFd`, by which torch sends shared memory."""

    outgoing: list[int] = []  # noqa: RUF012
    count = 0

    def __init__(self, descriptor: int) -> None:
        self._position = len(self.outgoing)
        self.outgoing.append(os.dup(descriptor))
        _Attached.count += 1

    def __reduce__(self) -> tuple[Any, ...]:
        return _Arrived, (self._position,)


def send_tensors_with_messages() -> None:
    """Call this in a copy, before `pack_batch`."""
    __import__("multiprocessing.queues")
    vars(sys.modules["multiprocessing.reduction"])["DupFd"] = _Attached
    sys.modules["torch.multiprocessing"].set_sharing_strategy("file_descriptor")


def pack(message: Any) -> Packed:
    return Packed(pickle.dumps(message, pickle.HIGHEST_PROTOCOL), [])


def pack_batch(message: Any) -> Packed:
    """Tensors move to shared memory, as they do in torch's workers."""
    _Attached.outgoing = []
    return Packed(sys.modules["multiprocessing.queues"]._ForkingPickler.dumps(message), _Attached.outgoing)


def unpack(packed: Packed) -> Any:
    """It closes the descriptors."""
    _arriving.descriptors = packed.descriptors
    try:
        return pickle.loads(packed.pickled)
    finally:
        for descriptor in packed.descriptors:
            os.close(descriptor)


class Channel:
    """One end of a connection. Receiving raises EOFError once the other end has gone."""

    def __init__(self, end: socket.socket) -> None:
        end.settimeout(None)  # The job may have set a default.
        self._socket = end

    @classmethod
    def pair(cls) -> tuple[Channel, Channel]:
        one, other = socket.socketpair()
        return cls(one), cls(other)

    def fileno(self) -> int:
        return self._socket.fileno()

    def _has(self, event: int, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._socket, event)
        return bool(poll.poll(seconds * 1000))

    def is_readable(self, seconds: float) -> bool:
        return self._has(select.POLLIN, seconds)

    @property
    def is_hung_up(self) -> bool:
        return self._has(select.POLLHUP, 0)

    def send(self, message: Any) -> None:
        self.send_packed(pack(message))

    def send_packed(self, packed: Packed) -> None:
        self._socket.sendall(_HEADER.pack(len(packed.pickled), len(packed.descriptors)), socket.MSG_NOSIGNAL)
        for start in range(0, len(packed.descriptors), _DESCRIPTORS_AT_ONCE):
            some = array.array("i", packed.descriptors[start : start + _DESCRIPTORS_AT_ONCE])
            self._socket.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, some)], socket.MSG_NOSIGNAL)
        self._socket.sendall(packed.pickled, socket.MSG_NOSIGNAL)
        for descriptor in packed.descriptors:
            os.close(descriptor)

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            received = self._socket.recv_into(rest, 0, socket.MSG_WAITALL)
            if not received:
                raise EOFError
            rest = rest[received:]
        return data

    def _read_descriptors(self, descriptors: array.array[int]) -> None:
        room = socket.CMSG_SPACE(_DESCRIPTORS_AT_ONCE * descriptors.itemsize)
        mark, parts, flags, _ = self._socket.recvmsg(1, room, socket.MSG_CMSG_CLOEXEC)
        for _, _, numbers in parts:
            descriptors.frombytes(numbers)
        if not mark:
            raise EOFError
        if flags & socket.MSG_CTRUNC:
            raise OSError("the job has too many open files")

    def receive(self) -> Any:
        size, count = _HEADER.unpack(self._read(_HEADER.size))
        descriptors = array.array("i")
        try:
            while len(descriptors) < count:
                self._read_descriptors(descriptors)
            pickled = self._read(size)
        except BaseException:
            for descriptor in descriptors:
                os.close(descriptor)
            raise
        return unpack(Packed(memoryview(pickled), descriptors.tolist()))

    def hang_up(self) -> None:
        """Both ends see this at once, in every thread, even if a fork has inherited one of them."""
        with ignoring(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()

    __del__ = close


class Outbox:
    """A thread sends what is put here, so that the caller never waits for a reader."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Channel, Packed] | None] = SimpleQueue()
        start_unseen_thread(self._send_all)

    def put(self, channel: Channel, packed: Packed) -> None:
        self._waiting.put((channel, packed))

    def close(self) -> None:
        self._waiting.put(None)

    def _send_all(self) -> None:
        for channel, packed in iter(self._waiting.get, None):
            try:
                channel.send_packed(packed)
            except OSError:
                channel.hang_up()
