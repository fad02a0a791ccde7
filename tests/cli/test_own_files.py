"""dltui replaces only its own results, and says what it has removed."""

import json
import os
from pathlib import Path

import pytest
from support import DLTUI, cli, ticker, write
from warm import warm_processes  # noqa: F401

from dltui.cli.json_file import check_json, write_json
from dltui.cli.main import main
from dltui.model.errors import UsageError
from dltui.session.store import claim_log, shared_session

RESULT = {"format": 1, "jobs": []}


@pytest.mark.parametrize(
    "content",
    [
        '{"text": "some words", "format": 1}\n' * 3,
        '{"format": 1, "layers": []}',
        '{"format": "coco", "jobs": []}',
        '{"format": 1, "jobs": [], "owner": "me"}',
        json.dumps(RESULT) + "\nand my notes",
        "[1, 2]",
        "\0\1\2",
    ],
)
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_another_file_is_never_replaced(content, link):
    path = theirs = write("theirs.json", content)
    if link:
        link(theirs, path := "link.json")
    for attempt in (check_json, lambda path: write_json(path, RESULT)):
        with pytest.raises(UsageError, match="no result of dltui's"):
            attempt(str(path))
    assert theirs.read_text() == content


def test_an_empty_file_a_link_to_a_result_and_a_pipe_are_written():
    write("empty.json", ""), write("old.json", json.dumps({"format": 1, "sessions": ["long"] * 50}))
    os.symlink("old.json", "link.json")
    reading, writing = os.pipe()
    for path in ("empty.json", "link.json", "new.json", f"/dev/fd/{writing}", os.devnull):
        check_json(path)
        write_json(path, RESULT)
    os.close(writing)
    for file in ("empty.json", "old.json", "new.json", reading):
        with open(file) as written:
            assert json.load(written) == RESULT


@pytest.mark.slow
def test_each_commands_result_may_be_replaced_by_the_next():
    for command in (["bench", ticker(), "--calls", 30], ["compare", "result.json", "result.json"], ["sessions"]):
        cli(*command, "--json", "result.json")
    write_json("result.json", RESULT)
    assert json.loads(Path("result.json").read_text()) == RESULT


@pytest.mark.slow
def test_standard_output_that_is_a_log_is_added_to():
    log = write("log.txt", "earlier\n")
    assert os.system(f"{' '.join(DLTUI)} sessions --json /dev/stdout >> {log}") == 0
    assert log.read_text().startswith('earlier\n{\n  "format"')


def test_removing_a_session_in_a_chosen_folder_says_that_its_files_stay(capsys):
    log = claim_log(shared_session(Path("shared/run7")))
    write("data.json", "[1]")
    assert main(["sessions", "--remove", "run7", "--json", "data.json"]) == 2
    assert main(["sessions", "--remove", "run7"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "Removed" not in said and "still in" in said and "No sessions" in said and log.exists()


@pytest.mark.parametrize("name", ["output-000.txt", "job-000.json", "checkpoints-000/model.pt"])
def test_a_chosen_session_folder_keeps_the_users_files(name):
    theirs = write(f"runs/{name}", "mine")
    with pytest.raises(UsageError, match="would replace"):
        claim_log(shared_session(Path("runs")))
    assert theirs.read_text() == "mine" and len(os.listdir("runs")) == 1
