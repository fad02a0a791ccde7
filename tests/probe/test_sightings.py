"""What a probe tells of its process's imports."""

import sys
from types import ModuleType, SimpleNamespace

from dltui.probe.measure.sightings import SightingsGauge, tell_of_process


class Lazy(ModuleType):
    def __getattribute__(self, name):
        raise AssertionError(f"{name} was asked for")


def test_each_import_is_told_once_and_no_lazy_module_is_woken(monkeypatch):
    records = []
    reporter = SimpleNamespace(emit=records.append, gauges=[])
    tell_of_process(reporter)
    gauge = SightingsGauge(reporter)
    package, inner = Lazy("lazy"), ModuleType("lazy.inner")
    package.__file__, package.__version__ = "/env/site-packages/lazy/__init__.py", "1.2"
    inner.__file__ = "/env/site-packages/lazy/inner.py"
    with monkeypatch.context() as patch:
        for name, module in {"lazy": package, "lazy.inner": inner, "blocked": None}.items():
            patch.setitem(sys.modules, name, module)
        gauge.report(reporter)
        gauge.report(reporter)
    first, second = records
    assert "pytest" in [each["module"] for each in first["imports"]]
    assert "json" not in [each["module"] for each in first["imports"]]
    assert [(each["module"], each["version"]) for each in second["imports"]] == [("lazy", "1.2")]
