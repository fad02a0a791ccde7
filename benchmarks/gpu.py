"""Every path of dltui that touches a GPU, held to what the jobs measure of themselves. It needs an idle card."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from benchmarks.gpu_case import JAX_JOB, LOOP_JOB, Case, causes, copy_ms, idle_share_in_calls, marked_line
from benchmarks.stepping import DLTUI
from dltui.session.reading import Session

FED = "--workers 2 --load-ms 20 --gpu-ms 50 --sync --pin"
COVERED = "--load-ms 35 --gpu-ms 60"
"""The loop waits for much of its time, while the GPU runs the kernels of the step before."""
STARVED = "--workers 1 --load-ms 80 --gpu-ms 25 --pin"
_MIB = 1 << 20
_FASHIONS = {
    "from no workers, pinned": "--pin",
    "from one worker, pinned": "--pin --workers 1",
    "among garbage that holds CUDA objects": "--garbage --pin --workers 1",
    "with short epochs and such garbage": "--garbage --epoch 40",
    "beside the capture of CUDA graphs": "--graphs",
    "beside torch.compile's graphs": "--compile --workers 1",
}
IMAGES = """
import torch
{start}
images = torch.utils.data.TensorDataset(torch.ones(256, 3, 224, 224))
"""


def fed(case):
    trial = case.watch(FED)
    case.claim("a fed job that spins on its GPU is healthy, and no more", causes(trial) == ["healthy"], causes(trial))
    case.claim_near("NVML gives its GPU's idle time", trial["gpu_idle_share"], case.truth()["idle_share"], 5)


def covered(case):
    trial = case.watch(COVERED)
    seen = f"{trial['state']} with waits of {trial['wait_share']:.0%}, {causes(trial)}"
    case.claim("waits that the GPU works through are no loss", causes(trial) == ["healthy"], seen)


def starved(case):
    trial = case.watch(STARVED)
    case.claim("a starved GPU is called starved", trial["state"] == "starved", causes(trial))
    case.claim_near("NVML gives its idle time", trial["gpu_idle_share"], case.truth()["idle_share"], 5)


def stalls(case):
    trial = case.watch("--gpu-ms 50 --stall-s 3 --epoch 60 --seconds 13 --sync")
    case.claim("a GPU that stands still for seconds at a time is starved", trial["state"] == "starved", trial["state"])
    case.claim_near("NVML gives its idle time", trial["gpu_idle_share"], case.truth()["idle_share"], 10)


def events(case):
    for name, options in ("partly covered", "--load-ms 50 --gpu-ms 30"), ("bare", "--load-ms 30 --gpu-ms 30 --sync"):
        trial = case.watch(f"{options} --profile --seconds 5", "--gpu-events")
        truth = idle_share_in_calls(case.trace())
        case.claim_near(f"--gpu-events agrees with torch.profiler on {name} waits", trial["gpu_idle_share"], truth, 3)


def _claim_copy(case, text, options, flags, least, most):
    """dltui's time for a copy must lie within these multiples of torch.profiler's."""
    found = case.watch(f"{options} --copy-mb 128 --gpu-ms 30 --profile --seconds 5", *flags)["copy_to_gpu"]
    truth = copy_ms(case.trace())
    is_timed = found and least * truth <= found["ms"] <= most * truth
    is_described = (
        found and round(found["bytes"] / _MIB) == 128 and round(found["pinned_share"]) == ("--pin" in options)
    )
    case.claim(text, is_timed and is_described, f"{found}, where {truth:.2f} ms is true")


def copies(case):
    events = ["--gpu-events"]
    _claim_copy(case, "events time a copy that first waits for kernels", "", events, 0.85, 1.15)
    _claim_copy(case, "events time a pinned copy that does not block", "--pin --non-blocking", events, 0.85, 1.15)
    _claim_copy(case, "stacks time a copy to a GPU that has nothing queued", "--sync", [], 0.7, 1.3)


def loop(case):
    trial = case.watch("--workers 2 --load-ms 10 --loop-ms 40 --gpu-ms 50 --sync")
    lines = [finding["line"] for finding in trial["findings"] if finding["cause"] == "consumer_work"]
    case.claim("the loop's work is blamed, and not its wait for CUDA", lines == [marked_line("loop")], lines)
    shares = {part["name"]: part["share"] for part in trial["time_shares"]}
    case.claim_near("the step's idle GPU is accounted for", shares.get("step, GPU idle"), case.truth()["idle_share"], 5)


def neighbour(case):
    with case.started(case.job("--gpu-ms 50 --seconds 100")) as other:
        other.wait_for_marks(3)
        trial = case.watch("--workers 1 --load-ms 150 --gpu-ms 10 --sync")
    seen = f"{trial['state']}, with the GPU idle for {trial['gpu_idle_share']}"
    case.claim("a busy neighbour on the card does not hide starvation", trial["state"] == "starved", seen)


def _nvidia_smi_mib():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return [float(line) for line in subprocess.check_output(query, text=True).split()]


def attached(case):
    with case.started(case.job("--workers 1 --load-ms 55 --gpu-ms 60 --seconds 100")) as job:
        job.wait_for_marks(20)
        (listed,) = [each for each in case.dltui("ps")["jobs"] if each["pid"] == job.process.pid]
        summary = case.dltui("attach", job.process.pid, "--headless", "--seconds", 8)
        by_smi = _nvidia_smi_mib()
    case.claim("`dltui ps` shows a busy GPU", (listed["gpu_busy"] or 0) > 0.9, listed["gpu_busy"])
    case.claim("`dltui ps` does not call that job starved", listed["state"] != "starved", listed["state"])
    trial = summary["trials"][0]
    case.claim("attached, it keeps up", trial["state"] == "keeping_up", f"{trial['state']} at {trial['level']}")
    session = Session(Path(summary["session"]))
    session.read()
    card = max(session.nodes[0].system["gpus"], key=lambda each: each["memory_used"])
    used, truth = card["memory_used"] / _MIB, by_smi[card["index"]]
    case.claim("the card's memory is nvidia-smi's", abs(used - truth) < 16, f"{used:.0f} and {truth:.0f} MiB")


def ranks(case):
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
    with case.started(case.job("--workers 1 --load-ms 120 --gpu-ms 10 --steps 2000", torchrun)) as job:
        job.wait_for_marks(20)
        trials = case.dltui("attach", job.process.pid, "--headless", "--seconds", 8)["trials"]
    states = [trial["state"] for trial in trials]
    case.claim("two starved ranks on one card are called starved", states == ["starved"] * 2, states)


def jax(case):
    def watched(load_ms, gpu_ms):
        job = sys.executable, JAX_JOB, f"--load-ms={load_ms}", f"--gpu-ms={gpu_ms}"
        return case.dltui("run", "--headless", "--", *job)["trials"][0], case.truth()["idle_share"]

    if not (find_spec("jax") and find_spec("grain")):
        print("JAX or Grain is not installed, so their job was not checked.", flush=True)
        return
    trial, _ = watched(35, 60)
    case.claim("a JAX job whose GPU is kept busy is healthy, and no more", causes(trial) == ["healthy"], causes(trial))
    trial, idle_share = watched(80, 25)
    lines = [finding["line"] for finding in trial["findings"]]
    is_found = trial["state"] == "starved" and lines[:1] == [marked_line("read", JAX_JOB)]
    case.claim("a starved JAX job is called starved, at its line", is_found, f"{trial['state']} at {lines}")
    case.claim_near("NVML gives its idle time", trial["gpu_idle_share"], idle_share, 5)


def no_loader(case):
    with case.started([sys.executable, LOOP_JOB]) as job:
        job.wait_for_marks(20)
        loop = case.dltui("attach", job.process.pid, "--headless", "--seconds", 8)["loop"]
    loading = [each["line"] for each in loop["lines"] if each["loads"]]
    is_found = loading == [marked_line("batch", LOOP_JOB)]
    case.claim("with no loader, the line that loads is named, and not the wait for CUDA", is_found, loading)


def pinning(case):
    slow, cured = case.dltui("bench", "sample:slow_pinning", "--set", "uint8=false,true", "--seconds", 3)["trials"]
    case.claim("slow pinning is found", causes(slow)[:1] == ["slow_pinning"], causes(slow))
    gain = cured["batches_per_s"] / slow["batches_per_s"]
    case.claim("its cure helps", gain > 1.5, f"{gain:.1f} times as fast")


def copying(case):
    for name, start in ("a dataset", ""), ("a file that starts CUDA", "torch.ones(1).cuda()"):
        (case.folder / "images.py").write_text(IMAGES.format(start=start))
        settings = "--use-gpu", "--set", "pin_memory=false,true", "--workers", 2, "--batch-sizes", 32
        trials = case.dltui("bench", "images.py:images", *settings, "--seconds", 2)["trials"]
        by_pinning = {
            each["knobs"]["pin_memory"]: {stage["name"]: stage for stage in each["stages"]} for each in trials
        }
        pageable, pinned = (by_pinning[is_pinned]["to_device"]["mean_ms"] for is_pinned in (False, True))
        seen = f"{pinned:.2f} ms pinned, {pageable:.2f} ms otherwise"
        case.claim(f"device=cuda times the copy for {name}", pinned < pageable, seen)


def command(case):
    settings = "--workers", 0, 4, "--seconds", 2
    slow, fast = case.dltui("bench", *settings, "--", *case.job("--load-ms 40 --pin --garbage"))["trials"]
    gain = fast["samples_per_s"] / slow["samples_per_s"]
    case.claim("a command that has started CUDA is profiled under the guard", gain > 2, f"{gain:.1f}x with 4 workers")


def checked(case, part):
    options = {"model": "--pin --workers 1", "data": "--on-gpu data", "collate": "--on-gpu collate"}[part]
    job = case.job(f"{options} --epoch 8 --seconds 100")
    problems = case.dltui("check", "--", *job)["problems"]
    case.claim(f"`check` finds no problem where the {part} is on the GPU", not problems, problems)
    baseline = case.dltui("verify", "--", *job)
    again = case.dltui("verify", "--against", baseline["session"], "--", *job)
    seen = f"{again['result']}, in {again['compared_samples']} samples"
    case.claim("  and `verify` finds the same data again", again["result"] == "identical", seen)


def no_context(case):
    case.watch("--device cpu --load-ms 10 --seconds 2", "--gpu-events")
    case.claim("--gpu-events starts no CUDA in a job that has none", not case.truth()["has_context"])


def _changed(case, options):
    """Asks for 4 workers in mid-run. Returns the answer, and whether the job's result is that of a bare run."""
    command = case.job(f"{options} --load-ms 40 --gpu-ms 5 --steps 300")
    case.execute(command).check_returncode()
    bare = case.truth()
    flags = "--headless", "--allow-changes", "--gpu-events", "--json", "run.json"
    with case.started([*DLTUI, "run", *flags, "--", *command]) as job:
        job.wait_for_marks(20)
        answer = case.execute([*DLTUI, "set", "workers=4"])
        output = job.finish()
    (case.folder / "output.txt").write_text(output.replace("STEP\n", ""))
    if job.process.returncode:
        raise RuntimeError(f"the job ended with status {job.process.returncode}: {output[-600:]}")
    changed = case.truth()
    return answer, all(changed[name] == bare[name] for name in ("weights", "pinned"))


def change(case, name):
    answer, is_the_same = _changed(case, _FASHIONS[name])
    trials = json.loads((case.folder / "run.json").read_text())["trials"]
    gain = trials[-1]["samples_per_s"] / trials[0]["samples_per_s"]
    seen = f"{gain:.1f} times as fast"
    if answer.returncode:
        seen = answer.stderr.strip()
    case.claim(f"4 workers take over {name}", not answer.returncode and gain > 1.2, seen)
    case.claim("  and the weights are bit-identical", is_the_same)


def refusal(case, part):
    answer, is_the_same = _changed(case, f"--on-gpu {part}")
    seen = (answer.stdout + answer.stderr).strip()
    case.claim(f"asking for workers does no harm where the {part} is on the GPU", is_the_same)
    case.claim("  and they are not advised as they are", "not safe by itself" in seen, seen)


ALONE = [
    fed,
    covered,
    starved,
    stalls,
    events,
    copies,
    loop,
    neighbour,
    attached,
    ranks,
    jax,
    no_loader,
    pinning,
    copying,
]
"""These judge by time, so each has the card to itself."""
TOGETHER = [
    (command,),
    (no_context,),
    *((checked, part) for part in ("model", "data", "collate")),
    *((change, name) for name in _FASHIONS),
    *((refusal, part) for part in ("data", "collate", "sampler")),
]


def tried(folder, check, *arguments, device="cuda"):
    """A check that breaks has not held, and the others go on."""
    case = Case(folder, device)
    try:
        check(case, *arguments)
    except Exception as error:
        case.claim(" ".join([check.__name__, *arguments, "runs to its end"]), False, f"{type(error).__name__}: {error}")
    return case.claims


def show(claims):
    for claim in claims:
        print(f"{'held' if claim.has_held else 'FAILED':<8}{claim.text:<76}{claim.seen}", flush=True)
    return claims


def card():
    """Its name and the versions, or None. A child asks, so that this process stays off the card."""
    code = "import torch; print(torch.cuda.get_device_name(), 'with torch', torch.__version__)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    return None if done.returncode else done.stdout.strip()


def run_checks(folder, names):
    claims = []
    for check in ALONE:
        if not names or check.__name__ in names:
            claims += show(tried(folder / check.__name__, check))
    together = [each for each in TOGETHER if not names or each[0].__name__ in names]
    with ThreadPoolExecutor(6) as pool:
        running = [pool.submit(tried, folder / f"{each[0].__name__}-{at}", *each) for at, each in enumerate(together)]
        for each in running:
            claims += show(each.result())
    return claims


def main():
    names = list(dict.fromkeys(check.__name__ for check in [*ALONE, *(each[0] for each in TOGETHER)]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=", ".join(names))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave each check's sessions and output here")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(names):
        parser.error(f"there is no check named {min(unknown)}")
    if not (name := card()):
        print("torch finds no CUDA GPU here, so nothing was checked.")
        return 2
    print(name, flush=True)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        claims = run_checks((arguments.keep or Path(folder)).absolute(), arguments.checks)
    held = sum(claim.has_held for claim in claims)
    print(f"{held} of {len(claims)} held, in {time.monotonic() - began:.0f} s.")
    return 0 if held == len(claims) else 1


if __name__ == "__main__":
    sys.exit(main())
