"""Each sample parses the whole annotation file."""

import json
import tempfile
from pathlib import Path

from torch.utils.data import DataLoader, Dataset


class Annotated(Dataset):
    def __init__(self, parse_once):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "annotations.json")
        self.path.write_text(json.dumps([{"label": index % 10} for index in range(5000)]))
        self.rows = self.parse() if parse_once else None

    def parse(self):
        with open(self.path) as file:
            return json.load(file)

    def __len__(self):
        return 5000

    def __getitem__(self, index):
        return (self.rows or self.parse())[index]["label"]


def loader(parse_once=False, step_ms=10.0):
    """Cure: parse_once=true."""
    return DataLoader(Annotated(parse_once), batch_size=16, shuffle=True)
