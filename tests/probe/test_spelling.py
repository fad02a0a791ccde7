"""Each script's setting is spelled as its user would type it, or not at all."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.helpers import support

pytestmark = pytest.mark.slow

HEAD = "import argparse, os; from torch.utils.data import DataLoader; import library; data = range(9)\n"
LIBRARY = """
    import dataclasses, os, types
    from torch.utils.data import DataLoader
    @dataclasses.dataclass
    class Arguments:
        loading_workers: int = 0
        loading_prefetch: int = None
    class Settings(types.SimpleNamespace): pass
    class Trainer:
        def __init__(self, args): self.args = args
        def make(self):
            given = {"num_workers": self.args.loading_workers}
            given["prefetch_factor"] = self.args.loading_prefetch
            return rebuilt(DataLoader(range(9), **given))
        def train(self): next(iter(self.make()))
    class Detector:
        def __init__(self, given): self.args = Settings(**{"workers": 1, **given})
        def make(self, mode): return create(range(9), self.args.workers if mode == "train" else self.args.workers * 2)
        def train(self): next(iter(self.make("train")))
    class Stubborn(Detector):
        def __init__(self, given):
            super().__init__(given)
            self.args.workers = 0
    def detect(kind=Detector, **given): kind(given).train()
    def adapted(data, **given): return DataLoader(data, **given)
    def rebuilt(loader):
        return adapted(loader.dataset, sampler=loader.sampler, **{key: getattr(loader, key) for key in ["num_workers"]})
    def create(data, workers=1, keep=False):
        given = dict(num_workers=min(os.cpu_count(), workers))
        given.update(persistent_workers=keep)
        return DataLoader(data, **given)
    def fixed(data): return DataLoader(data, num_workers=1)
    def fit(module): next(iter(getattr(module, "train_" + "dataloader")()))
"""
PARSED = """
    def parse():
        parser = argparse.ArgumentParser()
        parser.add_argument("-j", "--num-workers", type=int, default=0)
        parser.add_argument("--persistent", action="store_true")
        return parser.parse_args(), "text"
    def main(args):
        loader = DataLoader(data, num_workers=args.num_workers, persistent_workers=args.persistent)
        next(iter(loader))
    args, text = parse()
    __import__("gc").collect()
    main(args)
"""
FLAG, AT = "On the command line: ", "In your code, at job.py:"
CASES = {
    "a literal": ("next(iter(DataLoader(data,\n num_workers=1)))", f"{AT}3: num_workers="),
    "not given": ("next(iter(DataLoader(data)))", f"{AT}2: num_workers="),
    "a constant": ("WORKERS = 1\nnext(iter(DataLoader(data, num_workers=WORKERS)))", f"{AT}2: WORKERS = "),
    "a dictionary": ("given = {'num_workers': 1}\nnext(iter(DataLoader(data, **given)))", f"{AT}2: num_workers="),
    "a class of constants": (
        "class CFG: workers = 1\nnext(iter(DataLoader(data, num_workers=CFG.workers)))",
        "In your code, in class CFG: workers = ",
    ),
    "beside validation": (
        "def main():\n val = DataLoader(data, num_workers=0)\n train = DataLoader(data, num_workers=0)\n"
        " next(iter(train))\nmain()",
        f"{AT}4: num_workers=",
    ),
    "a helper": (
        "def make(data, jobs): return DataLoader(data, num_workers=jobs)\nval = make(data, jobs=1)\n"
        "train = make(data, jobs=1)\nnext(iter(train))",
        f"{AT}4: jobs=",
    ),
    "a data module": (
        "class Data:\n def __init__(self, workers=0): self._workers = workers\n"
        " def train_dataloader(self): return DataLoader(data, num_workers=self._workers)\n"
        " def val_dataloader(self): return DataLoader(data)\nmodule = Data()\nlibrary.fit(module)",
        f"{AT}6: workers=",
    ),
    "a flag that was not typed": (PARSED, f"{FLAG}-j "),
    "a flag as it was typed": (PARSED, f"{FLAG}--num-workers ", "--num-workers", "1"),
    "a flag with a sign": (PARSED, f"{FLAG}--num-workers=", "--num-workers=1"),
    "a flag through a library": (
        "parser = argparse.ArgumentParser()\nparser.add_argument('--workers', default=1)\n"
        "config = vars(parser.parse_args())\nnext(iter(library.create(data, workers=config['workers'])))",
        f"{FLAG}--workers ",
    ),
    "a trainer's default": ("library.Trainer(library.Arguments()).train()", f"{AT}2: loading_workers="),
    "a trainer's computed argument": (
        "library.Trainer(library.Arguments(loading_workers=len(''))).train()",
        "In your Arguments: loading_workers=",
    ),
    "a trainer's argument": (
        "args = library.Arguments(loading_workers=1)\nlibrary.Trainer(args).train()",
        f"{AT}2: loading_workers=",
    ),
    "a trainer's argument from a flag": (
        "parser = argparse.ArgumentParser()\nparser.add_argument('--jobs', default=0)\n"
        "library.Trainer(library.Arguments(loading_workers=parser.parse_args().jobs)).train()",
        f"{FLAG}--jobs ",
    ),
    "built again by a library": (
        "loader = DataLoader(data, num_workers=1)\nloader = library.rebuilt(loader)\nnext(iter(loader))",
        f"{AT}2: num_workers=",
    ),
    "a bag of settings": ("library.detect()", "In the training's settings: workers="),
    "a keyword for a bag": ("library.detect(workers=0)", f"{AT}2: workers="),
    "overwritten by a library": ("library.detect(library.Stubborn)", None),
    "fixed in a library": ("next(iter(library.fixed(data)))", None),
    "computed": ("n = 0\nnext(iter(DataLoader(data, num_workers=n + 1)))", f"{AT}3: num_workers="),
    "computed beside a literal": (
        "a = DataLoader(data, num_workers=len('x'))\nb = DataLoader(data, num_workers=1)\nnext(iter(a))",
        None,
    ),
    "another setting's value": (
        "size = 1\nnext(iter(DataLoader(data, size, num_workers=size)))",
        f"{AT}3: num_workers=",
    ),
    "a flag that is overruled": (
        PARSED.replace("    main(args)", "    args.num_workers = 1; main(args)"),
        f"{AT}9: num_workers=",
    ),
    "a flag that is not used": (
        "parser = argparse.ArgumentParser()\nparser.add_argument('--workers', default=0)\nparser.parse_args()\n"
        "def main(config): next(iter(DataLoader(data, num_workers=config['workers'])))\nmain(eval('dict(workers=0)'))",
        f"{AT}5: num_workers=",
    ),
}


def spelled(folder, scripts):
    """For each script, its spellings as found from the loader's making and from its use."""
    commands = {}
    for name, (code, *arguments) in scripts.items():
        job = folder / str(len(commands)) / "job.py"
        job.parent.mkdir()
        job.write_text(HEAD + textwrap.dedent(code))
        commands[name] = [str(job), *arguments]
    (folder / "site-packages").mkdir()
    (folder / "site-packages/library.py").write_text(textwrap.dedent(LIBRARY))
    (folder / "commands.json").write_text(json.dumps(commands))
    done = subprocess.run(
        [sys.executable, Path(support.__file__).with_name("spelled.py"), folder / "commands.json"],
        cwd=folder / "site-packages",
        capture_output=True,
        text=True,
        check=True,
    )
    found = dict(json.loads(line[8:]) for line in done.stdout.splitlines() if line.startswith("SPELLED "))
    assert found.keys() == scripts.keys(), done.stderr
    return found


def test_settings_are_followed_to_where_the_user_gives_them(tmp_path):
    found = spelled(tmp_path, {name: (code, *arguments) for name, (code, _, *arguments) in CASES.items()})
    workers = {name: [way.get("workers") for way in ways] for name, ways in found.items()}
    expected = {name: [case[1]] * 2 for name, case in CASES.items()}
    expected["computed beside a literal"][0] = f"{AT}2: num_workers="  # Its making tells the two apart.
    assert workers == expected
    for way in range(2):
        assert found["a flag as it was typed"][way]["persistent"] == f"{FLAG}--persistent "
        assert found["a flag through a library"][way]["persistent"] == f"{AT}5: keep="
        assert "prefetch" not in found["a flag through a library"][way]
        assert found["a trainer's default"][way]["prefetch"] == f"{AT}2: loading_prefetch="
