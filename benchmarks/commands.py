"""How much of the gain of the best edit by hand `t` reaches, in training commands that know nothing of dltui.

Each command's Python has the hook. Its entry also lists the commands with `edits` by hand.
"""

import contextlib
import textwrap
import time

from benchmarks.harness import report
from benchmarks.programs import NOISE, TURN_S, own_home, parser_for, read_programs, started_and_paused, warm_up
from benchmarks.stepping import rates_in_turns, tune

_TUNING_S = 60
_ENOUGH = 0.9


def measure(entry, program, arguments):
    """Whether `t` did as well as the best edit. The tuned run, an untouched one and the edited ones take turns."""
    name, options = entry["name"], ["--allow-reorder"] if arguments.allow_reorder else []
    with contextlib.ExitStack() as stack:
        trainings = [stack.enter_context(program.start())]
        warm_up(trainings[0])
        began = time.monotonic()
        said = tune(trainings[0].process.pid, _TUNING_S, *options)
        took = time.monotonic() - began
        trainings[0].pause()
        trainings += started_and_paused(stack, [program, *map(program.with_command, entry["edits"])])
        after_t, start, *edited = rates_in_turns(trainings, arguments.rounds, TURN_S)
    tuned = after_t / start - 1
    gains = {command: rate / start - 1 for command, rate in zip(entry["edits"], edited, strict=True)}
    best = max(gains, key=gains.get)
    note = f"t {tuned:+.0%} in {took:.0f} s, by hand {gains[best]:+.0%}, from {start:.3g} steps/s"
    if gains[best] < NOISE:
        report(f"{name}: no edit helps; the rate after t / before", 1 + tuned, (">=", 1 - NOISE), note)
        is_met = tuned >= -NOISE
    else:
        report(f"{name}: share of the best edit's gain", tuned / gains[best], (">=", _ENOUGH), note)
        is_met = tuned / gains[best] >= _ENOUGH
    print(textwrap.indent(f"The best edit: {best}\n{said}", "    "), flush=True)
    return is_met


def main():
    parser = parser_for(__doc__, rounds=24)
    parser.add_argument("--allow-reorder", action="store_true", help="also take changes that are only same_data")
    arguments = parser.parse_args()
    met = []
    with own_home():
        for entry, program in read_programs(arguments.file, arguments.names):
            try:
                met.append(measure(entry, program, arguments))
            except RuntimeError as error:
                print(f"{entry['name']} FAILED: {error}", flush=True)
                met.append(False)
    report("programs in which t did as well", sum(met) / len(met), (">=", 0.8), f"{sum(met)} of {len(met)}")


if __name__ == "__main__":
    main()
