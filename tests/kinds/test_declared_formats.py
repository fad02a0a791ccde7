"""A format is added where it is declared, and declarations import nothing heavy."""

import subprocess
import sys
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.orc as orc
import pytest
from formats import Epoch, picture, put, shard

from dltui.datasets.tables.arrow import ArrowFile, only
from dltui.kinds.table import body, spec
from dltui.sources import resolving
from dltui.workloads import Format, Kind, UsageError


@dataclass(frozen=True)
class OrcFile(ArrowFile):
    def read_batches(self):
        file = orc.ORCFile(self.path)
        for stripe in range(file.nstripes):
            yield only(file.read_stripe(stripe), self.columns)


def open_orc(path, options):
    return [OrcFile(path)]


@pytest.fixture
def orc_table(monkeypatch):
    form = spec.TableFormat("ORC", ("orc",), reader=f"{__name__}:open_orc")
    kind = replace(spec.KIND, formats=(*spec.FORMATS, form))
    monkeypatch.setattr(resolving, "BUILT_IN", (kind,))
    monkeypatch.setattr(body, "KIND", kind)
    monkeypatch.setitem(body._FORMATS, form.name, form)
    orc.write_table(pa.table({"number": range(50)}), put("rows/a.orc", b""))


@pytest.mark.parametrize("mode", ["indexed", "streaming"])
def test_a_table_format_needs_only_a_declaration_and_a_reader(orc_table, mode):
    epoch = Epoch("rows", mode=mode)
    assert epoch["number"] == list(range(50))
    assert "1 ORC file" in epoch.workload.detail


def test_a_format_that_the_datasets_library_lacks_is_refused_there(orc_table):
    with pytest.raises(UsageError, match="backend=datasets cannot read ORC files"):
        Epoch("rows", backend="datasets")


def test_a_plug_in_gets_the_sources_that_are_mostly_of_its_formats(monkeypatch):
    tapes = Kind("tapes", "tapes.body", formats=(Format("tape", ".TAPE"), Format("reel", ("npz",))))
    monkeypatch.setattr(resolving, "_plugins", lambda: ([tapes], ""))
    put("mostly_tapes/a.tape", b"x" * 1000)
    put("mostly_tapes/index.csv", "a,b\n1,2\n")
    put("mostly_rows/a.tape", b"x")
    put("mostly_rows/rows.csv", "a,b\n" + "1,2\n" * 100)
    put("both_read.npz", b"x")
    sources = ["mostly_tapes", "mostly_tapes/a.tape", "both_read.npz", "mostly_rows"]
    assert [resolving.resolve(each).kind.name for each in sources] == ["tapes", "tapes", "tapes", "table"]


@pytest.mark.slow
def test_every_kind_resolves_without_the_libraries_that_read_it():
    sources = {
        put("a.jpg", picture()): "images",
        put("a.mp4", b"x"): "video",
        put("a.wav", b"x"): "audio",
        put("a.parquet", b"x"): "table",
        put("a.npy", b"x"): "arrays",
        shard("a.tar", {"0.txt": b"x"}): "shards",
        put("a.py", "") + ":loader": "custom",
        "hf://me/arm": "lerobot",
        "replay": "replay",
        "sample:images": "images",
    }
    code = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['torch', 'numpy', 'pandas', 'pyarrow', 'av', 'PIL']))\n"
        "from dltui.sources.resolving import resolve\n"
        "print(*(resolve(each).kind.name for each in sys.argv[1:]))\n"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, *sources], text=True)
    assert printed.split() == list(sources.values())
