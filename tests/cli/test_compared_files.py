import argparse
import json
from pathlib import Path

import pytest

from dltui.cli import compare
from dltui.model.errors import UsageError

SUMMARY = Path(__file__).parents[1] / "data/format-1/summary.json"


def compared_with(content):
    Path("b.json").write_bytes(content)
    compare.configure(parser := argparse.ArgumentParser())
    status = compare.run(parser.parse_args([str(SUMMARY), "b.json", "--json", "out.json"]))
    return status, json.loads(Path("out.json").read_text())["ratio"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_summary_is_read_in_the_encodings_of_json(encoding):
    assert compared_with(SUMMARY.read_text().encode(encoding)) == (0, 1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[" * 200_000 + b"]" * 200_000, "limit of 100 levels"),
        (b'{"a":' * 500 + b"1" + b"}" * 500, "limit of 100 levels"),
        (b'{\n"a": "f\xfcr"}', "line 2: byte 0xfc"),
        (b'{\n"a": }', "not a summary .*line 2"),
    ],
    ids=["too deep to parse", "too deep", "undecodable", "broken"],
)
def test_other_files_are_refused_with_the_cause(content, words):
    with pytest.raises(UsageError, match=words):
        compared_with(content)
