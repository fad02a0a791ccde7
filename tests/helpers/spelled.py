"""Runs each command of a JSON file in a fork, until it opens its loader, and prints how its settings are spelled.

That is found twice: from the stack that made the loader, as under `dltui run`, and from the one that uses it.
"""

import gc
import json
import os
import runpy
import sys

from torch.utils.data import dataloader

from dltui.frameworks.torch.spelling.program import Stack
from dltui.frameworks.torch.spelling.tracing import spellings_of

made, make = {}, dataloader.DataLoader.__init__


def stack(is_of_making):
    places = Stack.here(is_of_making).places
    return Stack(tuple(each for each in places if each.code.co_filename != __file__), is_of_making)


def making(loader, *args, **kwargs):
    made[loader] = stack(True)
    make(loader, *args, **kwargs)


def opening(loader):
    found = [spellings_of(loader, each, "train") for each in (made[loader], stack(False))]
    said = [{knob: f"{each['place']}: {each['before']}" for knob, each in way.items()} for way in found]
    print("\nSPELLED", json.dumps([name, said]), flush=True)
    os._exit(0)


making.__wrapped__ = make
dataloader.DataLoader.__init__, dataloader.DataLoader.__iter__ = making, opening
sys.path.insert(0, os.getcwd())
gc.freeze()  # Each fork would otherwise search all of torch's objects.
with open(sys.argv[1]) as file:
    commands = json.load(file)
for name, command in commands.items():  # noqa: B007
    if os.fork() == 0:
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")
        os._exit(1)
    os.wait()
