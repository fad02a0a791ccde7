"""On a torch whose private parts differ, the job gets the same batches, and the user is told what is left out."""

import json
import subprocess
import sys

import pytest
from support import TESTS

from dltui.frameworks.torch import losses
from dltui.probe.safety.patching import Patches

LOSSES = {
    "_MultiProcessingDataLoaderIter": [losses.WORKERS, losses.STOPPING, losses.CHANGES],
    "_data_queue": [losses.BUFFER, losses.RECEIVING, losses.CHANGES],
    "_dataset_fetcher": [losses.FETCHES],
    "_get_data": [losses.CHANGES],
    "_next_index": [losses.ORDER],
    "_try_put_index": [losses.CHANGES],
    "_worker_init_fn": [losses.WORKERS, losses.CHANGES],
    "ended": [losses.SAMPLES],
}


@pytest.mark.slow
def test_a_renamed_part_costs_only_what_rests_on_it():
    command = [sys.executable, TESTS / "helpers/other_torch.py", "nothing_at_all", *LOSSES]
    unchanged, *results = map(json.loads, subprocess.check_output(command, text=True).splitlines())
    assert unchanged == {"name": "nothing_at_all", "is_same": True, "is_changed": True, "told": []}
    for result, lost in zip(results, LOSSES.values(), strict=True):
        assert result.get("is_same"), result
        assert all(loss in " ".join(result["told"]) for loss in lost), result
        assert result["is_changed"] == (losses.CHANGES not in lost), result


def test_a_method_with_new_arguments_is_left_as_it_is():
    class Iterator:
        def put(self, urgent):
            return urgent

    with pytest.raises(TypeError):
        Patches().wrap(Iterator, "put", lambda original, iterator: None)
    assert Iterator().put(3) == 3
