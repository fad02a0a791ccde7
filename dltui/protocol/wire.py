"""How messages are written, and how a watched job is told where to send them."""

from __future__ import annotations

import json
from collections.abc import Mapping

WATCH_VARIABLE = "DLTUI_WATCH"
"""In a watched job's environment: the socket that its probes report to."""
FUNCTIONS_VARIABLE = "DLTUI_FUNCTIONS"
"""Set by `--watch`: a line for each function, as FILE:NAME."""
FAST_LEROBOT_VARIABLE = "DLTUI_FAST_LEROBOT"
"""Set to have dltui's reader serve a job's LeRobotDataset."""
SERVE_VARIABLE = "DLTUI_SERVE"
"""In a command whose loader is to be profiled: the engine's socket for trials, and on a second line its name."""
GPU_EVENTS_VARIABLE = "DLTUI_GPU_EVENTS"
"""Set by `--gpu-events`."""
REPORT_TO_VARIABLE = "DLTUI_REPORT_TO"
"""Set by `--report-to`: the tracker's name."""
OUTPUT_VARIABLE = "DLTUI_OUTPUT"
"""Under the dashboard: which pipe the job's output goes to, and the size of the terminal that it stands for."""
RELAY_VARIABLE = "DLTUI_RELAY"
"""Under the dashboard: a line for the shell, which starts a new reader of that pipe."""

KEEPER_NAME, ADDED_WORKER_NAME = "dltui keeper", "dltui worker"
"""The names of the processes that a live change starts. Those that only try the loader have their keeper's."""

RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "LOCAL_RANK")
"""Launchers tell a process its rank in one of these."""


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=str)


def encode(message: Mapping[str, object]) -> bytes:
    """One line of JSON, in ASCII. Undecodable file names survive as escapes."""
    return _ENCODER.encode(message).encode() + b"\n"
