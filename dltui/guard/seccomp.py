"""Having the kernel hold a process at certain system calls until the guard answers.

The filter passes to every thread and child, cannot be taken off, and needs no privilege. If the guard dies, the calls
fail. Opening a file only to read it is not held, so it costs nothing. `man 2 seccomp_unotify` has the details.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import struct

from dltui.guard.calls import CALLS, WITHHELD, Call, Request

# The kernel's number for each architecture, and the number of its seccomp call.
_ARCHITECTURES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}
_FIRST_X32_CALL = 0x40000000

# These are the filter's instructions, from linux/bpf_common.h.
_LOAD = 0x20
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_IF_ANY_BIT = 0x45
_RETURN = 0x06

# It reads these places of `struct seccomp_data`.
_NUMBER_AT = 0
_ARCHITECTURE_AT = 4
_ARGUMENTS_AT = 16

# The rest are from linux/seccomp.h and linux/prctl.h.
_ALLOW = 0x7FFF0000  # SECCOMP_RET_ALLOW
_ASK = 0x7FC00000  # SECCOMP_RET_USER_NOTIF
_NO_SUCH_CALL = 0x00050000 | errno.ENOSYS  # SECCOMP_RET_ERRNO

_SET_NO_NEW_PRIVILEGES = 38  # PR_SET_NO_NEW_PRIVS
_SET_FILTER = 1  # SECCOMP_SET_MODE_FILTER
_NEW_LISTENER = 8  # SECCOMP_FILTER_FLAG_NEW_LISTENER
_KEEP_SPECULATING = 4  # Without SECCOMP_FILTER_FLAG_SPEC_ALLOW, older kernels slow all the code of a filtered process.

_RECEIVE = 0xC0502100  # SECCOMP_IOCTL_NOTIF_RECV
_SEND = 0xC0182101  # SECCOMP_IOCTL_NOTIF_SEND
_ADD_DESCRIPTOR = 0x40182103  # SECCOMP_IOCTL_NOTIF_ADDFD
_SET_FLAGS = 0x40082104  # SECCOMP_IOCTL_NOTIF_SET_FLAGS
_GO_ON = 1  # SECCOMP_USER_NOTIF_FLAG_CONTINUE
_WAKE_ON_THE_SAME_CORE = 1  # SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP

_NOTIFICATION = struct.Struct("QIIiIQ6Q")  # struct seccomp_notif
_ANSWER = struct.Struct("QqiI")  # struct seccomp_notif_resp
_ADDITION = struct.Struct("QIIII")  # struct seccomp_notif_addfd

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_libc = ctypes.CDLL(None, use_errno=True)


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("steps", ctypes.c_char_p))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, value: int) -> None:
    _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _by_number(calls: dict[str, Call]) -> dict[int, Call]:
    numbered = {getattr(call, os.uname().machine): call for call in calls.values()}
    numbered.pop(None, None)
    return numbered


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)


def _filter(architecture: int) -> list[bytes]:
    steps = [
        _step(_LOAD, _ARCHITECTURE_AT),
        _step(_IF_EQUAL, architecture, skip_if_true=1),
        _step(_RETURN, _NO_SUCH_CALL),
        _step(_LOAD, _NUMBER_AT),
        _step(_IF_AT_LEAST, _FIRST_X32_CALL, skip_if_false=1),
        _step(_RETURN, _NO_SUCH_CALL),
    ]
    for number in _by_number(WITHHELD):
        steps += [_step(_IF_EQUAL, number, skip_if_false=1), _step(_RETURN, _NO_SUCH_CALL)]
    for number, call in _by_number(CALLS).items():
        then = [_step(_RETURN, _ASK)]
        if call.act == "open" and call.flags is not None:
            then = [
                _step(_LOAD, _ARGUMENTS_AT + 8 * call.flags),
                _step(_IF_ANY_BIT, _WRITING, skip_if_false=1),
                _step(_RETURN, _ASK),
                _step(_RETURN, _ALLOW),
            ]
        steps += [_step(_IF_EQUAL, number, skip_if_false=len(then)), *then]
    return [*steps, _step(_RETURN, _ALLOW)]


def hold_own_calls() -> int:
    """Returns the descriptor on which another process answers them. Raises OSError where the kernel cannot."""
    if os.uname().machine not in _ARCHITECTURES:
        raise OSError(errno.ENOSYS, f"{os.uname().machine} is not supported")
    architecture, seccomp = _ARCHITECTURES[os.uname().machine]
    steps = _filter(architecture)
    program = _Program(len(steps), b"".join(steps))
    prctl(_SET_NO_NEW_PRIVILEGES, 1)
    arguments = map(ctypes.c_long, (seccomp, _SET_FILTER, _NEW_LISTENER | _KEEP_SPECULATING))
    return _checked(_libc.syscall(*arguments, ctypes.byref(program)))


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._calls = _by_number(CALLS)
        with contextlib.suppress(OSError):  # It only saves time, from Linux 6.6 on.
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_THE_SAME_CORE)

    def receive(self) -> Request:
        """Like each answer, this raises FileNotFoundError if a signal has taken the thread out of its call."""
        message = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(self.descriptor, _RECEIVE, message)
        request, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(message)
        return Request(request, thread, self._calls[number], arguments)

    def allow(self, request: Request) -> None:
        fcntl.ioctl(self.descriptor, _SEND, _ANSWER.pack(request.id, 0, 0, _GO_ON))

    def skip(self, request: Request, result: int = 0, error: int = 0) -> None:
        """The call is not made, and returns this."""
        fcntl.ioctl(self.descriptor, _SEND, _ANSWER.pack(request.id, result, -error, 0))

    def open_instead(self, request: Request, path: str) -> None:
        descriptor = os.open(path, request.flags & (os.O_ACCMODE | os.O_APPEND))
        try:
            addition = bytearray(_ADDITION.pack(request.id, 0, descriptor, 0, request.flags & os.O_CLOEXEC))
            self.skip(request, result=fcntl.ioctl(self.descriptor, _ADD_DESCRIPTOR, addition))
        finally:
            os.close(descriptor)
