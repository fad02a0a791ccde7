"""Makes dltui importable in any interpreter that has this folder on its path, and starts watching if asked.

Any Python may run this, so its syntax is old and it never raises. The sitecustomize that it hides still runs.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))
_ANY_BOOT = os.path.join(os.sep, "dltui", "probe", "boot")


class _Finder:
    """Finds dltui alone. Its parent folder on the path would bring in another environment's packages."""

    @staticmethod
    def find_spec(name, path=None, target=None):  # type: (str, object, object) -> object
        if name != "dltui":
            return None
        # `importlib.machinery` has the same class, but importing it could hide a module of the user's project.
        return sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, [os.path.dirname(_PACKAGE)])


def _start():  # type: () -> None
    sys.path[:] = [entry for entry in sys.path if not os.path.abspath(entry).endswith(_ANY_BOOT)]
    version = sys.version_info[:2]
    if version >= (3, 10):
        sys.meta_path.insert(0, _Finder)  # type: ignore[arg-type]
        if any(map(os.environ.get, ("DLTUI_WATCH", "DLTUI_SERVE", "DLTUI_GUARD"))):
            try:
                from dltui.probe.job.startup import start

                start()
            except Exception as error:
                sys.stderr.write("dltui: this process is not watched: " + repr(error) + "\n")


def _run_hidden():  # type: () -> None
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    _start()
    _run_hidden()
