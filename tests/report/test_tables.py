import io

import pytest

from dltui.report.tables import Printer


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("kind", "headers"), [(Terminal, ["name", "rate", "p99"]), (io.StringIO, ["name", "rate", "p50", "p99"])]
)
def test_spare_columns_give_way_only_on_a_narrow_terminal(monkeypatch, kind, headers):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("TERM", "xterm")
    Printer(file := kind()).table(
        ["name", "rate", "p50", "p99"], [["train loader", "1,200", "2.8 ms", "1.0 s"]], spare=("p50", "p99")
    )
    assert [each for each in ("name", "rate", "p50", "p99") if each in file.getvalue()] == headers
