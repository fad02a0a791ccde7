"""The GPU paths, against stand-ins for NVML and CUDA."""

import collections
import dataclasses
import sys
import types

import pytest
import torch
from support import bench, write

from dltui.engine.system.gpus import Card, GpuReader, _read_card, busy_share, visible_cards
from dltui.probe.job.gpu_events import GpuEvents, gpu_choice
from dltui.workloads.dataloaders import copy_to_gpu

ANOTHER_NAMESPACE = 2**22 + 1


def cards(busy=(1, 0, 0.5, 0), models="aaaa", pids=None, shares=None):
    return [
        Card(
            {"index": at, "utilisation": busy[at]},
            f"GPU-{at}abc",
            models[at],
            ("MIG-77",) * (at == 3),
            frozenset((pids or {}).get(at, ())),
            (shares or {}).get(at),
        )
        for at in range(4)
    ]


def choice(visible=None, local_rank=None, in_bus_order=False):
    return {"visible": visible, "local_rank": local_rank, "in_bus_order": in_bus_order}


@pytest.mark.parametrize(
    ("visible", "shown"),
    [
        (None, [0, 1, 2, 3]),
        ("2,0", [2, 0]),
        ("GPU-1", [1]),
        ("", []),
        ("-1", []),
        ("MIG-77", [3]),
        ("MIG-GPU-2abc/1/0", [2]),
    ],
)
def test_the_jobs_own_cards_are_shown(visible, shown):
    assert [card.reading["index"] for card in visible_cards(cards(), choice(visible))] == shown


@pytest.mark.parametrize(
    ("machine", "chosen", "expected"),
    [
        (cards(), choice("2"), 0.5),
        (cards(), choice("0,2", local_rank=1), 0.5),
        (cards(), choice("0,2"), None),
        (cards(pids={2: [7]}), choice(), 0.5),
        (cards(pids={0: [1]}), choice("0"), None),
        (cards(pids={0: [ANOTHER_NAMESPACE]}), choice("0"), 1),
        (cards(models="abbb"), choice("2"), None),
        (cards(models="abbb"), choice("2", in_bus_order=True), 0.5),
        (cards(busy=(1, 1, 1, 1)), choice("MIG-77"), None),
        (cards(pids={0: [7, 1]}), choice(), None),
        (cards(pids={0: [7, 1]}, shares={0: {7: 0.2, 1: 0.8}}), choice(), None),
        (cards(pids={0: [7, 1]}, shares={0: {7: 1}}), choice(), 1),
        (cards(pids={0: [ANOTHER_NAMESPACE, ANOTHER_NAMESPACE + 1]}), choice("0"), None),
        (cards(pids={0: [7, 1], 2: [7]}, shares={0: {1: 1}, 2: {7: 0.5}}), choice(), 0.5),
    ],
)
def test_utilisation_counts_only_where_the_card_is_known_to_be_the_jobs(machine, chosen, expected):
    assert busy_share(machine, 7, chosen) == expected


def test_a_card_that_stands_still_counts_once_it_has_worked(monkeypatch):
    readings = iter([cards(busy=(busy, 0, 0, 0), pids={0: [7]}) for busy in (0, 1, 0)])
    monkeypatch.setattr(GpuReader, "_cards", lambda _: next(readings))
    utilisation = GpuReader().of_process(7, choice())
    assert [utilisation() for _ in range(3)] == [None, 1, 0]


@pytest.mark.parametrize(
    ("environment", "local_rank"),
    [
        ({"SLURM_LOCALID": "2", "SLURM_TASK_PID": "7"}, 2),
        ({"SLURM_LOCALID": "0", "SLURM_TASK_PID": "6"}, None),
        ({"SLURM_LOCALID": "0", "SLURM_TASK_PID": "7", "OMPI_COMM_WORLD_LOCAL_RANK": "3"}, 3),
    ],
)
def test_a_local_rank_is_not_inherited_from_slurms_task(environment, local_rank):
    assert gpu_choice(environment, 7)["local_rank"] == local_rank


def test_a_reading_has_the_whole_second_and_leaves_out_reserved_memory():
    record = types.SimpleNamespace
    nvml = record(
        nvmlMemory_v2=2,
        NVML_GPU_UTILIZATION_SAMPLES=1,
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetSamples=lambda *_: (1, [record(sampleValue=record(uiVal=each)) for each in (100, 100, 0, 0, 0)]),
        nvmlDeviceGetUtilizationRates=lambda _: record(gpu=0),
        nvmlDeviceGetMemoryInfo=lambda _, version=1: record(used={1: 1560, 2: 945}[version], total=8000),
    )
    assert _read_card(nvml, 0).reading == {"index": 0, "utilisation": 0.4, "memory_used": 945, "memory_total": 8000}


def test_a_denied_card_costs_only_itself():
    def handle(index):
        return index or 1 / 0

    nvml = types.SimpleNamespace(
        nvmlDeviceGetHandleByIndex=handle, nvmlDeviceGetUtilizationRates=lambda _: types.SimpleNamespace(gpu=40)
    )
    assert (_read_card(nvml, 0), _read_card(nvml, 1).reading) == (None, {"index": 1, "utilisation": 0.4})


class FakeCuda:
    """Device 1 has the job's memory. Its stream stands empty for a moment in each call."""

    def __init__(self):
        self.is_ready = self.has_memory = self.events_end = True
        self.is_capturing, self.events, self.streams = False, 0, set()
        self.is_initialized, self.device_count = lambda: self.is_ready, lambda: 2
        self.memory_reserved, self.is_current_stream_capturing = (
            lambda device: device * self.has_memory,
            lambda: self.is_capturing,
        )
        self.current_stream = lambda device: self.streams.add(device)

    def Event(self, enable_timing):
        self.events += 1
        return types.SimpleNamespace(
            record=lambda _: None, query=lambda: self.events_end, elapsed_time=lambda _: 0.0001
        )


@pytest.mark.parametrize(
    ("state", "events", "is_timed"),
    [
        ({}, 2, True),
        ({"is_ready": False}, 0, False),
        ({"has_memory": False}, 0, False),
        ({"is_capturing": True}, 0, False),
        ({"events_end": False}, 32, False),
        ({"Event": None}, 0, False),
    ],
)
def test_events_touch_only_a_device_that_the_job_uses_and_stay_few(monkeypatch, state, events, is_timed):
    cuda, counts, notices = FakeCuda(), collections.Counter(), []
    vars(cuda).update(state)
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    timer = GpuEvents(
        types.SimpleNamespace(add_count=lambda name, amount: counts.update({name: amount}), notice=notices.append)
    )
    monkeypatch.setattr("threading.get_ident", lambda: sys.modules["threading"].main_thread().ident)
    for _ in range(50):
        timer.before_call()
        timer.after_call()
    assert (cuda.events, 0 < counts["gpu.idle"] <= counts["gpu.wait"]) == (events, is_timed)
    assert cuda.streams <= {1} and len(notices) == ("Event" in state)


def test_every_kind_of_batch_is_copied_to_the_gpu(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Record:
        x: torch.Tensor

    class Fields(dict):
        pass

    there, here, pair = torch.ones(1), torch.zeros(1), collections.namedtuple("pair", "x y")
    monkeypatch.setattr(torch.Tensor, "to", lambda *_, **__: there)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: types.SimpleNamespace(synchronize=lambda: None))
    batch = [Record(here), Fields(x=here), collections.UserDict(x=[here]), pair(here, "text")]
    moved = copy_to_gpu(batch)
    assert list(map(type, moved)) == list(map(type, batch)) and batch[1]["x"] is here
    assert all(each is there for each in (moved[0].x, moved[1]["x"], moved[2]["x"][0], moved[3].x))


@pytest.mark.slow
def test_a_library_that_starts_cuda_is_not_imported_before_the_fork(monkeypatch):
    library = """
        import os, torch
        asks_nvml, imported_by = os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK"), os.getpid()
        if __name__ == "eager":
            try:
                torch.cuda.init()
            except Exception:
                pass
    """
    monkeypatch.setenv("PYTHONPATH", str(write("site/eager.py", library).parent))
    write("site/asking.py", library)
    code = """
        import os, asking, eager
        def loader():
            assert asking.asks_nvml == "1" and asking.imported_by != os.getpid() == eager.imported_by
            assert "PYTORCH_NVML_BASED_CUDA_CHECK" not in os.environ
            return range(100)
    """
    assert bench(f"{write('user.py', code)}:loader", "--calls", 2)[0]["status"] == "done"
