"""A user's command, run until it comes to its training loader. It then takes the place of the fork server."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Mapping
from pathlib import Path

from dltui.engine.futures import first_of
from dltui.engine.profile.guarded_process import GuardedProcess
from dltui.frameworks.discovery import plug_ins_environment
from dltui.model.commands import Command
from dltui.model.resources import given_environment, with_dltui
from dltui.protocol.commands import TrialOptions
from dltui.protocol.guarding import Ending
from dltui.protocol.wire import SERVE_VARIABLE

_LOOK_EVERY_S = 0.1
_ENTRY_PATIENCE_S = 20


class CommandProcess(GuardedProcess):
    def __init__(
        self, command: Command, runtime: Path, options: TrialOptions, variables: Mapping[str, str] = {}
    ) -> None:
        self.command, address = command, runtime / "serve"
        address.unlink(missing_ok=True)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(address))
        self.listener.listen()
        self.listener.setblocking(False)
        own = {
            SERVE_VARIABLE: f"{address}\n{command.loader}",
            "PYTHONUNBUFFERED": "1",
            "TMPDIR": str(runtime / "cache"),
        }
        super().__init__(
            command.words,
            with_dltui(given_environment()) | plug_ins_environment() | own | dict(variables),
            runtime,
            options,
            command.folder,
            entry_patience_s=max(_ENTRY_PATIENCE_S, options.get("timeout") or 0),
        )

    async def connection(self) -> socket.socket | None:
        """None if the command ends first."""
        accepted = asyncio.ensure_future(asyncio.get_running_loop().sock_accept(self.listener))
        try:
            while not accepted.done() and self.process.poll() is None:
                await first_of(accepted, timeout=_LOOK_EVERY_S)
            return accepted.result()[0] if accepted.done() else None
        finally:
            accepted.cancel()

    def end(self) -> Ending:
        ending = super().end()
        with contextlib.suppress(OSError, ValueError, RuntimeError):  # There may be no loop.
            asyncio.get_running_loop().remove_reader(self.listener)
        self.listener.close()
        return ending
