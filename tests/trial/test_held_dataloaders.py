"""A DataLoader that is caught in this process gives what the script's loop would get."""

import importlib

import pytest
import torch
from torch.utils.data import BatchSampler, ConcatDataset, DataLoader, DistributedSampler, IterableDataset, Subset

from dltui.frameworks.torch.held.catching import TorchCatching
from dltui.frameworks.torch.spec import ACCELERATE_MODULE, STATEFUL_MODULE, TORCH_MODULE, Torch
from dltui.probe.safety.patching import Patches

NUMBERS = list(range(12))


class Caught(BaseException):
    pass


class FirstLoader:
    is_looking = examines = True

    def offer(self, catching, loader):
        self.is_looking = False
        self.held, self.others = catching.held(loader, catching.name_of(loader)), catching.others(loader)
        raise Caught

    def note_reading(self, catching, loader, iterator):
        pass

    def note_end(self):
        pass

    def loop_over(self, iterable):
        with pytest.raises(Caught):
            for _ in iterable:
                pytest.fail("the loop has had a batch")
        return self.held


@pytest.fixture
def catcher():
    catcher, patches = FirstLoader(), Patches()
    catching = TorchCatching(Torch(), catcher)
    catcher.install = lambda module: catching.install(module, patches)
    for module in (TORCH_MODULE, STATEFUL_MODULE):
        if importlib.util.find_spec(module.partition(".")[0]):
            importlib.import_module(module)
            catcher.install(module)
    yield catcher
    patches.undo()


def indices_of(held, epoch=0, order=None):
    """Each sample is its own index, so this also checks that the indices are the batch's."""
    batches = list(held.epoch(epoch, order))
    assert [each.indices for each in batches] == [
        tuple(torch.as_tensor(each.value).flatten().tolist()) for each in batches
    ]
    return [each.indices for each in batches]


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 5}, {"batch_size": None}, {"batch_size": None, "sampler": BatchSampler(NUMBERS, 5, False)}],
)
def test_its_order_is_told_without_loading_and_can_be_replaced(catcher, options):
    held = catcher.loop_over(DataLoader(torch.arange(12), shuffle="sampler" not in options, **options))
    torch.manual_seed(0)
    order = list(held.order(0))
    torch.manual_seed(0)
    assert indices_of(held) == order and len(order) == held.batches_in_epoch
    assert indices_of(held, 1, order[:2]) == order[:2] and len(indices_of(held, 2)) == len(order)
    assert held.batch_of(order[0]).flatten().tolist() == list(order[0]) and held.sample(7) == 7


@pytest.mark.slow
@pytest.mark.parametrize("module", ["torch.utils.data:DataLoader", "torchdata.stateful_dataloader:StatefulDataLoader"])
def test_each_batch_has_its_worker_also_after_an_epoch_that_was_left(catcher, module):
    kind = getattr(pytest.importorskip(module.partition(":")[0]), module.partition(":")[2])

    def collate(samples):
        return torch.tensor(samples), torch.utils.data.get_worker_info().id

    held = catcher.loop_over(kind(NUMBERS, 2, shuffle=True, num_workers=2, persistent_workers=True, collate_fn=collate))
    next(held.epoch(0))
    batches = list(held.epoch(1))
    held.loader._iterator._shutdown_workers()
    assert [(each.indices, each.worker) for each in batches] == [(tuple(x.tolist()), by) for (x, by), _, _ in batches]
    assert len(batches) == 6 and {each.worker for each in batches} == {0, 1}


class Ahead:
    """As a prefetcher that copies each batch to a device."""

    def __init__(self, loader):
        self.loader = loader

    def __len__(self):
        return len(self.loader)

    def __iter__(self):
        batches = iter(self.loader)
        last = next(batches)
        for batch in batches:
            yield last.float()
            last = batch
        yield last.float()


class Halves(Ahead):
    def __len__(self):
        return 2 * len(self.loader)

    def __iter__(self):
        for batch in self.loader:
            yield from batch.chunk(2)


def test_the_batches_come_through_the_scripts_wrapper(catcher):
    held = catcher.loop_over(Ahead(DataLoader(NUMBERS, 4, shuffle=True)))
    assert held.wrappers == ("Ahead",) and len(indices_of(held)) == len(list(held.order(0))) == 3
    assert next(held.epoch(0)).value.dtype == torch.float32


def test_no_indices_are_claimed_for_batches_that_a_wrapper_has_cut_up(catcher):
    held = catcher.loop_over(Halves(DataLoader(NUMBERS, 4)))
    assert [(len(each.value), each.indices) for each in held.epoch(0)] == [(2, None)] * 6 and held.order(0) is None


def test_a_subclass_that_opens_itself_as_it_is_made_is_caught_at_the_loop(catcher):
    class Reusing(DataLoader):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.running = super().__iter__()

        def __iter__(self):
            yield next(self.running)

    held = catcher.loop_over(Reusing(NUMBERS, 2))
    assert [indices_of(held, epoch) for epoch in (0, 1)] == [[(0, 1)], [(2, 3)]] and held.order(2) is None


def test_a_stream_has_no_indices(catcher):
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(NUMBERS)

    held = catcher.loop_over(DataLoader(Stream(), 6))
    assert [each.indices for each in held.epoch(0)] == [None, None]
    assert (held.can_be_indexed, held.batches_in_epoch, held.order(0)) == (False, None, None)
    assert held.loads_at.file == __file__


def test_epochs_are_counted_on_from_the_scripts_own_call(catcher):
    loader = DataLoader(NUMBERS, 4, sampler=DistributedSampler(NUMBERS, 1, 0))
    loader.sampler.set_epoch(5)
    held = catcher.loop_over(loader)
    assert indices_of(held, 0) != indices_of(held, 2) and loader.sampler.epoch == 7
    assert (held.script_sets_epoch, held.dltui_sets_epoch) == (True, False)


@pytest.mark.parametrize(
    "later", ["class Own:\n def set_epoch(self, n): self.inner.set_epoch(n)", "loader.sampler.set_epoch(1)"]
)
def test_dltui_sets_the_epoch_only_for_a_script_that_may_do_so_later(catcher, later):
    loader = DataLoader(NUMBERS, 4, sampler=DistributedSampler(NUMBERS, 1, 0))
    exec(f"catcher.loop_over(loader)\n{later}", {"catcher": catcher, "loader": loader})
    held = catcher.held
    is_called = later.startswith("loader")
    assert (indices_of(held, 0) != indices_of(held, 1)) is held.dltui_sets_epoch is is_called
    assert held.script_sets_epoch is (None if is_called else False)


def test_a_sample_is_traced_through_subsets_and_concatenations(catcher):
    first, second = [0, 1], [2, 3, 4]
    held = catcher.loop_over(DataLoader(Subset(ConcatDataset([first, second]), [4, 1])))
    assert [held.stored_at(0), held.stored_at(1)] == [(second, 2), (first, 1)]


def test_accelerates_loaders_take_the_place_and_the_role_of_the_scripts(catcher):
    prepare = pytest.importorskip("accelerate.data_loader").prepare_data_loader
    train_loader = DataLoader(Subset(NUMBERS, range(8)), 2, shuffle=True)
    val_loader = DataLoader(Subset(NUMBERS, range(8, 12)), 2)
    both = [prepare(each, num_processes=2, process_index=1, put_on_device=False) for each in (train_loader, val_loader)]
    held = catcher.loop_over(both[0])
    assert (held.role, held.wrappers, [each.role for each in catcher.others]) == (
        "train",
        ("DataLoaderShard",),
        ["val"],
    )
    assert len(indices_of(held)) == len(list(held.order(1))) == 2


@pytest.mark.parametrize("kind", [{"use_seedable_sampler": True}, {"dispatch_batches": True}])
def test_accelerate_counts_an_epoch_that_was_left_early(catcher, kind):
    prepare = pytest.importorskip(ACCELERATE_MODULE).prepare_data_loader
    catcher.install(ACCELERATE_MODULE)
    loader = prepare(DataLoader(NUMBERS, 6, shuffle=True), torch.device("cpu"), 1, 0, put_on_device=True, **kind)
    held = catcher.loop_over(loader)
    assert next(held.epoch(0)).indices != next(held.epoch(1)).indices and len(indices_of(held, 2)) == 2
    assert (held.script_sets_epoch, loader.iteration) == (True, 3)


def test_so_does_a_wrapper_that_counts_the_epochs_itself(catcher):
    class Counting(Ahead):
        finished = 0

        def __iter__(self):
            self.loader.sampler.set_epoch(self.finished)
            yield from self.loader
            self.finished += 1

    held = catcher.loop_over(Counting(DataLoader(NUMBERS, 6, sampler=DistributedSampler(NUMBERS, 1, 0))))
    assert next(held.epoch(0)).indices != next(held.epoch(1)).indices and held.loader.sampler.epoch == 1


def test_a_subclass_that_numbers_its_epochs_is_left_to_do_so(catcher):
    class Numbering(DataLoader):
        def __iter__(self):
            self.sampler.set_epoch(self.sampler.epoch + 10)
            yield from super().__iter__()

    held = catcher.loop_over(Numbering(NUMBERS, 6, sampler=DistributedSampler(NUMBERS, 1, 0)))
    assert indices_of(held, 0) != indices_of(held, 1) and held.loader.sampler.epoch == 20
    assert (held.script_sets_epoch, held.dltui_sets_epoch) == (None, False)
