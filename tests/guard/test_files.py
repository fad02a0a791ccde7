"""Whatever a measured script does, and in whichever language, the files that were there before stay as they were."""

import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from support import DLTUI, bench, cli, engine_of, measured_trial, newest_session, screen, until, write
from warm import cold, warm_processes  # noqa: F401

import dltui
from dltui.guard.stand_ins import LARGEST_COPY_BYTES

pytestmark = pytest.mark.slow

LOADER = "loader = __import__('itertools').repeat([0])"


def script(*lines):
    return f"{write('train.py', chr(10).join(['import ctypes, os, shutil, subprocess', *lines, LOADER]))}:loader"


def contents(folder="run"):
    stats = {path: path.lstat() for path in Path(folder).rglob("*")}
    return {
        path: (found.st_mode, found.st_mtime_ns, path.read_bytes()) for path, found in stats.items() if path.is_file()
    }


@pytest.fixture
def before():
    write("run/model.pt", "a week\0of training")
    Path("latest").symlink_to("run/model.pt")
    return contents()


def error_of(*arguments):
    [trial] = bench(*arguments, "--calls", 5, status=1)
    return trial["error"]


@pytest.mark.parametrize(
    ("line", "act"),
    [
        ("open('run/model.pt', 'w')", "overwrite"),
        ("open('latest', 'w')", "overwrite"),
        ("os.open('run/model.pt', os.O_RDONLY | os.O_TRUNC)", "overwrite"),
        ("ctypes.CDLL(None).fopen(b'run/model.pt', b'w')", "overwrite"),
        ("os.truncate('run/../run/model.pt', 0)", "overwrite"),
        ("open('new', 'w').close(); os.replace('new', 'run/model.pt')", "overwrite"),
        ("held = open('run/model.pt'); open(f'/proc/self/fd/{held.fileno()}', 'w')", "overwrite"),
        ("open('run/model.pt', 'ab')", "add to"),
        ("os.rename('run/model.pt', 'model.bak')", "move"),
        ("os.chdir('run'); os.remove('model.pt')", "delete"),
        ("shutil.rmtree('run', ignore_errors=True)", "delete"),
        ("subprocess.run(['rm', '-r', 'run'], env={}, start_new_session=True)", "delete"),
        ("os.system('echo > run/model.pt')", "overwrite"),
    ],
)
def test_a_script_is_stopped_with_the_file_its_line_and_the_option(before, line, act):
    error = error_of(script(line, "open('went on', 'w')"))
    assert "train.py:2" in error and f"about to {act} run/model.pt" in error and "--allow-writes run" in error
    assert contents() == before and not (Path("went on").exists() or Path("new").exists())


def test_a_hard_link_gives_no_way_to_an_old_file(before):
    error = error_of(script("os.link('run/model.pt', 'twin')", "os.rename('twin', 'other')", "open('other', 'w')"))
    assert "train.py:4 was about to overwrite other" in error and contents() == before


def test_a_thread_is_named_by_its_own_line(before):
    lines = ("def clear():", "    os.remove('run/model.pt')", "__import__('threading').Thread(target=clear).start()")
    assert "train.py:3 was about to delete" in error_of(script(*lines, "__import__('time').sleep(60)"))


@cold
def test_the_option_that_the_message_names_allows_that_and_no_more(before):
    write("other/model.pt", "kept")
    source = script("shutil.rmtree('run')", "os.mkdir('run')")
    option = error_of(source).split()[-2:]
    assert bench(source, *option, "--calls", 5)[0]["calls"] == 5 and not contents()
    assert "other/model.pt" in error_of(script("shutil.rmtree('other')"), *option)
    assert dltui.profile(script("shutil.rmtree('other')"), calls=5, allow_writes=["other"])["calls"] == 5


def test_a_script_may_make_and_clear_its_own_files_in_every_trial():
    lines = [
        "shutil.rmtree('cache', ignore_errors=True)",
        "os.makedirs('cache.tmp/a')",
        "with open('cache.tmp/a/rows', 'w') as file: file.write('rows')",
        "os.chmod('cache.tmp/a/rows', 0o600)",
        "os.rename('cache.tmp', 'cache')",
        "with open('/dev/stderr', 'w') as file: file.write('made')",
    ]
    assert len(bench(script(*lines), "--seconds", 1.5, "--repeat", 2)) == 2
    assert Path("cache/a/rows").read_text() == "rows" and Path("cache/a/rows").stat().st_mode & 0o777 == 0o600


def test_a_file_that_a_real_run_has_since_taken_over_is_guarded():
    source = script("shutil.rmtree('run', ignore_errors=True)", "os.mkdir('run')", "open('run/model.pt', 'w').close()")
    with screen(source, columns=160) as terminal:
        until(lambda: terminal.read() and measured_trial(1).totals().seconds > 3)
        write("run/model.pt", "a real run's")
        cli("set", "seed=1", status=None)
        terminal.expect("about to delete run/model.pt")
    assert Path("run/model.pt").read_text() == "a real run's"


def test_old_logs_locks_and_databases_serve_the_script_and_stay_unchanged():
    write("run/train.log", "step 1\n")
    write("run/data.lock", "")
    write("run/rows.bin", "\0" * 8)
    with sqlite3.connect("run/small.db") as small:
        small.execute("create table rows as select 7")
    Path("run/large.db").write_bytes(Path("run/small.db").read_bytes())
    os.truncate("run/large.db", LARGEST_COPY_BYTES + 4096)
    before = contents()
    source = script(
        "import fcntl, mmap, sqlite3",
        "with open('run/train.log', 'a') as log: print('step 2', file=log)",
        "fcntl.flock(os.open('run/data.lock', os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX); os.unlink('run/data.lock')",
        "rows = mmap.mmap(os.open('run/rows.bin', os.O_RDWR), 8); rows[0] = 1",
        "os.chmod('run/rows.bin', 0o400); os.utime('run/rows.bin')",
        "assert sqlite3.connect('run/large.db').execute('select * from rows').fetchall() == [(7,)]",
        "assert sqlite3.connect('run/small.db').execute('select * from rows').fetchall() == [(7,)]",
        "open('run/rows.filled', 'w').close()",
    )
    assert bench(source, "--calls", 5)[0]["calls"] == 5
    assert contents() == before
    assert "--allow-writes" in error_of(script("open('run/large.db', 'r+b')"))
    insert = "__import__('sqlite3').connect('run/small.db').execute('insert into rows values (8)')"
    assert "--allow-writes" in error_of(script(insert)) and contents() == before


def test_locks_on_two_old_files_do_not_block_each_other():
    write("run/a.lock", "")
    write("run/b.lock", "")
    source = script(
        "import fcntl",
        "files = [open('run/a.lock', 'w'), open('run/b.lock', 'w')]",
        "for file in files: fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)",
    )
    assert bench(source, "--calls", 5)[0]["calls"] == 5


def test_an_old_empty_file_is_emptied_again_unless_another_job_writes_to_it():
    write("run/own.lock", "")
    write("run/metrics.jsonl", "")
    source = script(
        "with open('run/own.lock', 'r+') as lock: lock.write('my pid')",
        "open('run/metrics.jsonl', 'a+').close()",
        "open('opened', 'w').close()",
    )
    with open("run/metrics.jsonl", "a") as real_run, screen("bench", source, "--seconds", 600) as terminal:
        until(Path("opened").exists)
        print("step 1", file=real_run, flush=True)
        terminal.press("\x03")
        terminal.finish()
        until(lambda: not Path("run/own.lock").read_text())
    assert Path("run/metrics.jsonl").read_text() == "step 1\n"


def test_what_another_job_later_leaves_in_an_old_empty_file_stays():
    write("run/own.lock", "")
    source = script("with open('run/own.lock', 'r+') as lock: lock.write('my pid')", "open('opened', 'w').close()")
    with screen("bench", source, "--seconds", 600) as terminal:
        until(lambda: Path("opened").exists() and not Path("run/own.lock").read_text())
        write("run/own.lock", "a real run's")
        terminal.press("\x03")
        terminal.finish()
    assert Path("run/own.lock").read_text() == "a real run's"


def test_openmp_may_remove_the_file_that_a_killed_process_left():
    left = Path(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_test")
    left.write_text("0x7f00-cafe-libomp.so")
    try:
        assert bench(script(f"os.remove({str(left)!r})"), "--calls", 5)[0]["calls"] == 5
        assert not left.exists()
    finally:
        left.unlink(missing_ok=True)


def test_a_script_may_ask_git_and_leaves_no_lock():
    write("run/code.py", "pass")
    subprocess.run("git init -q && git add code.py && touch -d tomorrow code.py", shell=True, cwd="run", check=True)
    before = contents()
    source = script(
        "subprocess.run('git status && git diff', shell=True, cwd='run', check=True)",
        "open('run/cache.lock', 'x').close()",
        "os.close(__import__('tempfile').mkstemp(dir='run')[0])",
    )
    assert bench(source, "--calls", 5)[0]["calls"] == 5 and contents() == before


@cold
def test_an_edited_module_is_compiled_anew(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for size in (1, 22):
        write("sizes.py", f"size = {size}")
        assert bench(script("__import__('sizes')"), "--calls", 5)[0]["calls"] == 5  # This way, torch is not loaded.
    assert list(Path("__pycache__").glob("sizes.*.pyc"))


CACHING = """
    import itertools, os, time

    def rows(pause_s=0.02):
        for index in itertools.count():
            with open(f"cache/{index}", "wb", buffering=0) as file:
                for _ in range(10):
                    file.write(bytes(100))
                    time.sleep(pause_s if index > 2 else 0)
            yield [index]

    class Rows:
        def __len__(self):
            return 10_000
        def __getitem__(self, index):
            for _ in range(10):
                with open(f"cache/{index}", "ab") as file:
                    file.write(bytes(100))
                time.sleep(0.005)
            return index
"""


def cached_sizes():
    return {path.stat().st_size for path in Path("cache").iterdir()}


def test_workers_finish_the_files_of_their_batch():
    Path("cache").mkdir()
    bench(f"{write('caching.py', CACHING)}:Rows", "--calls", 2, "--warmup", 0, "--batch-sizes", 4)
    assert cached_sizes() == {1000}


@pytest.mark.parametrize(("pause_s", "ending"), [(0.02, "interrupt"), (600, "interrupt"), (600, "kill")])
def test_a_trial_that_is_cut_short_leaves_no_half_written_file(pause_s, ending):
    Path("cache").mkdir()
    source = f"{write('caching.py', CACHING)}:rows"
    with screen("bench", source, "--set", f"pause_s={float(pause_s)}", "--seconds", 600) as terminal:
        until(Path("cache/3").exists)
        if ending == "kill":
            # The command line clears this folder when the engine dies, and may be the quickest.
            runtime = json.loads(Path(newest_session().folder, "engine-000.json").read_text())["runtime"]
            Path(runtime, "guard/socket").unlink()
            engine_of(newest_session()).kill()
        else:
            terminal.press("\x03")
        terminal.finish()
    until(lambda: cached_sizes() == {1000})


def test_a_mapped_cache_is_kept_and_a_file_that_is_still_open_goes_with_its_index():
    source = script(
        "import mmap",
        "os.mkdir('mapped'); os.makedirs('new/cache'); open('new/cache/labels', 'w').close()",
        "rows_too = open('new/cache/rows', 'wb'); rows_too.write(bytes(10_000))",
        "file = open('mapped/rows', 'w+b'); file.truncate(8)",
        "rows = mmap.mmap(file.fileno(), 8); rows[:] = b'12345678'",
        "records = open('open/records', 'wb'); records.write(bytes(10_000)); records.write(b'not flushed')",
        "open('open/index', 'w').close()",
    )
    Path("open").mkdir()
    assert "/new, which your code had made and not finished" in cli("bench", source, "--calls", 5).stderr
    assert not Path("new").exists()
    assert Path("mapped/rows").read_bytes() == b"12345678" and not list(Path("open").iterdir())


@cold
def test_nothing_runs_where_the_kernel_has_no_guard(before):
    """A filter with a listener cannot be put on another, so a guarded dltui stands for such a kernel."""
    inner = script("open('ran', 'w').close()")
    outer = write(
        "outer.py", f"import subprocess, sys; subprocess.run({[*DLTUI, 'bench', inner]}, stderr=open('said', 'w'))"
    )
    cli("bench", "--", sys.executable, outer, status=1)
    assert "cannot guard your files" in Path("said").read_text() and not Path("ran").exists()


def test_a_process_that_the_script_did_not_start_is_not_signalled():
    with subprocess.Popen(["sleep", "600"]) as other:
        try:
            assert f"signal process {other.pid}" in error_of(script(f"os.kill({other.pid}, 9)"))
            assert other.poll() is None
        finally:
            other.kill()
