"""Builds dltui-monitor from the folders that dltui itself is built from."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PLACES_IN_A_WHEEL = {"dltui": "dltui", "themes": "dltui/bundled/themes", "samples": "dltui/bundled/samples"}


class SharedFolders(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A source archive holds the folders itself. In a clone they are one level up.
        root = Path(self.root)
        if not (root / "PKG-INFO").exists():
            root = root.parent
        for folder, place in PLACES_IN_A_WHEEL.items():
            if self.target_name == "sdist":
                place = folder
            build_data["force_include"][str(root / folder)] = place
