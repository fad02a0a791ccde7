"""Kinds of workload from other packages."""

import pytest
from support import bench, named, write

pytestmark = pytest.mark.slow


@pytest.fixture
def install(monkeypatch):
    def install(code):
        write("site/beeps-1.dist-info/METADATA", "Name: beeps\nVersion: 1")
        write("site/beeps-1.dist-info/entry_points.txt", "[dltui.workloads]\nbeeps = beeps:KIND")
        monkeypatch.setenv("PYTHONPATH", str(write("site/beeps.py", code).parent))

    return install


def test_a_plug_in_adds_a_kind(install):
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
