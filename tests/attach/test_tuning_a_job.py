"""Tuning a job while it runs."""

import importlib.util
import json
import os
from pathlib import Path

import pytest
from running_jobs import assert_unharmed, attached_until, forked, goes_on, has_calls_inside, started, state, training
from support import DLTUI, cli, measured_trial, newest_session, refusal, until, write
from warm import warm_processes  # noqa: F401

pytestmark = pytest.mark.slow

# These two send lists, since on a crowded machine receiving a tensor can take longer than their loading.
ONE_AT_A_TIME = """
    import fcntl, time
    from torch.utils.data import DataLoader

    class Locked:
        def __len__(self):
            return 10**6
        def __getitem__(self, index):
            with open(__file__) as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:  # Readers that take turns are slower, so no noise can pass for a gain.
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    time.sleep(0.07)
                time.sleep(0.1)
            return index

    for step, batch in enumerate(DataLoader(Locked(), num_workers=1, collate_fn=list, multiprocessing_context="fork")):
        assert batch == [step]
        time.sleep(0.05)
        open("state", "w").write("{}")
"""
SAVES_ONCE = """
    import time
    from torch.utils.data import DataLoader

    class Remote:
        def __len__(self):
            return 10**6
        def __getitem__(self, index):
            time.sleep(0.2)
            return index

    steps_with_more, stepped = 0, 0
    for _ in DataLoader(Remote(), num_workers=1, collate_fn=list, multiprocessing_context="fork"):
        open("state", "w").write("{}")
        steps_with_more += time.monotonic() - stepped < 0.05
        time.sleep(8 if steps_with_more == 20 else 0.1)
        steps_with_more += steps_with_more == 20
        stepped = time.monotonic()
"""
FRAMEWORKS = """
    import sys, time, torch
    from torch.utils.data import DataLoader

    class Rows:
        def __len__(self):
            return 10**5
        def __getitem__(self, index):
            time.sleep(0.01)
            return {"x": torch.ones(3), "labels": 1.0}

    class Plain(torch.nn.Linear):
        def forward(self, x, labels):
            open("state", "w").close()
            return {"loss": (super().forward(x)[:, 0] - labels).square().mean()}

    if sys.argv[1] == "lightning":
        import lightning
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.plain = Plain(3, 1)
            def training_step(self, batch):
                return self.plain(**batch)
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.01)
            def train_dataloader(self):
                return DataLoader(Rows(), 4, shuffle=True, num_workers=1)
        quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
        lightning.Trainer(accelerator="cpu", **quiet).fit(Model())
    else:
        import transformers
        arguments = transformers.TrainingArguments(
            "out", per_device_train_batch_size=4, save_strategy="no", dataloader_num_workers=1, use_cpu=True,
            report_to=[], disable_tqdm=True,
        )
        transformers.Trainer(Plain(3, 1), arguments, train_dataset=Rows()).train()
"""


def session_in(job, *options):
    return started(*DLTUI, "attach", job.pid, "--headless", *options)


def inside_session():
    until(lambda: any(each.trial.rate for each in newest_session().entries()))
    return newest_session().folder


def test_a_tuned_job_keeps_its_order_and_its_new_workers_after_dltui_has_left():
    options = {"load_ms": 50, "workers": 0, "noisy": 0, "length": 400}
    with training(**options) as job:
        with session_in(job, "--allow-changes") as session:
            done = cli("tune", "--session", inside_session(), "--budget", 1, "--json", "-")
            session.terminate()
            assert "The change stays in force" in " ".join(session.communicate()[0].split())
        workers = json.loads(done.stdout)["best"]["workers"]
        assert workers > 1 and f"On the command line:\n    --workers={workers}" in done.stderr, done.stderr
        Path("hurry").touch()
        goes_on(210)  # into another epoch
        Path("hurry").unlink()
        trial = attached_until(job.pid, "inside", has_calls_inside)[0][-1]
        assert (trial["knobs"]["workers"], trial["promise"]) == (workers, "identical")
        assert_unharmed(job, **options)


def test_a_change_that_does_not_help_is_undone():
    with forked(write("locked.py", ONE_AT_A_TIME)) as job:
        until(lambda: os.path.exists("state"))
        with session_in(job, "--allow-changes"):
            said = cli("tune", "--session", inside_session(), "--budget", 1).stdout
            assert "and was undone" in said and "The job runs as it did" in said and "In your code" not in said
            until(lambda: newest_session().entries()[-1].trial.knobs["workers"] == 1)
        assert job.poll() is None


def test_a_checkpoint_during_the_measurement_does_not_rule_a_change_out():
    with forked(write("saves.py", SAVES_ONCE)) as job:
        until(lambda: os.path.exists("state"))
        with session_in(job, "--allow-changes"):
            done = cli("tune", "--session", inside_session(), "--budget", 90, "--json", "-")
        assert json.loads(done.stdout)["best"]["workers"] > 1, done.stderr
        assert "too unevenly to measure" in done.stderr, done.stderr


@pytest.mark.parametrize("library", ["lightning", "transformers"])
def test_a_frameworks_loader_is_taken_up_and_changed(library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    with forked(write("framework.py", FRAMEWORKS), library) as job:
        until(lambda: os.path.exists("state"))
        with session_in(job, "--allow-changes"):
            inside_session()
            cli("set", "workers=2")
            changed = until(lambda: [each for each in newest_session().entries() if each.trial.knobs["workers"] == 2])
            assert measured_trial(changed[0].number).loader.startswith("train (Rows")
        assert job.poll() is None


def test_without_consent_nothing_goes_inside():
    with training() as job, session_in(job):
        until(lambda: newest_session().entries())
        assert "--allow-changes" in refusal("tune", "--session", newest_session().folder)
        assert "--allow-changes" in refusal("set", "workers=4")
        assert not state()["hooks"]
