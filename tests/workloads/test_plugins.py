"""Kinds of workload from other packages."""

import pytest
from support import bench, named, refusal, write
from warm import warm_processes  # noqa: F401

from dltui.workloads import Context, UsageError, load

pytestmark = pytest.mark.slow


@pytest.fixture
def install(monkeypatch):
    def install(code):
        write("site/beeps-1.dist-info/METADATA", "Name: beeps\nVersion: 1")
        write("site/beeps-1.dist-info/entry_points.txt", "[dltui.workloads]\nbeeps = beeps:KIND")
        monkeypatch.syspath_prepend(write("site/beeps.py", code).parent)

    return install


def test_a_plug_in_adds_a_kind(install, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))  # Here new interpreters find it.
    install("""
        from dltui.workloads import Kind, Knob, Workload
        KIND = Kind("beeps", "beeps", lambda source: source.startswith("beep:"), (Knob("width", 2),))
        def build(context):
            return Workload([[0] * context.knobs["width"]] * 9)
    """)
    [trial] = bench("beep:x", "--set", "width=7", "--calls", 2)
    assert (trial["kind"], trial["samples"]) == ("beeps", 14)


def test_a_plug_in_gets_a_dataloader_with_its_knobs_and_can_name_failures(install):
    install("""
        from dltui.workloads import Kind, loader_knobs
        KIND = Kind("beeps", "beeps", lambda source: source.startswith("beep:"), loader_knobs(batch_size=4))
        class Beeps:
            def __len__(self):
                return 40
            def __getitem__(self, index):
                from dltui.workloads import note_failure
                if index == 7:
                    note_failure("read", OSError("silent"), index)
                return index
        def build(context):
            from dltui.workloads import load
            return load(Beeps(), context)
    """)
    trials = bench("beep:x", "--set", "workers=0,2", "--epochs", 1, "--warmup", 0)
    assert [(each["knobs"]["workers"], each["calls"], each["samples"]) for each in trials] == [(0, 10, 40), (2, 10, 40)]
    assert ["receive" in named(each["stages"]) for each in trials] == [False, True]
    assert "index 7: OSError: silent" in trials[0]["findings"][0]["evidence"]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("KIND = 3", "plug-in 'beeps' does not load: beeps:KIND is not a Kind"),
        ("import absent", "plug-in 'beeps' does not load: No module named 'absent'"),
    ],
)
def test_a_broken_plug_in_is_named_and_stops_no_other_source(install, code, said):
    install(code)
    write("site/rows.py", "ROWS = [[0]] * 9")
    assert said in refusal("bench", "beep:x/y") and said in refusal("bench", "beep:x")
    assert bench("rows:ROWS", "--calls", 2)[0]["calls"] == 2


def test_a_build_that_returns_no_workload_is_told_so(install):
    install("""
        from dltui.workloads import Kind
        KIND = Kind("beeps", "beeps", lambda source: source.startswith("beep:"))
        def build(context):
            return [1, 2]
    """)
    assert "must return a Workload, but returned list" in refusal("bench", "beep:x")


def test_load_takes_a_sampler_but_no_option_that_a_knob_decides(tmp_path):
    context = Context("", tmp_path, None, print, print)
    assert [batch.tolist() for batch in load(range(9), context, sampler=[5, 3]).iterable] == [[5, 3]]
    with pytest.raises(UsageError, match="sets batch_size from the knobs"):
        load(range(9), context, batch_size=4)
