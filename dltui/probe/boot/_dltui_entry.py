"""Loading dltui from its folder into a process that was started without it. This is sent as text, and not imported."""

import os
import sys

_OF_THE_PROBE = ("dltui.probe", "dltui.frameworks", "dltui.model", "dltui.protocol", "dltui.version")


def _loaded():  # type: () -> list[str]
    return [name for name in tuple(sys.modules) if name.startswith("dltui.")]


def _import_from(package):  # type: (str) -> None
    spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec("dltui", [os.path.dirname(package)])
    if spec is None or spec.loader is None:
        raise ImportError(package + " has gone")
    module = sys.modules["dltui"] = sys.modules["_frozen_importlib"].module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules["dltui"]
        raise


def _go_on_from(package):  # type: (str) -> bool
    """The job has imported dltui itself. If that is the same release, the rest of it comes from this folder."""
    own = vars(sys.modules["dltui"])
    if own.get("_written_at") != os.stat(os.path.join(package, "__init__.py")).st_mtime_ns:
        return False
    own["_written_at"] = None  # another folder with the same first file is still another release
    for name in ("dltui", *_loaded()):
        if "__path__" in vars(sys.modules[name]):
            sys.modules[name].__path__ = [os.path.join(package, *name.split(".")[1:])]
    return True


def _drop_idle_probe():  # type: () -> None
    """One that an earlier session has left behind makes way for another release's, unless the job uses a part of it."""
    guest = getattr(sys.modules.get("dltui.probe.job.attaching"), "_guest", None)
    is_used = vars(sys.modules["dltui"]).keys() & {"watch", "span"}
    if guest and not guest._is_hooked and not is_used and all(name.startswith(_OF_THE_PROBE) for name in _loaded()):
        for name in ("dltui", *_loaded()):
            del sys.modules[name]


def module_of(package, name):  # type: (str, str) -> object
    """None if the job has another release in it. The code of two releases never runs together."""
    if "dltui" in sys.modules and list(sys.modules["dltui"].__path__) != [package]:
        _drop_idle_probe()
        if "dltui" in sys.modules and ("dltui.probe.job.attaching" in sys.modules or not _go_on_from(package)):
            return None
    if "dltui" not in sys.modules:
        _import_from(package)
    __import__("dltui.probe.safety.importing")
    return sys.modules["dltui.probe.safety.importing"].import_apart_from_project(name)


def _is_the_jobs(error):  # type: (Exception) -> bool
    """Whether a signal handler of the job's has raised it."""
    faults = sys.modules.get("dltui.probe.safety.faults")
    return faults.is_from_signal_handler(error) if faults else not isinstance(error, (ImportError, SyntaxError))


def worker_setup(package, arguments, users_own):  # type: (str, tuple[object, ...], object) -> object
    """For a spawned worker. If it cannot have the trainer's dltui, it gets the user's own function and no probe."""
    try:
        worker = module_of(package, "dltui.frameworks.torch.timing.worker")
        return worker.WorkerSetup(*arguments, users_own, False) if worker else users_own  # type: ignore[attr-defined]
    except Exception:
        return users_own


def _attach(package, address, started, plug_ins):  # type: (str, str, float, str) -> str | None
    """Returns why not, if it cannot."""
    probe = module_of(package, "dltui.probe.job.attaching")
    if probe is None:
        return "it has imported another dltui: attach with that one"
    frameworks = module_of(package, "dltui.frameworks.discovery").frameworks_in_job(plug_ins)  # type: ignore[attr-defined]
    return probe.attach(address, started, frameworks)  # type: ignore[attr-defined]


def _enter(package, address, started, plug_ins):  # type: (str, str, float, str) -> None
    """A refusal is left as a file beside the engine's socket."""
    if not os.path.exists(address):  # the session has ended since it called
        return
    try:
        reason = _attach(package, address, started, plug_ins)
    except Exception as error:
        if _is_the_jobs(error):
            raise
        reason = "the probe met " + ascii(error)
    if reason:
        try:
            with open(address + "-refused-" + str(os.getpid()), "w") as file:
                file.write(reason)
        except OSError as error:
            if error.errno is None:  # a signal handler of the job's raised it
                raise


def enter(package, address, started, plug_ins):  # type: (str, str, float, str) -> None
    """The job may have called `next()` in compiled code, and not every installed hook keeps torch.compile out."""
    frames = getattr(getattr(sys.modules.get("torch._C"), "_dynamo", None), "eval_frame", None)
    switch = getattr(frames, "set_eval_frame", None)
    paused = switch(None) if switch else None
    try:
        _enter(package, address, started, plug_ins)
    finally:
        if switch:
            switch(paused)
