"""The real Hub client against a server on loopback."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from fake_hub import TOKEN, Hub
from huggingface_hub import close_session, constants, file_download, snapshot_download
from huggingface_hub.utils import _http
from robots import DATA, FRONT, assert_all_frames_right, code
from small_disks import with_small
from support import cli, named, refusal
from warm import cold, warm_processes  # noqa: F401

from dltui.datasets import LeRobotReader, LeRobotStream, hub_requests
from dltui.datasets.lerobot import opening
from dltui.datasets.lerobot.checking import problems_of

VIDEO = f"videos/{FRONT}/chunk-000/file-000.mp4"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = Hub({"v3.0": DATA / "v30_small", "v2.1": DATA / "v21_small", "main": DATA / "v30_images"})
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    changed = {"ENDPOINT": server.url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
    caches = {"HF_HUB_CACHE": str(tmp_path / "hf/hub"), "HF_ASSETS_CACHE": str(tmp_path / "hf/assets")}
    for name, value in (changed | caches).items():
        monkeypatch.setattr(constants, name, value)
    yield server
    close_session()
    server.shutdown()
    server.server_close()


@pytest.mark.filterwarnings("ignore:The Hub does not answer")
def test_streaming_reads_ranges_through_faults_and_stores_no_file(hub, pauses):
    hub.faults = [429, 503, 0, 0, 0, 500, *[0] * 20, 502, 0, 429]
    items = list(LeRobotStream("lab/arm", buffer_size=20))
    assert sorted(code(item[FRONT]) for item in items) == list(range(257))
    assert all(code(item[FRONT]) == item["index"] for item in items)
    assert not hub.faults and all(ranged for *_, ranged in hub.sent) and not list(Path().glob("hf/**/*.mp4"))


@pytest.fixture
def pauses(monkeypatch):
    """Those of dltui and of the client, on a clock that only they move."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept))
    for module in (hub_requests, _http, file_download):
        monkeypatch.setattr(module, "time", clock)
    return slept


@pytest.mark.parametrize(
    ("binding", "calls", "refused"), [(None, 1, 0), ("if asked with one", 1, 0), ("always", 51, 1)]
)
def test_an_address_may_be_bound_to_a_range(hub, binding, calls, refused):
    store, whole = opening.open_store("hf://lab/arm"), (DATA / "v30_small" / VIDEO).read_bytes()
    hub.binding, hub.delay_s = binding, 0
    assert b"".join(store.read(VIDEO, start, 100) for start in range(0, 5000, 100)) == whole[:5000]
    assert (hub.resolved, hub.refused) == (calls, refused)


@pytest.mark.parametrize("ranges", ["shifted", "of another file", "unnamed"])
def test_an_answer_to_another_range_is_refused(hub, ranges):
    store, hub.ranges = opening.open_store("hf://lab/arm"), ranges
    with pytest.raises(ValueError, match="in place of bytes 100-199/"):
        store.read(VIDEO, 100, 100)


def test_a_renamed_dataset_keeps_its_address_too(hub):
    store = opening.open_store("hf://lab/renamed")
    data = b"".join(store.read(VIDEO, start, 100) for start in range(0, 500, 100))
    assert data == (DATA / "v30_small" / VIDEO).read_bytes()[:500] and hub.resolved == 2


def test_a_client_whose_forks_share_a_socket_is_refused(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.__version__", "1.0.1")
    with pytest.raises(ValueError, match=r"needs huggingface_hub 1\.1"):
        LeRobotStream("hf://lab/arm")


def test_a_server_may_ignore_ranges(hub):
    store, hub.ranges = opening.open_store("hf://lab/arm"), "ignored"
    assert store.read(VIDEO, 100, 100) == (DATA / "v30_small" / VIDEO).read_bytes()[100:200]


@pytest.mark.slow
def test_forked_workers_read_at_once_on_connections_of_their_own(hub):
    store, whole = opening.open_store("hf://lab/arm"), (DATA / "v30_small" / VIDEO).read_bytes()
    store.read(VIDEO, 0, 100)
    assert hub.connections == 1, "the workers must inherit an open connection"
    together = multiprocessing.Barrier(4)

    def work(seed):
        together.wait()
        for start in random.Random(seed).sample(range(len(whole) - 100), 10):
            assert store.read(VIDEO, start, 100) == whole[start : start + 100]

    workers = [multiprocessing.Process(target=work, args=(seed,), daemon=True) for seed in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 4
    assert store.read(VIDEO, 100, 100) == whole[100:200] and hub.connections == 5


def test_a_commit_is_listed_once_for_all_ranks_and_openings(hub):
    with ThreadPoolExecutor(4) as ranks:
        stores = list(ranks.map(opening.open_store, ["hf://lab/arm"] * 4))
    assert len(LeRobotStream("hf://lab/arm")) == len(LeRobotReader("hf://lab/arm")) == 257
    assert hub.listings == 1 and all(VIDEO in store.files for store in stores)
    hub.routes.clear()
    assert len(LeRobotReader("hf://lab/arm")) == 257 and hub.routes == ["revision"]


def test_a_push_is_seen_at_the_next_opening(hub):
    assert len(LeRobotReader("hf://lab/arm")) == 257
    hub.roots["v3.0"] = DATA / "v30_images"
    assert len(LeRobotReader("hf://lab/arm")) == 84


def test_a_stream_needs_no_sound_cache(hub):
    LeRobotStream("hf://lab/arm")
    [listing] = Path("hf/assets").rglob("*.json")
    listing.write_bytes(listing.read_bytes()[:-20])
    assert len(LeRobotStream("hf://lab/arm")) == 257
    shutil.rmtree("hf")
    Path("hf").touch()
    assert len(LeRobotStream("hf://lab/arm")) == 257


def test_a_file_is_resolved_once_until_its_address_expires_and_storage_gets_no_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    hub.storage = hub.url.replace("127.0.0.1", "localhost")
    stream = LeRobotStream("hf://lab/gated", buffer_size=1)
    assert len(list(stream)) == 257 and hub.resolved < len(hub.sent)
    hub.resolved = 0
    assert len(list(stream)) == 257 and not hub.resolved
    hub.signature = "second"
    assert len(list(stream)) == 257 and hub.resolved


@pytest.mark.parametrize(
    ("faults", "words", "least_s"),
    [(["limit"] * 2, "limits requests", 480), (["drop"] * 40, "does not answer", 120), ([503] * 40, "not answer", 120)],
)
def test_a_stream_waits_out_a_limit_or_an_outage_and_says_so(hub, pauses, faults, words, least_s):
    stream = LeRobotStream("hf://lab/arm", threads=1)
    hub.faults = list(faults)
    with pytest.warns(UserWarning, match=words):
        assert sorted(code(item[FRONT]) for item in stream) == list(range(257))
    assert sum(pauses) >= least_s


DOWNLOADERS = {
    "dltui": lambda: LeRobotReader("hf://lab/arm"),
    "the client": lambda: snapshot_download("lab/arm", repo_type="dataset"),
}


@pytest.mark.parametrize("downloader", DOWNLOADERS)
def test_nobody_waits_beside_a_complete_copy(hub, pauses, downloader):
    hub.roots["main"] = DATA / "v30_small"
    DOWNLOADERS[downloader]()
    for fault in ("limit", 503, "drop"):
        hub.faults = [fault] * 1000
        with pytest.warns(UserWarning, match="cached copy"):
            reader = LeRobotReader("hf://lab/arm")
        assert len(hub.faults) == 999 and reader.repo_id == "lab/arm"
    assert_all_frames_right(reader)
    hub.faults = [0, *["limit"] * 1000]
    assert len(list(LeRobotStream("hf://lab/arm"))) == 257 and not pauses


def test_a_part_stands_in_only_for_its_own_episodes(hub, pauses):
    LeRobotReader("hf://lab/arm", episodes=[0])
    hub.faults = ["limit"] * 2
    with pytest.warns(UserWarning, match="cached copy"):
        assert len(LeRobotReader("hf://lab/arm", episodes=[0])) == 47 and not pauses
    hub.faults = ["limit"] * 2
    with pytest.warns(UserWarning, match="limits requests"):
        assert_all_frames_right(LeRobotReader("hf://lab/arm"))


def test_a_profile_of_the_stream_reads_the_hub_and_says_when_it_turns_to_the_cache(hub, pauses):
    LeRobotReader("hf://lab/arm")
    stream = LeRobotStream(opening.open_catalog("hf://lab/arm", None, prefers_a_copy=False), threads=1)
    hub.sent.clear()
    assert len(list(stream)) == 257 and hub.sent
    hub.faults = ["limit"] * 1000
    with pytest.warns(UserWarning, match="cache from now on"):
        assert len(list(stream)) == 257 and not pauses


@pytest.mark.filterwarnings("ignore:The Hub limits requests")
def test_a_lasting_limit_ends_in_an_error(hub, pauses):
    hub.faults = ["limit"] * 1000
    with pytest.raises(ValueError, match="status 429"):
        LeRobotStream("hf://lab/arm")
    assert sum(pauses) < 4000


@pytest.mark.parametrize(
    ("status", "error_code", "explanation"),
    [
        (401, "", "Invalid credentials in Authorization header"),
        (403, "", "Access to this resource is disabled."),
        (402, "EgressLimitReached", "You have downloaded 2 TB of 1 TB."),
        (403, "GatedRepo", "Your request awaits a review."),
    ],
)
def test_a_refusal_keeps_the_servers_explanation(hub, pauses, status, error_code, explanation):
    store = opening.open_store("hf://lab/arm")
    store.read(VIDEO, 0, 100)
    hub.faults = [(status, error_code, explanation)] * 1000
    for request in (
        lambda: LeRobotReader("hf://lab/arm"),
        lambda: store.read(VIDEO, 0, 100),
        lambda: store.download([VIDEO], print),
    ):
        with pytest.raises(ValueError, match=explanation) as caught:
            request()
        assert "\n" not in str(caught.value) and "no such" not in str(caught.value) and not pauses


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EDQUOT, os.strerror(errno.EDQUOT)),
        RuntimeError("Data processing error: I/O error: No space left on device (os error 28)"),
    ],
)
def test_a_failed_write_is_no_outage(hub, pauses, monkeypatch, error):
    def fail(url, *arguments, **options):
        if not url.endswith("info.json"):
            raise error
        real(url, *arguments, **options)

    real, before = file_download.http_get, set(threading.enumerate())
    monkeypatch.setattr(file_download, "http_get", fail)
    with pytest.raises(ValueError, match=r"cannot store .*(quota|No space).*hf/hub"):
        LeRobotReader("hf://lab/arm")
    assert not pauses and all(thread.daemon for thread in set(threading.enumerate()) - before)


@pytest.mark.slow
def test_a_full_disk_is_named(hub):
    os.mkdir("hf")
    done = subprocess.run(with_small("hf", "64k", "bench", "hf://lab/arm"), capture_output=True, text=True)
    assert done.returncode == 2 and "cannot store" in done.stderr and "No space left" in done.stderr, done.stderr
    assert "does not answer" not in done.stderr


@pytest.mark.parametrize("spelling", ["refs/pr/1", "refs%2Fpr%2F1"])
def test_a_pull_request_is_read_and_found_again_offline(hub, monkeypatch, spelling):
    hub.roots["refs/pr/1"] = DATA / "v30_images"
    assert len(LeRobotReader(f"hf://lab/arm@{spelling}")) == 84
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert len(LeRobotReader("hf://lab/arm", revision=spelling)) == 84


def test_a_revision_is_honoured(hub):
    assert [len(LeRobotStream(f"hf://lab/arm{at}")) for at in ("", "@v2.1", "@main")] == [257, 167, 84]
    assert len(LeRobotReader("lab/arm", revision="v2.1")) == 167
    del hub.roots["v3.0"], hub.roots["v2.1"]
    assert len(LeRobotStream("hf://lab/arm")) == 84


def test_indexed_mode_downloads_what_it_needs_and_then_works_offline(hub, monkeypatch):
    assert len(LeRobotReader("hf://lab/arm", episodes=[0])) == 47
    assert not list(Path().glob("hf/**/file-001.mp4"))
    assert_all_frames_right(LeRobotReader("hf://lab/arm"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.sent.clear()
    assert_all_frames_right(LeRobotReader("hf://lab/arm"))
    with pytest.raises(ValueError, match="HF_HUB_OFFLINE"):
        LeRobotReader("hf://lab/other")
    assert not hub.sent


def test_a_large_download_is_asked_for_first(hub, monkeypatch):
    monkeypatch.setattr(opening, "LARGE_DOWNLOAD_BYTES", 1000)
    with pytest.raises(ValueError, match=r"needs a download of \d+ KiB"):
        LeRobotReader("hf://lab/arm")
    assert not any(path.endswith(".mp4") for path, *_ in hub.sent)
    assert len(LeRobotReader("hf://lab/arm", download=True)) == 257


@pytest.mark.parametrize(
    ("source", "words"),
    [("lab/none", "no such dataset"), ("hf://lab/gated", "gated"), ("hf://lab/arm@v9", "no such revision")],
)
def test_refusals_name_their_cause(hub, source, words):
    with pytest.raises(ValueError, match=words):
        LeRobotStream(source)


def test_a_token_opens_a_gated_dataset(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert "index" in next(iter(LeRobotStream("hf://lab/gated")))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The Hub does not answer")
@cold
def test_a_hub_that_stays_down_or_is_gone_is_one_message(hub, pauses):
    hub.faults = [503] * 50
    with pytest.raises(ValueError, match="status 503"):
        LeRobotStream("hf://lab/arm")
    hub.shutdown()
    hub.server_close()
    assert "cannot reach" in refusal("bench", "hf://lab/arm")


@pytest.mark.slow
@cold
def test_the_streaming_profiles_flags_and_files(hub):
    flags = "--num-samples 60 --warmup-iters 5 --buffer-size 50 --with-delta-timestamps --compare-with-local"
    done = cli("bench", "--repo-id", "lab/arm", *flags.split(), "--outdir", "out", "--json", "-")
    streamed, local = json.loads(done.stdout)["trials"]
    assert (streamed["samples"], local["samples"], local["order_correlation"]) == (60, 60, 1)
    assert abs(streamed["order_correlation"]) < 0.95 and streamed["episodes_per_batch"] == 1
    assert {"fetch", "rows", "decode", "assemble"} <= set(named(local["stages"]))
    assert 1 <= local["decoded_per_frame"] <= streamed["decoded_per_frame"] <= 2.2 and local["bytes_fetched"] > 0
    assert "none is ranked" in done.stderr and "astest" not in done.stderr
    tables = {path.name[:-15]: pd.read_csv(path) for path in Path("out").glob("*.csv")}
    assert Path("out/notes.txt").read_text().startswith("lab/arm · lerobot · read ")
    assert {name: (list(table), len(table)) for name, table in tables.items()} == {
        "init_times_lab-arm_buf50": (["init_times"], 3),
        "next_times_lab-arm_buf50": (["next_times"], 60),
        "correlation_lab-arm_buf50": (["correlation"], 1),
        "next_times_local_lab-arm": (["next_times"], 60),
    }


def test_a_v2_dataset_is_converted_from_a_download_of_its_revision(hub):
    [problem] = problems_of(opening.open_store("hf://lab/arm@v2.1"), lambda text: None)
    assert "hf download lab/arm --repo-type dataset --revision v2.1 --local-dir NEW_FOLDER/copy" in problem.fix
