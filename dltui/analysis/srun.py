"""How to start a job under srun so that dltui sees all of its nodes."""

from __future__ import annotations

import os
import re

from dltui.session.state import Node

_RUN = "dltui run --session dltui-$SLURM_JOB_ID --"
_OPTION_WITH_ITS_VALUE = re.compile(r"--[\w-]+=[^\s'\"]+|-[A-Za-z][0-9]+|[0-9]+")
_LONGEST_SHOWN = 200


def is_srun(node: Node) -> bool:
    return os.path.basename(node.command.partition(" ")[0]) == "srun"


def _options_and_command(typed: str) -> tuple[list[str], list[str]] | None:
    """None if it takes a knowledge of srun's options to tell where they end."""
    words = typed.split(" ")[1:]
    for at, word in enumerate(words):
        if word.startswith("-") or word.isdecimal():
            continue
        if at == 0 or _OPTION_WITH_ITS_VALUE.fullmatch(words[at - 1]):
            return words[:at], words[at:]
        break
    return None


def inside_srun(node: Node) -> str:
    """The job's command with dltui after srun's options. The working directory of a Slurm job is as a rule shared."""
    invocation = node.surroundings.get("invocation")
    typed = invocation["typed"] if invocation else ""
    if is_srun(node) and len(typed) <= _LONGEST_SHOWN and (parts := _options_and_command(typed)):
        options, command = parts
        return " ".join(["srun", *options, _RUN, *command])
    return f"srun [OPTIONS] {_RUN} COMMAND"
