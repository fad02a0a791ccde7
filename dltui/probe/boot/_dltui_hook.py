"""Lets the owner of a running job attach dltui to it. `dltui hook install` put this file here; `remove` takes it out.

It needs no dltui. Until it is woken, a DataLoader that is asked for a batch looks for one file twice a second.
Any Python may run it, so its syntax is old. `sys.remote_exec` runs it too, and it then looks only once.
"""

import os
import sys
from time import monotonic

_LOADERS, _FIELD = "torch.utils.data.dataloader", "_profile_name"
_EVERY_S = 0.5
_IS_INSTALLED = globals().get("__name__") == "_dltui_hook"

# `sys.remote_exec` may run this within a compiled step. torch.compile is switched off before any function is called.
_switch = getattr(sys.modules.get("torch._C._dynamo.eval_frame"), "set_eval_frame", None)
_paused = _switch(None) if _switch and not _IS_INSTALLED else None


def _compiler():  # type: () -> dict
    """What torch.compile has for choosing its frames. Before torch 2.5 that module is only an attribute."""
    dynamo = getattr(sys.modules.get("torch._C"), "_dynamo", None)
    return getattr(getattr(dynamo, "eval_frame", None), "__dict__", {})


def _take_call(path):  # type: (str) -> bytes
    """What the owner has written there for this very process. Anybody may make files in that folder."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        found = os.fstat(descriptor)
        if found.st_uid != os.geteuid() or found.st_mode != 0o100600 or found.st_nlink != 1:
            return b""
        os.unlink(path)
        started, _, source = os.read(descriptor, 1 << 20).partition(b"\n")
    finally:
        os.close(descriptor)
    with open("/proc/self/stat", "rb") as stat:
        return source if stat.read().rpartition(b")")[2].split()[19] == started else b""


class _Bell:
    """Stands for a field that every call of `next()` reads. Unlike a wrapper, it is in no traceback or warning."""

    due = 0.0

    def __get__(self, iterator, kind=None):  # type: (object, object) -> object
        if iterator is None:
            return self
        if monotonic() >= self.due:
            self.due = monotonic() + _EVERY_S
            self._listen()
        if _FIELD not in vars(iterator):
            raise AttributeError(_FIELD)
        return vars(iterator)[_FIELD]

    def __set__(self, iterator, value):  # type: (object, object) -> None
        vars(iterator)[_FIELD] = value

    def _listen(self):  # type: () -> None
        owner = sys.modules[_LOADERS]._BaseDataLoaderIter
        if not _IS_INSTALLED and vars(owner).get(_FIELD) is self:
            delattr(owner, _FIELD)
        path = "/tmp/dltui-wake-" + str(os.geteuid()) + "-" + str(os.getpid())
        if os.access(path, os.R_OK):
            switch = _compiler().get("set_eval_frame")
            paused = switch(None) if switch else None
            try:
                _answer(path)
            finally:
                if switch:
                    switch(paused)


def _answer(path):  # type: (str) -> None
    try:
        source = _take_call(path)
    except OSError as error:
        if error.errno is None:  # a signal handler of the job's raised it
            raise
    else:
        exec(source, {"__name__": "_dltui_entry"})


def _hang_bell():  # type: () -> None
    owner = getattr(sys.modules.get(_LOADERS), "_BaseDataLoaderIter", None)
    if owner is None or _FIELD in vars(owner):
        return
    frames = _compiler()
    try:
        for function in (_Bell.__get__, _Bell.__set__, _Bell._listen, _compiler):  # torch.compile is to pass over them
            if "set_code_exec_strategy" in frames:
                skip = frames["_FrameAction"].SKIP
                frames["set_code_exec_strategy"](function.__code__, frames["_FrameExecStrategy"](skip, skip))
            elif frames:
                frames["skip_code"](function.__code__)
    except (AttributeError, KeyError, TypeError):  # another release of torch: the job cannot be entered
        return
    setattr(owner, _FIELD, _Bell())


def _leave_no_count(code):  # type: (object) -> None
    """torch.compile never traces a script that is run from text, but it has counted it among the job's frames."""
    seen = getattr(sys.modules.get("torch._dynamo.convert_frame"), "input_codes", ())
    counts = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {}).get("frames", {})
    if code in seen and counts.get("ok"):
        counts.subtract(("total", "ok"))


class _AfterImport:
    """Waits for the job to import torch's loaders, and stands in for their module's loader until it has run."""

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> object
        if name != _LOADERS or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                self.loader, spec.loader = spec.loader, self
                return spec
        return None

    def create_module(self, spec):  # type: (object) -> object
        return self.loader.create_module(spec)

    def exec_module(self, module):  # type: (object) -> None
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        _hang_bell()


try:
    if callable(_paused):
        _leave_no_count(sys._getframe().f_code)
    if _LOADERS in sys.modules:
        _hang_bell()
    elif _IS_INSTALLED and sys.version_info[:2] >= (3, 10) and sys.platform == "linux":
        sys.meta_path.insert(0, _AfterImport())
finally:
    if _switch and _paused is not None:
        _switch(_paused)
