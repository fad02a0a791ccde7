"""Telling a LeRobot source by its name. Standard library only: source detection runs it."""

from __future__ import annotations

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

INFO = "meta/info.json"
V1_INFO = "meta_data/info.json"
_HUB_NAME = re.compile(r"(hf://(?:datasets/)?)?(\w[\w.-]*/\w[\w.-]*)(?:@(\S+?))?/?", re.ASCII)


class HubName(NamedTuple):
    repo_id: str
    revision: str | None

    def __str__(self) -> str:
        return f"hf://{self.repo_id}" + (f"@{self.revision}" if self.revision else "")


def hub_name(source: str) -> HubName | None:
    match = _HUB_NAME.fullmatch(source)
    if not match or (not match[1] and os.path.exists(source)):
        return None
    # The Hub's own addresses spell a revision such as refs/pr/1 with %2F.
    return HubName(match[2], match[3] and unquote(match[3]))


def is_dataset_folder(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, each)) for each in (INFO, V1_INFO))
