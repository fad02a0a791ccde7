"""The engine's side of the guard, under which the user's own code is measured."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from dltui.guard.client import Guard
from dltui.guard.presence import STACKS_NAME
from dltui.guard.reasons import running_lines
from dltui.model.errors import UsageError
from dltui.model.resources import python_command, with_dltui
from dltui.protocol.commands import TrialOptions
from dltui.protocol.guarding import ENDING_NAME, GUARD_VARIABLE, Ending, GuardStart
from dltui.protocol.wire import encode

_ENDING_PATIENCE_S = 10


class GuardedProcess:
    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        runtime: Path,
        options: TrialOptions,
        working_folder: str,
        passed_descriptors: Sequence[int] = (),
        entry_patience_s: float | None = None,
    ) -> None:
        self._folder = runtime / "guard"
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(0o700)
        self.guard = Guard(str(self._folder))
        start: GuardStart = {
            "command": list(command),
            "environment": {**environment, GUARD_VARIABLE: str(self._folder)},
            "working_folder": working_folder,
            "folder": str(self._folder),
            "runtime": str(runtime),
            "allow_writes": options.get("allow_writes", []),
            "nice": options.get("nice", 0),
            "passed_descriptors": list(passed_descriptors),
            "entry_patience_s": entry_patience_s,
        }
        try:
            self.process = subprocess.Popen(
                python_command(sys.executable, "dltui.guard.main"),
                cwd=working_folder,
                pass_fds=passed_descriptors,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=with_dltui(os.environ),
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"cannot run {command[0]} in {working_folder}: {error.strerror}") from None
        assert self.process.stdin is not None
        self._lifeline = self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._lifeline.write(encode(start))
            self._lifeline.flush()

    def running_lines(self, pid: int) -> list[str]:
        return running_lines(pid, self._folder.resolve() / STACKS_NAME)

    def end(self) -> Ending:
        """Ends all that runs under the guard, and says how it had ended, if it had."""
        self.process.terminate()
        try:
            self.process.wait(_ENDING_PATIENCE_S)
        except subprocess.TimeoutExpired:  # It hangs on the user's storage. Its child dies with it.
            self.process.send_signal(signal.SIGKILL)
        with contextlib.suppress(BrokenPipeError):
            self._lifeline.close()
        with contextlib.suppress(OSError, ValueError):
            return json.loads((self._folder / ENDING_NAME).read_bytes())
        return {"status": self.process.returncode}
