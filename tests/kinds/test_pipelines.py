import asyncio
import json
import shutil
import threading
import time
import wave
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from driving import asynchronous, live
from robots import code
from support import bench, cli, named, until, write
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from warm import warm_processes  # noqa: F401

import dltui
from dltui.datasets.video.spdl_support import import_spdl_pipeline
from dltui.frameworks.spdl import queues as queue_meters
from dltui.frameworks.spdl.timing import PipelineTap
from dltui.kinds.video.decoders import PyAvStages, SpdlStages
from dltui.model.errors import UsageError
from dltui.model.resources import bundled
from dltui.session.reading import Session
from samples.generate import robot_view, write_video

spdl = import_spdl_pipeline()
PipelineBuilder, StatsQueue, TaskStatsHook = spdl.PipelineBuilder, spdl.StatsQueue, spdl.TaskStatsHook
CLIP = bundled("samples") / "videos/clip-00.mp4"
OWN = """
    import time
    from dltui.datasets.video.spdl_support import import_spdl_pipeline

    PipelineBuilder = import_spdl_pipeline().PipelineBuilder

    def quick(number):
        return number

    def slow(number):
        time.sleep(0.01)
        return number

    def loader(threads=2):
        builder = PipelineBuilder().add_source(range(10**6)).pipe(quick).pipe(slow, concurrency=threads)
        return builder.aggregate(4).add_sink(3).build(num_threads=4)
"""


def mixed_folder():
    for name, codec in {
        "a.MP4": "libx264",
        "b/c.mov": "mpeg4",
        "b/d.mkv": "libx264",
        "e.webm": "libvpx-vp9",
        "f.Avi": "mpeg4",
    }.items():
        write_video(Path("clips", name), (robot_view((96, 64), 0, frame, frame, 0) for frame in range(9)), 24, codec)
    Path("clips/empty.mp4").touch()
    Path("clips/cut.mp4").write_bytes(CLIP.read_bytes()[:3000])
    with wave.open("clips/sound.avi", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    return Path("clips")


@pytest.mark.slow
def test_broken_videos_are_named_and_the_rest_go_on():
    done = cli("bench", mixed_folder(), "--epochs", 2, "--set", "threads=1,3", "--json", "-")
    for trial in json.loads(done.stdout)["trials"]:
        assert (trial["kind"], trial["samples"], trial["failures"]) == ("video", 10, 6)
        assert [(each["name"], each["calls"], each["failures"]) for each in trial["stages"]] == [
            ("source", 16, 0),
            ("demux", 16, 6),
            ("decode", 10, 0),
        ]
        assert [each["capacity"] for each in trial["queues"]] == [2, 2, 2, 8]
    assert all(words in done.stderr for words in ("empty.mp4", "cut.mp4", "sound.avi: ValueError: there is no video"))


@pytest.mark.slow
def test_a_trial_in_which_everything_fails_is_failed():
    Path("clips").mkdir()
    Path("clips/only.mp4").write_text("words")
    [trial] = bench("clips", status=1)
    assert "every sample failed" in trial["error"] and "only.mp4" in trial["error"]


@pytest.mark.parametrize("kind", [PyAvStages, SpdlStages])
@pytest.mark.parametrize(("limit", "frames"), [(10, 10), (256, 48)])
def test_clips_are_rescaled_and_bounded(kind, limit, frames):
    try:
        stages = kind(128, limit)
    except UsageError as error:
        assert "decoder=spdl needs" in str(error)
        pytest.skip(str(error))
    clip = stages.decode(stages.demux(str(CLIP)))
    assert (clip.shape, clip.dtype, code(clip)) == ((frames, 3, 128, 128), torch.uint8, list(range(frames)))


@pytest.mark.slow
def test_figures_agree_with_spdls_own_statistics():
    theirs = {}

    class Queue(StatsQueue):
        def _log_stats(self, stats):
            theirs[f"{self.info.stage_name}_queue"] = stats

    class Hook(TaskStatsHook):
        def _log_stats(self, stats):
            theirs[self.info.stage_name] = stats

    def early(number):
        time.sleep(0.002)
        if number % 10 == 3:
            raise ValueError(number)
        return number

    def late(number):
        time.sleep(0.03)
        return number

    def pipeline():
        builder = PipelineBuilder().add_source(range(100)).pipe(early).pipe(late).add_sink(2)
        return builder.build(num_threads=3, queue_class=Queue, task_hook_factory=lambda info: [Hook(info)])

    result = dltui.profile(pipeline, epochs=1, warmup=0)
    stages, queues = named(result["stages"]), named(result["queues"])
    for name in ("early", "late"):
        assert (stages[name]["calls"], stages[name]["failures"]) == (theirs[name].num_tasks, theirs[name].num_failures)
    # A busy machine makes everything longer, so times are only held to bounds that no delay can break.
    assert 30 <= stages["late"]["mean_ms"] <= theirs["late"].ave_time * 1000
    counted = Session.load(Path(result["session"])).entries()[0].trial.totals().queues
    for name in ("early_queue", "late_queue"):
        assert counted[name].gets == 90 + 1  # and the marker of the end
        # SPDL stops counting when the stage ends, so it may miss what is still in the queue.
        assert 0 <= counted[name].gets - theirs[name].num_items <= 3
        assert 0 < counted[name].occupied_s <= counted[name].seconds and queues[name]["qps"] > 0


@pytest.mark.slow
def test_coroutines_and_generators_are_stages_too():
    async def fetch(number):
        return number

    def twice(number):
        yield from (number, number)

    def pipeline():
        return PipelineBuilder().add_source(range(20)).pipe(fetch).pipe(twice).add_sink(2).build(num_threads=2)

    result = dltui.profile(pipeline, epochs=2, warmup=0)
    stages = named(result["stages"])
    assert (result["samples"], stages["fetch"]["calls"], stages["twice"]["calls"]) == (80, 40, 40)
    assert stages["fetch"]["cpu_ms"] is None


def test_a_queues_figures_follow_from_its_puts_and_gets(monkeypatch):
    now = [0]
    monkeypatch.setattr(queue_meters, "perf_counter_ns", lambda: now[0])
    queue = asyncio.Queue(2)
    meter = queue_meters.QueueMeter("own", queue, feeds_consumer=False)

    async def use():
        for second, step in ((1, lambda: queue.put("a")), (2, lambda: queue.put("b")), (4, queue.get), (7, queue.get)):
            now[0] = second * 10**9
            await step()

    asyncio.run(use())
    reading = meter.take(until=10**10)
    assert [reading[name] for name in ("seconds", "fill", "occupied", "puts", "gets")] == [10, 0.8, 0.6, 2, 2]


def test_a_stopped_pipelines_queues_count_no_more_time(monkeypatch):
    """Or the time of short epochs would count twice, once for each of two pipelines."""
    sent = []
    tap = PipelineTap(SimpleNamespace(emit=sent.append, remove_gauge=sent.append))
    monkeypatch.setattr(queue_meters, "perf_counter_ns", lambda: 0)
    tap._queues.append(queue_meters.QueueMeter("own", asyncio.Queue(2), feeds_consumer=False))
    tap.stopped_at = 3 * 10**9
    tap.report(tap.reporter)
    assert sent[1]["queues"][0]["seconds"] == 3 and sent[2] is tap


@pytest.mark.slow
def test_an_epoch_does_not_wait_for_the_last_pipeline_to_wind_down():
    next_began, waits = threading.Event(), []

    def pipeline():
        built = PipelineBuilder().add_source(range(3)).add_sink(2).build(num_threads=1)
        if waits:
            next_began.set()
        else:
            waits.append(None)
            built.stop = lambda stop=built.stop: (waits.append(next_began.wait(20)), stop())
        return built

    assert dltui.profile(pipeline, epochs=2, warmup=0)["samples"] == 6
    assert until(lambda: waits[1:]) == [True]


@asynchronous
@pytest.mark.slow
async def test_a_users_pipeline_is_drawn_as_a_flow_with_its_bottleneck():
    async with live(f"{write('own.py', OWN)}:loader") as user:
        await user.press("2")
        await user.until(lambda: any("slow" in line and "bottleneck" in line for line in user.sees().splitlines()))
        rows = [line.split()[2] for line in user.sees().splitlines() if "◆" in line or "↓ queue" in line]
        assert rows[:6] == ["source", "queue", "quick", "queue", "slow", "queue"]


@pytest.mark.slow
def test_tensorboard_reads_the_live_log_and_the_export():
    shutil.copytree(bundled("samples") / "videos", "clips")
    [trial] = bench("--dataset-dir", "clips", "--log-dir", "live", "--log-interval", 0.6, "--seconds", 4)
    cli("export", "--format", "tensorboard", "--out", "later")
    for folder in ("live", "later"):
        events = EventAccumulator(folder).Reload()
        tags = {
            f"pipeline_task/{each}/{stage}"
            for each in ("ave_time", "num_invocations", "num_failures")
            for stage in ("demux", "decode")
        }
        tags |= {
            f"pipeline_queue/{each}/decode_queue" for each in ("qps", "ave_put_time", "ave_get_time", "occupancy_rate")
        }
        assert tags <= set(events.Tags()["scalars"])
        counts = [point.value for point in events.Scalars("pipeline_task/num_invocations/decode")]
        assert len(counts) >= 2 and sum(counts) == named(trial["stages"])["decode"]["calls"]
