"""From the traces of a few samples to what is said of them."""

import gc
import itertools
import json
import os
import random
import socket
import subprocess
import sys
import weakref
import zipfile
from functools import partial
from operator import getitem
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import pytest
import torch
from measurements import measured, sampled
from PIL import Image
from torchvision import transforms
from torchvision.transforms import v2
from torchvision.transforms.functional import resized_crop

from dltui.analysis.findings import findings_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.line_work import has_long_lists, work_at
from dltui.analysis.traced import repeatable_share
from dltui.engine.recording.traces import TraceComparer
from dltui.frameworks.torch.timing.fingerprints import Fingerprints
from dltui.frameworks.torch.timing.tracer import Tracer
from dltui.model.stack_samples import StackSample
from dltui.probe.measure import discards
from dltui.probe.measure.batches import leaves_of, some_indices
from dltui.probe.measure.sizes import size_of
from dltui.probe.safety.tracers import is_anyone_tracing
from dltui.probe.tracing.chunks import unpacked_bytes
from dltui.probe.tracing.digests import Digest
from dltui.probe.tracing.draws import state_of
from dltui.session.traced import LoadingStep, TracedUnit

pytestmark = pytest.mark.skipif(is_anyone_tracing(), reason="nothing is traced beside another tracer")
TWICE = [3, 50, 70, 900] * 3
ONCE = range(100, 1000, 100)


class Samples:
    def __init__(self, load, length=1000, **held):
        self.load, self.names = load, range(length)
        vars(self).update(held)

    def __getitem__(self, index):
        return self.load(self, index)


def fail(error):
    raise error


def traces_of(load, arguments, unit="sample", dataset=None):
    sent = []
    connection = SimpleNamespace(guarded=lambda action: action(), report_fault=fail)
    tracer = Tracer(SimpleNamespace(connection=connection, emit=sent.append, tell_of=lambda *_: None), dataset)
    tracer.find_dataset = lambda: dataset
    for argument in arguments:
        tracer._credit = 0
        tracer.follow(unit, load, argument, argument)
    return sent


def entry_of(traces):
    comparer, entry = TraceComparer(), measured(workers=8)
    for trace in json.loads(json.dumps(traces)):
        comparer.take(trace)
    entry.trial.traced = msgspec.convert(comparer.event()["units"], dict[str, TracedUnit])
    entry.node.machine.memory = 1 << 30
    return entry


def traced(load, indices=ONCE, **held):
    dataset = Samples(load, **held)
    dataset[0]
    return entry_of(traces_of(partial(getitem, dataset), indices, dataset=dataset))


def said(entry):
    found = [each for each in findings_of(entry) if each.cause in ("repeated_work", "read_amplification")]
    return "\n".join(f"{each.cause}: {each.evidence} {each.advice}" for each in found)


def costly(seed):
    return np.sort(np.sin(np.arange(seed, seed + 100_000.0)))


def test_a_result_that_every_sample_computes_is_named_with_its_line_and_size():
    def load(self, index):
        table = costly(0)
        return table[index] + random.random()

    entry = traced(load)
    assert "same result for every sample" in said(entry) and "781 K" in said(entry).upper()
    assert repeatable_share(Evidence(entry)) > 0.5


@pytest.mark.parametrize(("length", "words"), [(100, "in memory"), (10**6, "on a disk")])
def test_a_cache_in_memory_is_advised_only_if_it_fits(length, words):
    entry = traced(lambda self, index: costly(index), TWICE, length=length)
    assert "on each visit" in said(entry) and words in said(entry)


def test_no_total_is_given_from_the_start_of_an_ordered_dataset():
    def load(self, index):
        part = index // 400
        return costly(part)[index]

    entry = traced(load)
    assert "Keeping it all" in said(entry)
    entry.trial.traits["sequential"] = True
    assert "Each result takes" in said(entry) and "Keeping it all" not in said(entry)


def test_nothing_is_said_to_repeat_before_a_second_visit():
    entry = traced(lambda self, index: costly(index))
    assert not said(entry) and repeatable_share(Evidence(entry)) is None


def test_a_function_of_a_few_drawn_values_is_repeated_work():
    speeds = itertools.cycle((90, 110))

    def load(self, index):
        random.random()
        return costly(next(speeds))[index]

    assert "one of about 2 results" in said(traced(load))


def test_a_large_dictionary_that_is_built_for_every_sample_is_repeated_work():
    def vocabulary():
        return dict(zip(range(30_000), range(30_000), strict=True))

    assert "same result for every sample" in said(traced(lambda self, index: len(vocabulary()) + random.random()))


@pytest.mark.parametrize(("draw", "words"), [(random.random, "a pool of results"), (float, "beforehand and keep it")])
def test_what_to_do_about_plain_computing_depends_on_whether_it_is_random(draw, words):
    def load(self, index):
        seed = index + round(1e6 * draw())
        return costly(seed)

    line = f"test_tracing.py:{load.__code__.co_firstlineno + 2}"
    assert words in work_at(Evidence(traced(load)), line).advice


@pytest.mark.parametrize(
    ("wait", "load", "leader"), [(0.15, 1, "repeated_work"), (0.15, 0.4, "healthy"), (0.05, 1, "healthy")]
)
def test_waste_is_named_from_a_small_wait_on_if_the_workers_never_rest(wait, load, leader):
    entry = measured(workers=8, wait=wait)
    entry.trial.traced = traced(lambda self, index: costly(0)[index]).trial.traced
    for name in ("fetch.wall", "fetch.cpu", "fetch.own_cpu"):
        entry.trial.current.counts[name] *= load
    assert findings_of(entry)[0].cause == leader


def test_three_fetches_are_traced_however_much_each_trace_costs(monkeypatch):
    monkeypatch.setattr("dltui.frameworks.torch.timing.tracer.perf_counter_ns", lambda: 1)
    tracer, traced_fetches = Tracer(Samples(None), None), 0
    for _ in range(10):
        traced_fetches += bool(tracer.choose(None, 1e9, is_new=True))
        tracer._credit -= 1e9
    assert traced_fetches == 3
    assert tracer._new_trace("sample") is None and tracer._new_trace("collate")


def test_a_librarys_own_line_is_recognised_by_its_traced_class():
    entry = sampled([])
    place = "datasets/formatting/formatting.py:150 in extract_batch"
    entry.trial.current.stacks[StackSample("loading", place, (), "fetch", is_users=False).key] = 50
    step = LoadingStep("PythonArrowExtractor.extract_batch", parent=0, share=1, numbers_in_lists=16_000)
    step.classes = ["datasets.formatting.formatting"]
    entry.trial.traced = {"sample": TracedUnit(steps=[LoadingStep("sample", share=1), step])}
    assert any("with_format" in each.advice for each in findings_of(entry))


def test_indices_are_read_without_a_metaclasss_code():
    class Meddling(type):
        def __hash__(cls):
            raise AssertionError

        def __eq__(cls, other):
            raise AssertionError

    odd = Meddling("Odd", (), {})()
    assert some_indices([1, odd]) is None and some_indices([1, 2]) == [1, 2]
    assert len(list(leaves_of({odd: odd}))) == 1
    assert Tracer(Samples(None), None)._second_visits([odd]) == []


class RarelyShifts:
    R = np.random.RandomState(0)

    def __call__(self, index):
        return costly(index + (self.R.rand() < 1e-9))


@pytest.mark.parametrize(
    "load",
    [
        lambda self, index: costly(index + (random.random() < 1e-9)),
        lambda self, index: costly(index + (np.random.rand() < 1e-9)),
        lambda self, index: costly(index + (torch.rand(()).item() < 0)),
        lambda self, index: costly(index + (self.rng.random() < 1e-9)),
        lambda self, index: costly(index + (np.random.default_rng().random() < 1e-9)),
        lambda self, index: RarelyShifts()(index),
    ],
)
def test_random_work_is_not_repeated_even_if_it_comes_out_the_same(load):
    entry = traced(load, TWICE, rng=np.random.default_rng(0))
    assert not said(entry) and repeatable_share(Evidence(entry)) == 0


def test_an_archive_that_is_opened_again(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for number in range(1000):
            archive.writestr(str(number), bytes(100))

    def load(self, index):
        with zipfile.ZipFile(self.path) as archive:
            return archive.read(str(index))

    assert "Open it once in each worker" in said(traced(load, ONCE[:5], path=tmp_path / "all.zip"))


@pytest.mark.parametrize(
    "load",
    [
        lambda self, index: [row for row in self.rows if row["id"] == index],
        lambda self, index: list(self.rows)[index]["id"],
        lambda self, index: np.flatnonzero(self.ids == index),
        lambda self, index: self.frame[self.frame["id"] == index].to_numpy(),
    ],
)
def test_a_table_that_is_searched(load):
    ids = np.arange(2_000_000)
    tables = {"rows": [{"id": each} for each in range(20_000)], "ids": ids, "frame": pd.DataFrame({"id": ids})}
    assert "Build an index once" in said(traced(load, ONCE[:5], **tables))


def test_a_collate_function_that_does_the_same_for_every_batch():
    def collate(samples):
        table = costly(0)
        return table[samples]

    entry = entry_of(traces_of(collate, [[each] for each in ONCE], "collate"))
    assert any(step.repeats == "always" for step in entry.trial.traced["collate"].steps)


def test_a_connection_for_each_sample():
    def load(self, index):
        with socket.create_connection(self.address):
            return costly(index)

    with socket.create_server(("127.0.0.1", 0), backlog=32) as server:
        assert "1 new connection" in said(traced(load, address=server.getsockname()))


def test_a_folder_that_is_listed_for_each_sample(tmp_path):
    def load(self, index):
        return len(os.listdir(tmp_path))

    def load_and_compute(self, index):
        return len(os.listdir(tmp_path)) + costly(index)

    for number in range(1000):
        (tmp_path / str(number)).touch()
    assert "lists a folder" in said(traced(load))
    assert "lists a folder" not in said(traced(load_and_compute))


def test_a_program_that_is_started_for_each_sample():
    assert "starts another program" in said(traced(lambda self, index: subprocess.call(["sleep", "0.02"]), ONCE[:3]))


@pytest.mark.parametrize(
    ("key", "chunks"), [(3, 4), ((3, slice(10)), 1), ((..., 0), 2), (slice(20, 80), 8), ([1, 2], 4)]
)
def test_the_chunks_that_a_read_unpacks(tmp_path, key, chunks):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "all.h5", "w") as file:
        packed = file.create_dataset("packed", (100, 40), "u1", chunks=(50, 10), compression="gzip")
        plain = file.create_dataset("plain", (100, 40), "u1", chunks=(50, 10))
        assert unpacked_bytes(packed, key) == 500 * chunks
        assert unpacked_bytes(plain, key) == 0


def keeps_a_row_of_a_file(self, index):
    table = self.read(self.path)
    return table[index].copy()


@pytest.mark.parametrize(("write", "read"), [(np.save, np.load), (np.savetxt, np.loadtxt)])
def test_only_a_file_that_can_be_mapped_is_advised_to_be(tmp_path, write, read):
    write(tmp_path / "table.npy", np.random.default_rng(0).random((500 if read is np.loadtxt else 100_000, 8)))
    found = findings_of(traced(keeps_a_row_of_a_file, range(8), path=tmp_path / "table.npy", read=read))
    [advice] = (each.advice for each in found if each.cause == "read_amplification")
    assert ("mmap_mode" in advice) == (read is np.load)


def reads_all_of_an_array(self, index):
    whole = self.file["scans"][...]
    return whole[index % 8, :8].copy()


def converts_row_by_row(self, index):
    return list(self.file["points"])


def test_hdf5_that_is_read_whole_or_row_by_row(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file["scans"], file["points"] = np.random.default_rng(0).random((64, 40_000)), np.ones((1500, 3))
    with h5py.File(tmp_path / "all.h5") as file:
        found = findings_of(traced(reads_all_of_an_array, ONCE[:3], file=file))
        advice = " ".join(each.advice for each in found)
        assert "Index the array in the file" in advice and "chunks" not in advice
        assert "<genexpr>" not in said(traced(converts_row_by_row, ONCE[:3], file=file))


def computes_on_borrowed_memory(self, index):
    rows = self.rows[index % 4 :]
    return torch.stack([torch.sort(rows * turn).values for turn in range(20)])


def test_the_probes_own_reads_are_not_taken_for_the_loadings():
    traces = traces_of(computes_on_borrowed_memory.__get__(SimpleNamespace(rows=torch.from_numpy(costly(0)))), ONCE)
    assert {step["read"] for trace in traces[1:] for step in trace["steps"]} == {0}


@pytest.mark.parametrize(("numbers", "is_long"), [(20_000, True), (100, False)])
def test_long_lists_are_told_from_short_ones(numbers, is_long):
    assert has_long_lists(Evidence(traced(converts_a_list, ONCE[:3], rows=[[0.5] * numbers] * 2))) == is_long


def test_a_sample_that_is_a_list_of_tensors_is_compared_across_workers():
    sent = []
    fingerprints = Fingerprints(SimpleNamespace(emit=sent.append), torch.utils.data.ChainDataset([]), 0, 0)
    fingerprints.take([[torch.arange(4) + index, torch.zeros(1)] for index in range(16)])
    assert [len(record["fields"]) for record in sent if record["type"] == "fingerprints"] == [1]


def keeps_a_patch(self, index):
    whole = costly(index)
    return whole[:10].copy()


def adds_one_by_one(self, index):
    return [each + index for each in range(5000)]


def converts_a_list(self, index):
    return np.array(self.rows[index % 2])


def parses(self, index):
    return np.loadtxt(self.path)


@pytest.mark.parametrize(
    ("load", "words"),
    [
        (keeps_a_patch, "makes 781 KiB to deliver 80 B"),
        (adds_one_by_one, "turns of a Python loop"),
        (converts_a_list, "lists of about 20,000 numbers"),
        (parses, "decodes or parses"),
    ],
)
def test_what_a_costly_line_does(tmp_path, load, words):
    np.savetxt(path := tmp_path / "table", np.ones((50, 50)))
    facts = Evidence(traced(load, ONCE[:3], rows=[[0.5] * 20_000] * 2, path=path))
    assert words in work_at(facts, f"test_tracing.py:{load.__code__.co_firstlineno + 1}").evidence


def test_the_lines_of_a_stream_are_examined_and_keep_their_variables():
    def samples():
        count = 0
        while True:
            table = costly(0)
            count += 1
            counts.append(count)
            yield table[count]

    counts = []
    steps = entry_of(traces_of(next, [samples()] * 6)).trial.traced["sample"].steps
    assert counts == [1, 2, 3, 4, 5, 6]
    assert any(step.is_line and step.result_bytes >= 800_000 for step in steps)


def test_an_argument_that_a_library_lets_go_of_is_freed():
    source = "def drop(held, alive):\n    held = None\n    return (lambda alive: alive() is None)(alive)"
    library = {}
    exec(compile(source, np.__file__, "exec"), library)

    def load(index):
        held = [np.zeros(3)]
        alive = weakref.ref(held[0])
        (lambda: None)()
        freed.append(library["drop"](held.pop(), alive))

    freed = []
    load(0)
    traces_of(load, range(3))
    assert len(set(freed)) == 1


def test_variables_that_the_job_has_taken_from_a_frame_stay():
    def load(index):
        taken = (lambda: sys._getframe(1).f_locals)()
        costly(index)
        seen.append((lambda variables: variables["index"])(taken))

    seen = []
    traces_of(load, range(3))
    assert seen == [0, 1, 2]


def test_a_digest_runs_no_code_of_a_metaclass():
    class Meta(type):
        __eq__ = __hash__ = fail

    value, digest = Meta("Touchy", (), {})(), Digest()
    digest.add_input(value)
    digest.add([value])
    assert digest.opaque


def opened(path):
    return Image.open(path)


def drafted(path):
    image = Image.open(path)
    image.draft("RGB", (800, 600))
    return image


@pytest.mark.parametrize(
    ("size", "suffix", "open_image", "shrink", "is_advised"),
    [
        ((1600, 1200), "jpg", opened, lambda image: image.resize((224, 224)), True),
        ((500, 375), "jpg", opened, lambda image: image.resize((224, 224)), False),
        ((1600, 1200), "jpg", drafted, lambda image: image.resize((224, 224)), False),
        ((1600, 1200), "png", opened, lambda image: image.resize((224, 224)), False),
        ((1600, 1200), "jpg", opened, lambda image: image.crop((0, 0, 300, 300)).resize((224, 224)), False),
        ((1600, 1200), "jpg", opened, lambda image: image.crop((0, 0, 900, 900)).resize((224, 224)), False),
        ((1600, 1200), "jpg", opened, lambda image: resized_crop(image, 0, 0, 900, 900, [224, 224]), False),
        ((1600, 1200), "jpg", opened, transforms.RandomResizedCrop(224, (0.5, 1)), True),
        ((1600, 1200), "jpg", opened, v2.RandomResizedCrop(224, (0.5, 1)), True),
    ],
)
def test_draft_is_advised_only_where_it_can_work(tmp_path, size, suffix, open_image, shrink, is_advised):
    Image.radial_gradient("L").resize(size).convert("RGB").save(path := tmp_path / f"photo.{suffix}", compress_level=1)

    def load(self, index):
        return np.asarray(shrink(open_image(path).convert("RGB")))

    entry = traced(load, ONCE[:5])
    for step in entry.trial.traced["sample"].steps:
        step.repeats = "unknown"
    assert ("draft" in said(entry)) == is_advised


def test_a_trace_keeps_no_object_and_sends_no_data():
    made = []

    def samples():
        while True:
            values = costly(0)
            made.append(weakref.ref(values))
            yield "a private text " * 9, values.sum()
            del values
            yield None

    stream = samples()
    gc.disable()
    try:
        sent = traces_of(next, [stream] * 6)
    finally:
        gc.enable()
    assert [each() for each in made] == [None] * 3 and "private" not in json.dumps(sent)
    assert (sys.gettrace(), sys.getprofile(), stream.gi_frame.f_trace) == (None, None, None)


def test_what_a_line_lets_go_of_is_freed_before_the_next():
    def load(index):
        held = np.zeros(3)
        alive = weakref.ref(held)
        costly(index)
        held = None
        freed.append(alive() is None)

    freed = []
    traces_of(load, range(8))
    traces_of(lambda index: freed.append(lets_go(index)), range(8))
    assert freed == [True] * 16


def lets_go(index):
    held = np.zeros(3)
    alive = weakref.ref(held)
    costly(index)
    del held
    return alive() is None


def test_the_hooks_go_when_a_sample_fails_and_the_jobs_own_stay():
    def profiler(*_):
        pass

    with pytest.raises(ZeroDivisionError):
        traces_of(lambda index: 1 / index, [0])
    assert not is_anyone_tracing()
    try:
        sent = traces_of(sys.setprofile, [profiler] * 3)
        assert sys.getprofile() is profiler and len(sent) == 1
    finally:
        sys.setprofile(None)


def test_a_digest_runs_no_code_of_the_job():
    class Touchy(dict):
        def __getattribute__(self, name):
            raise AssertionError(name)

        __len__ = __iter__ = __eq__ = __getitem__ = fail

    class Watched(torch.Tensor):
        __torch_function__ = fail

    digest = Digest()
    digest.add([Touchy(a=torch.arange(99).as_subclass(Watched))])
    assert digest.is_telling


def test_an_array_can_be_resized_in_place():
    def load(index):
        values = np.zeros(3)
        values.resize(5)
        return values

    assert traces_of(load, range(3)) == []


def test_a_batch_that_is_resized_in_place_gets_no_weak_reference():
    batch = np.zeros(3)
    followed = discards._follow(0, 1, batch)
    batch.resize(5, refcheck=False)
    assert followed.reference is None


def test_a_fault_in_a_report_ends_the_tracing():
    faults = []
    tracer = Tracer(SimpleNamespace(connection=SimpleNamespace(report_fault=faults.append)), None)
    assert [tracer.follow("sample", abs, -index) for index in range(3)] == [0, 1, 2]
    assert tracer.is_off and len(faults) == 1


def test_a_digest_reads_no_mapped_file(tmp_path):
    mapped = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=64 << 20)
    for value in (mapped, np.asarray(mapped)[:99], np.frombuffer(mapped.base, np.uint8), torch.from_numpy(mapped)):
        digest = Digest()
        digest.add(value)
        assert digest.opaque
    digest = Digest()
    digest.add([torch.from_numpy(np.arange(99)), torch.empty(64 << 20, dtype=torch.uint8), np.frombuffer(bytes(8))])
    assert digest.is_whole


def test_a_digest_makes_no_tensor_dispatch():
    class Dispatching(torch.Tensor):
        __module__ = "torch.somewhere"
        __torch_dispatch__ = fail

    digest = Digest()
    digest.add(torch.Tensor._make_subclass(Dispatching, torch.zeros(3)))
    assert digest.opaque


def test_a_deeply_nested_sample_is_sized_by_a_few_of_its_parts():
    assert size_of([[[[[0] * 32] * 32] * 32] * 32] * 32, most_parts=8).bytes == 8 * 32**5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("algorithm", [np.random.MT19937, np.random.PCG64])
def test_a_generator_of_any_algorithm_is_read_without_a_warning(algorithm):
    generator = np.random.RandomState(algorithm(0))
    before = state_of(generator)
    assert state_of(generator) == before
    generator.rand()
    assert state_of(generator) != before
