"""CI runs these on the oldest releases too."""

import io
from pathlib import Path

import pyarrow.parquet as pq
from packaging.requirements import Requirement
from PIL import Image
from robots import DATA

from dltui.datasets.folders import IMAGE_SUFFIXES
from dltui.datasets.images import decode_image

try:
    import tomllib
except ImportError:
    import tomli as tomllib

ROOT = Path(__file__).parents[2]


def versions(lines, operator):
    requirements = [Requirement(line) for line in lines if not line.startswith("#")]
    return {
        each.name: bound.version.removesuffix(".*")
        for each in requirements
        for bound in each.specifier
        if bound.operator == operator
    }


def test_the_oldest_environment_has_each_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = versions([*project["dependencies"], *extras["hdf5"], *extras["text"]], ">=")
    assert versions((ROOT / ".ci/oldest.txt").read_text().splitlines(), "==") == declared


def test_pillow_reads_each_format_that_counts_as_an_image():
    for suffix in IMAGE_SUFFIXES:
        file = io.BytesIO()
        Image.new("RGB", (16, 8)).save(file, Image.registered_extensions()[f".{suffix}"])
        assert decode_image(file.getvalue()).size == (16, 8), suffix


def test_pyarrow_reads_what_newer_releases_write():
    table = pq.read_table(DATA / "v30_small/data/chunk-000/file-000.parquet")
    assert table["index"].to_pylist() == list(range(len(table)))
