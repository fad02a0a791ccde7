from dltui.guard.entry import EntryWatch


def test_a_command_with_no_python_to_enter_is_given_up(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("dltui.guard.entry.time.monotonic", lambda: now[0])
    monkeypatch.setattr("dltui.guard.processes.guarded", list)
    watch = EntryWatch(tmp_path / "stacks", patience_s=20)
    now[0] = 19
    assert watch.reason_to_stop() is None
    now[0] = 21
    assert "--timeout" in watch.reason_to_stop()
