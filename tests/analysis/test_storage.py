"""Telling latency from bandwidth, on made-up reads, and what follows from it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from made_up_reads import reading, reads_from

from dltui.analysis.findings import findings_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.job import Job
from dltui.analysis.job_tuning import propose
from dltui.report.summary import trial_summary
from dltui.ui.tabs.stages import storage_section

LATENCY, ONE_LINK = {"latency_s": 0.04}, {"latency_s": 0.001, "link": 3e6}
FUSE = {"name": "/mnt/bucket", "file_system": "fuse.rclone", "is_disk": False}
DISK = {"name": "/data", "file_system": "ext4", "is_disk": True}


def facts_of(workers=2, unanswered=1.0, **storage):
    return Evidence(reading(reads_from(workers=workers, **storage), workers, unanswered))


def io_wait(facts):
    return next(each for each in findings_of(facts.entry, facts.job) if each.cause == "io_wait")


@pytest.mark.parametrize(
    ("storage", "limit"),
    [
        (LATENCY, "latency"),
        (LATENCY | {"spread": 0}, "latency"),
        (LATENCY | {"workers": 1}, "latency"),
        (ONE_LINK, "bandwidth"),
        (ONE_LINK | {"spread": 0}, "bandwidth"),
        (ONE_LINK | {"latency_s": 0.04, "workers": 8}, "bandwidth"),
        # One reader cannot tell whether the link is its own.
        (ONE_LINK | {"workers": 1}, None),
        (ONE_LINK | {"noise_s": 0.012}, None),
        # Readers that share a link evenly look just like these.
        ({"latency_s": 0.001, "own_link": 2e6, "unanswered": 0.05}, None),
        # These hardly meet, and yet they leave the link little room.
        (ONE_LINK | {"latency_s": 0.04, "spread": 0}, None),
    ],
)
def test_the_limit_is_named_only_where_the_reads_show_it(storage, limit):
    assert facts_of(**storage).storage.limit == limit


@pytest.mark.parametrize("workers", [1, 2, 8])
@pytest.mark.parametrize("spread", [0, 0.05, 0.5])
def test_noise_never_turns_one_limit_into_the_other(workers, spread):
    for seed, noise_s in enumerate((0.0003, 0.003, 0.012)):
        setting = {"workers": workers, "spread": spread, "noise_s": noise_s, "seed": seed}
        assert facts_of(**LATENCY, **setting).storage.limit != "bandwidth"
        assert facts_of(**ONE_LINK, **setting).storage.limit != "latency"


def test_many_ranks_may_fill_a_link_that_one_would_not():
    facts = facts_of(**LATENCY)
    facts.trial.traits["world_size"] = 512
    assert facts.storage.limit is None


def test_a_job_that_does_not_wait_has_no_limit():
    entry = reading(reads_from(**ONE_LINK))
    entry.trial.current.wait_ns = 0
    assert Evidence(entry).storage.limit is None


@pytest.mark.parametrize(("storage", "limit"), [({"own_link": 2e6}, "latency"), ({"link": 3e6}, "bandwidth")])
def test_a_trial_with_more_workers_settles_it(storage, limit):
    one, four = (reading(reads_from(0.001, workers=count, **storage), count, unanswered=0) for count in (1, 4))
    job = Job([one, replace(four, number=2, node=one.node)])
    assert Evidence(one).storage.limit is None
    assert [Evidence(entry, job).storage.limit for entry in job.entries] == [limit, limit]


def test_full_storage_gets_no_more_workers_from_the_advice_the_model_or_the_tuner():
    facts = facts_of(**ONE_LINK)
    finding = io_wait(facts)
    assert "store.example" in finding.evidence and "The limit is bandwidth" in finding.evidence
    assert "will not help" in finding.advice and finding.setting is None
    assert facts.model.predict(Change(workers=8)).gain == pytest.approx(0, abs=0.02)
    assert "only a trial can tell" in facts.model.predict(Change(workers=1)).withheld
    assert "bandwidth" in propose(facts, [])


def test_latency_gets_more_workers():
    facts = facts_of(**LATENCY)
    assert "The limit is latency" in io_wait(facts).evidence and io_wait(facts).predicted_gain > 1
    assert propose(facts, [])["workers"] > 2


def test_without_a_limit_the_advice_says_what_to_try():
    advice = io_wait(facts_of(**ONE_LINK, workers=1)).advice
    assert "Raise" in advice and "If the rate then rises, the limit is latency" in advice


@pytest.mark.parametrize(("place", "from_disk", "share"), [(DISK, 0.25, 0.75), (DISK, 0, 1), (FUSE, 0, None)])
def test_the_cached_share_is_known_only_of_a_disk(place, from_disk, share):
    entry = reading(reads_from(**LATENCY), place=place)
    counts = entry.trial.current.counts
    counts["fetch.disk"] = from_disk * counts["storage.file_bytes"]
    assert Evidence(entry).storage.cached_share == pytest.approx(share)


def test_a_wait_beside_cached_files_is_not_blamed_on_them():
    facts = Evidence(reading(reads_from(**LATENCY), place=DISK))
    assert (facts.storage.read_ms, facts.storage.limit) == (None, None)
    assert "a lock or a sleep" in io_wait(facts).evidence


def test_a_rising_rate_is_told_without_a_cause_that_was_not_seen():
    entry = reading(reads_from(**LATENCY))
    entry.trial.blocks = [(samples, 1e9) for samples in (10, 10, 10, 20, 20, 20, 30, 30, 30)]
    evidence = io_wait(Evidence(entry)).evidence
    assert "The rate has risen 3" in evidence and "cache" not in evidence


def test_bytes_from_a_pipe_are_not_storage():
    entry = reading(reads_from(**LATENCY), place=DISK)
    entry.trial.traits["places_read"] = []
    assert Evidence(entry).storage is None


def test_an_encrypted_connection_is_counted_once():
    entry = reading(reads_from(**LATENCY))
    plain, counts = Evidence(entry).storage, entry.trial.current.counts
    counts |= {"storage.file_bytes": counts["storage.received"], "storage.file_reads": counts["storage.requests"]}
    entry.trial.traits["places_read"].append(DISK)
    assert Evidence(entry).storage == plain


def test_the_stages_tab_shows_what_the_summary_has():
    summary = trial_summary(reading(reads_from(**ONE_LINK)), ())
    assert (summary["storage"]["places"], summary["storage"]["limit"]) == (["store.example"], "bandwidth")
    shown = "".join(span.text for line in storage_section(SimpleNamespace(summary=summary), 100) for span in line)
    assert all(words in shown for words in ("MB/s", "reads/s", "store.example", "The limit is bandwidth"))
    assert "page cache" not in shown
