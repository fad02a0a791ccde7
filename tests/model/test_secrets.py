"""Credentials stay out of everything that is recorded or exported."""

import sys
from pathlib import Path

import pytest
from support import bench, cli, write
from warm import warm_processes  # noqa: F401

from dltui.model.secrets import Redactor


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("--vendor-key abc --lr 1", "--vendor-key *** --lr 1"),
        ("OPENAI_KEY=Abc123Def456 next", "OPENAI_KEY=*** next"),
        ("--password 'two words' x", "--password '***' x"),
        ('{"api_key": "a b", "lr": "0.1"}', '{"api_key": "***", "lr": "0.1"}'),
        ("{'clientSecret': 'abc'}", "{'clientSecret': '***'}"),
        (r'"{\"token\": \"Abc123Def456\"}"', r'"{\"token\": \"***\"}"'),
        ("db_password: hunter2", "db_password: ***"),
        ("Authorization: Basic dXNlcjpwYXNz", "Authorization: Basic ***"),
        ("sent Bearer eyJhbGciOi.J9", "sent Bearer ***"),
        (
            "https://h/a.jpg?X-Amz-Signature=abc&X-Amz-Expires=60",
            "https://h/a.jpg?X-Amz-Signature=***&X-Amz-Expires=60",
        ),
        ("https://h/a?sv=1&sig=a%2Bb", "https://h/a?sv=1&sig=***"),
        ("postgres://me:p@ss@host/x", "postgres://me:***@host/x"),
        ("hf_" + "a" * 30, "***"),
        ("['t.py', '--hf-token', 'Abc123', '--lr', '1']", "['t.py', '--hf-token', '***', '--lr', '1']"),
        ("token=b'Abc123Def456'", "token=b'***'"),
        ("password:\thunter2", "password:\t***"),
        ("password   =   hunter2", "password   =   ***"),
        ('"api_keys": ["Abc123"]', '"api_keys": ["***"]'),
        ("Cookie: session=Abc123", "Cookie: ***"),
        ("curl --user me:hunter2 x", "curl --user me:*** x"),
        ("https://Abc123Def456Ghi789Jkl0@host/x", "https://***@host/x"),
    ],
)
def test_a_secret_is_hidden(text, hidden):
    redact = Redactor(environment={})
    assert redact(text) == hidden == redact(hidden)


@pytest.mark.parametrize(
    "text",
    [
        "loss_per_token=2.31 ms_per_token=12.5 eos_token=</s> signature=(x,y) the Bearer of news",
        "--max_tokens 5 --tokenizer gpt2 --image-key observation.images.top --use-auth-token --next",
        "KeyError: missing key: observation.state, monkey=bananas12345, token=None",
        "http://localhost:6006/runs/a@b ssh://git@host/x",
        "columns ['password', 'email'] and ['--use-auth-token', '--next']",
    ],
)
def test_a_look_alike_is_left_alone(text):
    assert Redactor(environment={})(text) == text


def test_known_values_are_hidden_wherever_they_appear():
    command = ["--api-key", "two words&more", "--secret=a&b", "comet.key=abcdefgh1234", "--epochs", "3"]
    redact = Redactor(command, {"my_token": "sesame-sesame", "PWD": "/some/folder"})
    assert redact.command(command) == "--api-key *** --secret=*** comet.key=*** --epochs 3"
    assert redact("two words&more abcdefgh1234 sesame-sesame /some/folder") == "*** *** *** /some/folder"


@pytest.mark.timeout(60)
@pytest.mark.parametrize("unit", ["-", "a", "key=", "--key ", 'token:"', "://a:", "Bearer "])
@pytest.mark.slow
def test_a_long_line_is_no_trap(unit):
    assert Redactor(environment={})(unit * 200_000 + " end").endswith(("end", "***"))


def stored_and_exported(home):
    for form in ("csv", "json", "trace", "tensorboard"):
        cli("export", "--out", "out", "--format", form)
    return b"".join(file.read_bytes() for folder in (home, Path("out")) for file in folder.rglob("*") if file.is_file())


@pytest.mark.slow
def test_span_names_and_signed_indices_of_a_job(home):
    code = """
        import time, dltui
        from torch.utils.data import DataLoader
        class Remote:
            def __getitem__(self, url):
                with dltui.span("GET " + url):
                    time.sleep(0.005)
                return 0
        urls = [f"https://user:MADEUP{'x' * 90}@host/{number % 3}.jpg?signature=MADEUP" for number in range(40)]
        list(dltui.watch(DataLoader(Remote(), 4, sampler=urls), name="token=MADEUP12345"))
    """
    cli("run", "--", sys.executable, write("signed.py", code), "--vendor-key", "MADEUP")
    everything = stored_and_exported(home)
    assert b"MADEUP" not in everything and b"GET https://user:***@host/1.jpg?signature=***" in everything


@pytest.mark.slow
def test_knob_values(home):
    code = """
        def make(openai_key="MADEUP-default", db_password=""):
            print(openai_key, db_password)
            return range(99)
    """
    trials = bench(f"{write('keyed.py', code)}:make", "--calls", 3, "--set", "db_password=MADEUP-one,MADEUP-two")
    assert [trial["knobs"]["db_password"] for trial in trials] == ["***"] * 2
    assert b"MADEUP" not in stored_and_exported(home)
