"""The bounds on a job's output, in memory and on the disk."""

from pathlib import Path

from dltui.engine.recording import output_file, relay
from dltui.model.secrets import Redactor


def test_a_backlog_drops_its_oldest_lines_whole():
    backlog = relay.Backlog(12)
    backlog.put(b"one\ntwo\nthree\nfour\n")
    assert backlog.take() == (2, b"three\nfour\n")
    backlog.put(b"the password is ")
    backlog.put(b"this\nfive\n")
    assert backlog.take() == (1, b"five\n")


def stored(pieces):
    storing = relay.Storing(Path("output"), Redactor())
    for piece in pieces:
        storing.backlog.put(piece)
    storing.backlog.close()
    storing.run()
    return Path("output").read_bytes().splitlines(), [(loss["cause"], loss["lines"]) for loss in storing.losses]


def test_a_flood_keeps_its_start_and_its_end_within_the_budget(monkeypatch):
    monkeypatch.setattr(output_file, "free_bytes", lambda place: 30 << 20)
    lines, losses = stored(b"%d\n" % number for number in range(200_000))
    [note] = [at for at, line in enumerate(lines) if line.startswith(b"(dltui left out")]
    start, end = list(map(int, lines[:note])), list(map(int, lines[note + 1 :]))
    assert start == list(range(len(start))) and end == list(range(200_000 - len(end), 200_000))
    assert len(start) > 1000 and len(end) > 1000 and Path("output").stat().st_size < 320_000
    assert set(losses) == {("budget", None)}


def test_lines_that_could_not_wait_are_counted(monkeypatch):
    monkeypatch.setattr(relay, "_FILES_BACKLOG_BYTES", 10)
    lines, losses = stored([b"old\n"] * 50 + [b"the end"])
    assert lines == [b"(dltui left out 50 lines here, which could not be stored in time)", b"the end"]
    assert losses == [("dropped", 50)]
