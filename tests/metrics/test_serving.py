"""The server, and real jobs as the real Prometheus sees them. Everything listens on a free port of loopback."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from running_jobs import assert_unharmed, started, state, training
from support import DLTUI, TESTS, cli, newest_session, until

from dltui.cli.main import main
from dltui.metrics import server
from dltui.metrics.server import MetricsServer

SAMPLES = TESTS.parent / "samples/monitoring"
STARVED = {"load_ms": 40, "step_ms": 1, "noisy": 0}
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def get(url):
    with WITHOUT_PROXY.open(url, timeout=60) as answer:
        return answer.read().decode()


@pytest.mark.parametrize("address", ["9477", ":9477", "127.0.0.1", "127.0.0.1:x", "127.0.0.1:70000", "::1:9477", ""])
def test_a_bad_address_is_refused_in_one_line(address, capsys):
    assert main(["metrics", "--listen", address]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "HOST:PORT" in line or "highest port" in line


def test_a_port_in_use_is_refused(capsys):
    with MetricsServer("127.0.0.1:0") as first:
        assert main(["metrics", "--listen", f"127.0.0.1:{first.server_port}"]) == 2
    assert "is in use" in capsys.readouterr().err


def test_old_figures_fail_the_scrape(monkeypatch):
    with MetricsServer("127.0.0.1:0") as serving:
        serving.publish([GaugeMetricFamily("dltui_workers", "Workers.", value=4)])
        serving.start()
        assert "dltui_workers 4.0" in get(serving.url)
        monkeypatch.setattr(server, "STALE_S", -1)
        with pytest.raises(urllib.error.HTTPError, match="503") as refusal:
            get(serving.url)
        refusal.value.close()


@needs("promtool")
@pytest.mark.slow
@pytest.mark.parametrize(
    "words", ["check config prometheus.yml", "check rules alerts.yml", "test rules alerts_test.yml"]
)
def test_promtool_accepts_the_samples(words):
    subprocess.run(["promtool", *words.split()], cwd=SAMPLES, check=True)


class Exporter:
    def __init__(self, process):
        self.url = process.stderr.readline().split()[-1]

    def of(self, pid):
        """For a job with one loader. Other tests' jobs are served too."""
        samples = (each for family in text_string_to_metric_families(get(self.url)) for each in family.samples)
        return {each.name.removeprefix("dltui_"): each for each in samples if each.labels["pid"] == str(pid)}

    def batches(self, pid):
        sample = self.of(pid).get("batches_total")
        return sample.value if sample else 0


@contextlib.contextmanager
def exporting():
    with started(*DLTUI, "metrics", "--listen", "127.0.0.1:0") as process:
        yield Exporter(process)
        process.terminate()
        assert (process.wait(), process.stderr.read()) == (0, "")


@contextlib.contextmanager
def prometheus_of(exporter):
    """The sample's configuration, with another port and a faster pace. Gives a function that asks its API."""
    config = yaml.safe_load((SAMPLES / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(SAMPLES / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [urllib.parse.urlsplit(exporter.url).netloc]
    Path("prometheus.yml").write_text(yaml.safe_dump(config))
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
    with started("sh", "-c", 'exec prometheus "$@" 2>prometheus.log', "sh", *options):
        log = Path("prometheus.log")
        until(lambda: log.exists() and "ready to receive web requests" in log.read_text())
        address = until(lambda: re.search(r"Listening on.*address=(127\.0\.0\.1:\d+)", log.read_text()))[1]
        yield lambda path, **query: json.loads(get(f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(query)}"))


def dashboard_queries(pid):
    dashboard = json.loads((SAMPLES / "dashboard.json").read_text())
    variables = {"$instance": ".*", "$pid": str(pid), "$__rate_interval": "1m"}
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    return [re.sub(r"\$\w+", lambda found: variables[found[0]], query) for query in queries]


@needs("prometheus")
@needs("promtool")
@pytest.mark.slow
def test_prometheus_follows_a_job_from_outside_inside_through_a_change_and_to_its_end():
    with training(**STARVED) as job, exporting() as exporter, prometheus_of(exporter) as ask:

        def result_of(query):
            return ask("query", query=query)["data"]["result"]

        until(lambda: {"batches_per_second", "cpu_cores"} <= exporter.of(job.pid).keys())
        outside = exporter.of(job.pid)
        assert (outside["job_info"].labels["level"], outside["workers"].value) == ("outside", 2)
        assert not {"batches_total", "wait_seconds_total", "lost_ratio"} & outside.keys()
        unanswered = {query for query in dashboard_queries(job.pid) if "dltui_gpu" not in query}
        if not os.path.exists(f"/proc/{job.pid}/io"):
            unanswered = {query for query in unanswered if "dltui_disk" not in query}

        def has_answered(is_wanted):
            unanswered.difference_update([query for query in unanswered if result_of(query)])
            return not any(map(is_wanted, unanswered))

        until(lambda: has_answered(lambda query: "dltui_batches_per_second" in query))

        step_before = state()["step"]
        attach = ["attach", job.pid, "--headless", "--level", "inside", "--allow-changes"]
        with started(*DLTUI, *attach) as session:
            until(lambda: has_answered(bool))
            seen = [exporter.batches(job.pid)]
            assert 0 < seen[0] <= state()["step"] - step_before + 1
            cli("set", "prefetch=3")
            until(lambda: newest_session().entries()[-1].trial.knobs.get("prefetch") == 3)
            changed_at = state()["step"] - step_before
            until(lambda: seen.append(exporter.batches(job.pid)) or seen[-1] > changed_at + 20)
            assert seen == sorted(seen)
            text = get(exporter.url)
            session.terminate()
            session.wait()

        assert "train.py" not in text and "Remote" not in text and str(Path.cwd()) not in text
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
        assert all(ask("query", query=query)["status"] == "success" for query in dashboard_queries(job.pid))
        until(lambda: result_of(f'ALERTS{{alertname="JobStarvedOfData", pid="{job.pid}"}}'))
        assert {rule["health"] for group in ask("rules")["data"]["groups"] for rule in group["rules"]} == {"ok"}
        assert [each["value"][1] for each in result_of(f'resets(dltui_batches_total{{pid="{job.pid}"}}[1h])')] == ["0"]

        assert_unharmed(job, **STARVED)
        until(lambda: not exporter.of(job.pid))
