"""On a torch whose private parts differ, the job gets the same batches, and the user is told what is left out."""

import json
import subprocess
import sys

import pytest
from support import TESTS

from dltui.probe.safety import insides
from dltui.probe.safety.patching import Patches

LOSSES = {
    "_MultiProcessingDataLoaderIter": [insides.WORKERS, insides.STOPPING, insides.CHANGES],
    "_data_queue": [insides.BUFFER, insides.RECEIVING, insides.CHANGES],
    "_dataset_fetcher": [insides.FETCHES],
    "_get_data": [insides.CHANGES],
    "_next_index": [insides.ORDER],
    "_try_put_index": [insides.CHANGES],
    "_worker_init_fn": [insides.WORKERS, insides.CHANGES],
    "ended": [insides.SAMPLES],
}


@pytest.mark.slow
def test_a_renamed_part_costs_only_what_rests_on_it():
    command = [sys.executable, TESTS / "helpers/other_torch.py", "nothing_at_all", *LOSSES]
    unchanged, *results = map(json.loads, subprocess.check_output(command, text=True).splitlines())
    assert unchanged == {"name": "nothing_at_all", "is_same": True, "is_changed": True, "told": []}
    for result, losses in zip(results, LOSSES.values(), strict=True):
        assert result.get("is_same"), result
        assert all(loss in " ".join(result["told"]) for loss in losses), result
        assert result["is_changed"] == (insides.CHANGES not in losses), result


def test_a_method_with_new_arguments_is_left_as_it_is():
    class Iterator:
        def put(self, urgent):
            return urgent

    with pytest.raises(TypeError):
        Patches().wrap(Iterator, "put", lambda original, iterator: None)
    assert Iterator().put(3) == 3
