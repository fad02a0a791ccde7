"""Runs each command of a JSON file in a fork, up to its first batch, and prints how its loader's settings are spelled.

That is found twice: from the stack that made the loader, as under `dltui run`, and from the one that uses it.
"""

import json
import os
import runpy
import sys

from torch.utils.data import dataloader

from dltui.probe.job.spelling.program import Stack
from dltui.probe.job.spelling.tracing import spellings_of

made, make = {}, dataloader.DataLoader.__init__


def stack(is_of_making):
    places = Stack.here(is_of_making).places
    return Stack(tuple(each for each in places if each.code.co_filename != __file__), is_of_making)


def making(loader, *args, **kwargs):
    made[loader] = stack(True)
    make(loader, *args, **kwargs)


def first_call(iterator):
    loader = next(each for each in reversed(made) if each._index_sampler is iterator._index_sampler)
    found = [spellings_of(loader, each, "train") for each in (made[loader], stack(False))]
    said = [{knob: f"{each['place']}: {each['before']}" for knob, each in way.items()} for way in found]
    print("\nSPELLED", json.dumps([name, said]), flush=True)
    for worker in getattr(iterator, "_workers", ()):
        worker.kill()
    os._exit(0)


making.__wrapped__ = make
dataloader.DataLoader.__init__, dataloader._BaseDataLoaderIter.__next__ = making, first_call
sys.path.insert(0, os.getcwd())
with open(sys.argv[1]) as file:
    commands = json.load(file)
for name, command in commands.items():  # noqa: B007
    if os.fork() == 0:
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")
        os._exit(1)
    os.wait()
