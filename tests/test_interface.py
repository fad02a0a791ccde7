"""What programs may rely on. A release may add to these lists, and never takes from them."""

import inspect
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import TESTS, bench, cli, ticker
from warm import warm_processes  # noqa: F401

import dltui
from dltui import datasets, frameworks, workloads
from dltui.cli import main
from dltui.sources.resolving import BUILT_IN, resolve

WORKLOAD = "--set --kind --python --nice --max-memory --timeout"
FLAGS = {
    "": f"{WORKLOAD} --theme --ascii --version --loader",
    "bench": f"{WORKLOAD} --seconds --calls --epochs --warmup --warmup-epochs --repeat --init-runs --json --out "
    "--force --batch-sizes --workers --image-size --prefetch-factor --pin-memory --use-gpu --repo-id --num-samples "
    "--warmup-iters --buffer-size --with-delta-timestamps --compare-with-local --outdir --dataset-dir --log-dir "
    "--log-interval --matrix --loader",
    "tune": f"{WORKLOAD} --budget --also --json --session --loader",
    "run": "--headless --allow-changes --gpu-events --fast-lerobot --watch --session --json --theme --ascii",
    "ps": "--json",
    "check": "--json --python",
    "attach": "--headless --seconds --level --allow-changes --json --theme --ascii",
    "hook": "--python",
    "demo": "--set --theme --ascii",
    "set": "--session --loader",
    "whatif": "--loader --json",
    "open": "--theme --ascii",
    "sessions": "--remove --older-than --json",
    "export": "--out --format --force",
    "compare": "--fail-under --only-if-clear --json",
    "completion": "",
}
LOADER = "batch_size workers prefetch shuffle pin_memory persistent in_order start_method device"
RECORDS = "buffer_size columns tokenizer padding max_length image_size transforms sample_rate max_seconds backend"
KNOBS = {
    "sample:shards": f"{LOADER.replace('shuffle', '')} {RECORDS}",
    "sample:table": f"{LOADER} {RECORDS} mode",
    "sample:audio": f"{LOADER} sample_rate max_seconds",
    "sample:arrays": f"{LOADER} sample max_length dtype",
    "sample:images": f"{LOADER} image_size transforms backend",
    "sample:robot": f"{LOADER} reader mode buffer_size threads windows video_window window_read uint8 episodes "
    "download encoding transforms action_chunk",
    "sample:videos": "threads buffer_size image_size decoder max_frames",
    "replay": "storage sampler op buffer_size batch_size threads image_size",
}
READER = "source delta_timestamps episodes return_uint8 image_transforms threads"
READER += " strict exclude_cameras episode_filter revision depth_output_unit tolerance_s"
SIGNATURES = {
    dltui.profile: "loader seconds calls epochs warmup warmup_epochs repeat python",
    dltui.watch: "iterable name",
    dltui.span: "name",
    datasets.LeRobotReader: f"{READER} window_read download",
    datasets.LeRobotStream: f"{READER} buffer_size seed rank world_size",
    frameworks.Hooks.install: "module patches",
    frameworks.Hooks.time_calls: "patches kind method",
    frameworks.Hooks.call: "original loader",
    frameworks.Hooks.describe: "loader stages",
    frameworks.Hooks.count: "batch",
    frameworks.Stages.add: "name threads setting advice runs_in function",
    frameworks.Stages.add_queue: "after level setting",
    frameworks.Stages.poll: "read",
    frameworks.Stages.sample_threads: "threads",
    frameworks.Stage.add: "calls wall_ns cpu_ns",
    frameworks.Stage.run: "work",
    frameworks.Stage.wait: "work",
    frameworks.Hooks.settings: "loader",
    frameworks.Hooks.judge: "loader settings",
    frameworks.Hooks.apply: "loader settings",
    frameworks.Catching.install: "module patches",
    frameworks.Catching.held: "loader name",
    frameworks.HeldLoader: "iterable name made_at",
    frameworks.HeldLoader.batches: "number order",
    frameworks.TrialHooks.install: "module patches",
    frameworks.Framework.is_worker: "process",
    frameworks.Obstacle: "reason remedy",
    workloads.load: "dataset context detail",
    workloads.adopt: "target context",
    workloads.loader_knobs: "defaults",
    workloads.note_failure: "stage error index path",
    workloads.Context.describe: "read decoded passed_over",
    workloads.Context.require_room: "what remedy memory disk",
    workloads.Kind: "name body claims knobs",
    workloads.Knob: "name default help choices low high steps",
    workloads.Workload: "iterable detail count renew deliver between_calls close warmup",
    workloads.Context: "source scratch cache progress warn knobs",
}
FIELDS = (
    "trial source kind knobs rank loader status error calls samples failures seconds samples_per_s "
    "samples_per_s_interval setup_s first_sample_s epoch_s epoch_start_s latency_ms wait_share between_calls_ms "
    "cpu_cores stolen_share memory_mb order_correlation episodes_per_batch decoded_per_frame bytes_fetched stages "
    "queues slowest_samples hot_lines findings batches_per_s gpu_idle_share padding_share loading time_shares "
    "level state bytes_per_s tokens_per_s stored_bytes_per_frame psnr_db read decoded passed_over promise"
)


@pytest.mark.parametrize("command", FLAGS)
def test_flags_are_there_and_explained(command):
    parser = main.command_parser(command) if command else main.dashboard_parser()
    assert set(FLAGS[command].split()) <= set(parser._option_string_actions)
    assert all(action.help for action in parser._actions) and "examples:" in parser.format_help()


@pytest.mark.parametrize("source", KNOBS)
def test_knobs(source):
    assert {*KNOBS[source].split(), "step_ms", "torch_threads", "seed"} <= {knob.name for knob in resolve(source).knobs}


def test_python_names():
    for name, parameters in SIGNATURES.items():
        assert set(parameters.split()) <= set(inspect.signature(name).parameters), name


def test_another_system_gets_one_line(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        assert main.main(["ps"]) == 2
    assert capsys.readouterr().err == "dltui: it runs only on Linux, and this is darwin\n"


@pytest.mark.slow
def test_summary_fields():
    assert set(FIELDS.split()) <= set(bench(ticker(), "--calls", 2)[0])


def test_the_manual_names_every_setting():
    pages = [TESTS.parent / "README.md", *(TESTS.parent / "docs").glob("*.md")]
    manual = " ".join(page.read_text(encoding="utf-8") for page in pages)
    assert [knob.name for kind in BUILT_IN for knob in kind.knobs if f"`{knob.name}`" not in manual] == []


@pytest.mark.parametrize(
    ("words", "offered"), [("be", "bench"), ("bench --sec", "--seconds"), ("export --format tr", "trace")]
)
@pytest.mark.slow
def test_bash_completes(words, offered):
    Path("completion.sh").write_text(cli("completion", "bash").stdout)
    script = f"""source completion.sh; COMP_WORDS=(dltui {words}); COMP_CWORD={len(words.split())}
        $(complete -p dltui | sed 's/.*-F //; s/ .*//'); echo "${{COMPREPLY[@]}}" """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == [offered]


@pytest.mark.slow
def test_a_wheel_runs_its_samples_and_themes_from_outside_the_checkout(monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()], cwd=TESTS.parent, check=True
    )
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        assert sum(each.file_size for each in wheel.infolist() if "/bundled/" in each.filename) < 5e6
        wheel.extractall("site")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    code = "from dltui.ui.themes import theme_files; print(theme_files()['light'])"
    assert "site/dltui/bundled" in subprocess.check_output([sys.executable, "-c", code], text=True)
    assert bench("sample:images", "--calls", 1, "--warmup", 0)[0]["samples"] == 32
