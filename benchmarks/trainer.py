"""The Hugging Face Trainer, attached to in mid-run and tuned, beside the same run left alone."""

import re
import textwrap
import time

from benchmarks.attaching import environment
from benchmarks.harness import HERE, main, report
from benchmarks.stepping import Training, tune

_ATTACHED_AT_STEP = 50


def trained(python, is_tuned):
    """The seconds from the start of the process to its end, and its weights."""
    began = time.monotonic()
    with Training([python, HERE / "trainer_job.py"], "STEP") as training:
        training.wait_for_marks(_ATTACHED_AT_STEP)
        if is_tuned:
            print(textwrap.indent(tune(training.process.pid, 60), "    "), flush=True)
        output = training.finish()
    assert training.process.returncode == 0, output
    return time.monotonic() - began, re.search(r"WEIGHTS (\w+)", output)[1]


def trainer():
    """The tuned run goes first, so that cold imports count against it."""
    python = environment("hooked", True)
    tuned_s, tuned = trained(python, is_tuned=True)
    bare_s, bare = trained(python, is_tuned=False)
    report("the bare run's time / the tuned run's", bare_s / tuned_s, (">=", 1.6), f"{bare_s:.0f} s / {tuned_s:.0f} s")
    report("the weights are bit-identical", tuned == bare, (">=", 1), f"{bare[:12]} and {tuned[:12]}")


if __name__ == "__main__":
    main(__doc__, trainer)
