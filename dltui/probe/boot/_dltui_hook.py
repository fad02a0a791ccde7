"""Lets the owner of a running job attach dltui to it. `dltui hook install` put this file here; `remove` takes it out.

It needs no dltui. Until it is woken, a loader that is asked for a batch looks for one file twice a second.
Any Python may run it, so its syntax is old. `sys.remote_exec` runs it too, and it then looks only once.
"""

import os
import sys
from time import monotonic

# A module, a class in it, and a field that its objects read at each call. Installing adds those of the plug-ins.
_BELLS = [("torch.utils.data.dataloader", "_BaseDataLoaderIter", "_profile_name")]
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

    def __init__(self, owner, field):  # type: (type, str) -> None
        self.owner, self.field, self.due = owner, field, 0.0

    def __get__(self, iterator, kind=None):  # type: (object, object) -> object
        if iterator is None:
            return self
        if monotonic() >= self.due:
            self.due = monotonic() + _EVERY_S
            self._listen()
        if self.field not in vars(iterator):
            raise AttributeError(self.field)
        return vars(iterator)[self.field]

    def __set__(self, iterator, value):  # type: (object, object) -> None
        vars(iterator)[self.field] = value

    def __delete__(self, iterator):  # type: (object) -> None
        if self.field not in vars(iterator):
            raise AttributeError(self.field)
        del vars(iterator)[self.field]

    def _listen(self):  # type: () -> None
        if not _IS_INSTALLED and vars(self.owner).get(self.field) is self:
            delattr(self.owner, self.field)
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


def _hang_bell(module, name, field):  # type: (str, str, str) -> None
    """A class that keeps the field anywhere but in its objects' dictionaries is left as it is."""
    owner = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if not isinstance(owner, type) or not owner.__dictoffset__ or any(field in vars(base) for base in owner.__mro__):
        return
    frames = _compiler()
    try:
        for function in (_Bell.__get__, _Bell.__set__, _Bell._listen, _compiler):  # torch.compile is to pass over them
            if "set_code_exec_strategy" in frames:
                skip = frames["_FrameAction"].SKIP
                frames["set_code_exec_strategy"](function.__code__, frames["_FrameExecStrategy"](skip, skip))
            elif frames:
                frames["skip_code"](function.__code__)
        type.__setattr__(owner, field, _Bell(owner, field))
    except (AttributeError, KeyError, TypeError):  # another release of torch, or a class in C: it cannot be entered
        pass


def _leave_no_count(code):  # type: (object) -> None
    """torch.compile never traces a script that is run from text, but it has counted it among the job's frames."""
    seen = getattr(sys.modules.get("torch._dynamo.convert_frame"), "input_codes", ())
    counts = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {}).get("frames", {})
    if code in seen and counts.get("ok"):
        counts.subtract(("total", "ok"))


class _AfterImport:
    """Waits for the job to import the module of one bell."""

    def __init__(self, bell):  # type: (tuple[str, str, str]) -> None
        self.bell = bell

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> object
        if name != self.bell[0] or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self)
                return spec
        return None


class _Loader:
    """Stands in for that module's loader until the module has run."""

    def __init__(self, loader, finder):  # type: (object, _AfterImport) -> None
        self._loader, self._finder = loader, finder

    def __getattr__(self, name):  # type: (str) -> object
        return getattr(vars(self).get("_loader"), name)

    def exec_module(self, module):  # type: (object) -> None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if self._finder in sys.meta_path:
            sys.meta_path.remove(self._finder)
        _hang_bell(*self._finder.bell)


try:
    if callable(_paused):
        _leave_no_count(sys._getframe().f_code)
    for _bell in _BELLS:
        if _bell[0] in sys.modules:
            _hang_bell(*_bell)
        elif _IS_INSTALLED and sys.version_info[:2] >= (3, 10) and sys.platform == "linux":
            sys.meta_path.insert(0, _AfterImport(_bell))
finally:
    if _switch and _paused is not None:
        _switch(_paused)
