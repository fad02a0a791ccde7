"""Made-up secrets in the forms that jobs give them, and ordinary text that must stay as it is."""

import base64
import json
import random
import re
import shlex
import string
from urllib.parse import quote

import pytest

from dltui.model.secret_streams import RedactedStream
from dltui.model.secrets import Redactor

FORMS = r"""
wandb login SECRET
wandb login --relogin --host https://wandb.invalid SECRET
wandb.login(key="SECRET")
huggingface_hub.login("SECRET")
['wandb', 'login', 'SECRET']
docker login -u me -p SECRET registry.invalid
os.environ["X_KEY"] = "SECRET"
os.environ['WANDB_API_KEY']='SECRET'
os.environ.setdefault("DATA_TOKEN", "SECRET")
os.getenv("DB_PASSWORD", "SECRET")
api_key: str = "SECRET"
cfg.wandb.key = 'SECRET'
session.auth = ("me", "SECRET")
requests.get(url, auth=HTTPBasicAuth("me", "SECRET"))
headers["Authorization"] = "Bearer SECRET"
{"X-Api-Key": "SECRET"}
"api_keys": ["first", "SECRET"]
export AWS_SECRET_ACCESS_KEY=SECRET
OPENAI_API_KEY_2=SECRET
PGPASSWORD=SECRET psql
GITHUB_PAT=SECRET
aws configure set aws_secret_access_key SECRET
train.py WANDB.KEY SECRET SOLVER.LR 0.1
train.py +logger.wandb.api_key=SECRET
train.py -token SECRET
Namespace(lr=0.1, hub_token='SECRET')
  wandb_api_key ................................... SECRET
│ hf_token      │ SECRET │
Your API key is SECRET
Using token SECRET
<password>SECRET</password>
machine data.invalid login me password SECRET
Cookie: theme=dark; session=SECRET; lang=en
authorization: token SECRET
AccountName=me;AccountKey=SECRET;EndpointSuffix=invalid
s3://AKIAIOSFODNN7EXAMPLE:abc/SECRET@bucket/a
ftp://me@lab.invalid:SECRET@data.invalid/a
redis://:SECRET@cache.invalid:6379/0
https://data.invalid/a?X-Goog-Signature=SECRET&x=1
https://data.invalid/a?x=1&access_token=SECRET
https://hooks.slack.com/services/T0000000/B0000000/SECRET
pipe:curl -s -u me:SECRET https://data.invalid/a.tar
curl -sLu 'me:SECRET' https://data.invalid/a.tar
curl -H 'X-Auth-Token: SECRET' https://data.invalid/a.tar
Command '['curl', '-u', 'me:SECRET']' returned non-zero exit status 22.
wget --http-password=SECRET https://data.invalid/a.tar
sshpass -p SECRET rsync a b
mysql -u me -pSECRET data
echo SECRET | docker login --password-stdin -u me
unzip -q -P SECRET data.zip
/bin/7z x data.7z -pSECRET
os.environ[ "X_KEY" ] = '''SECRET'''
mytoken=SECRET
os.environ["DATA_KEY"] = "SECRET"
train.py --model-key SECRET
Proxy-Authorization: Negotiate SECRET
curl --oauth2-bearer SECRET https://data.invalid/a.tar
get(url, cookies={'theme': 'dark', 'sid': 'SECRET'})
https:\/\/me:SECRET@data.invalid\/a
https%3A%2F%2Fme%3ASECRET%40data.invalid
scp me:SECRET@data.invalid:22/a .
Incorrect API key provided: SECRET
password for me: SECRET
""".strip().splitlines()

ORDINARY = r"""
Epoch 3/10: 45%|████▌     | 450/1000 [01:23<01:41, 5.41it/s, loss=0.123, tokens/s=51234.5]
{'loss': 2.3104, 'grad_norm': 1.25, 'num_tokens': 123456789, 'mean_token_accuracy': 0.61}
step 1200 | tokens 1234567890 | loss per token 2.31 | forward pass 12.5ms | pass@1: 0.4512
Some weights of Wav2Vec2ForSequenceClassification and Qwen2VLForConditionalGeneration were not initialized
Missing key(s) in state_dict: "model.layers.0.self_attn.k_proj.weight", "encoder.layer.0.attention.self.key.bias"
unexpected key module.layer1.0.conv1.weight; key=layer4.2.bn3.running_mean
Setting `pad_token_id` to `eos_token_id`:50256 for open-end generation. pad_token='<|endoftext|>'
python train.py --revision 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b --model meta-llama/Llama-3.1-8B-Instruct
python -u train.py data:train --model vit_base_patch16_clip_224.laion2b_ft_in12k_in1k --tokenizer gpt2
torchrun --rdzv-id 123e4567-e89b-12d3-a456-426614174000 --rdzv-endpoint node017:29500 train.py
/home/me/.cache/huggingface/hub/models--a--b/snapshots/9f86d081884c7d659a2feaa0c55ad015a3bf4f1b/model.safetensors
/data/videos/Xq81LwZp0bK7MDENGbPxRfiCYz/clip.mp4 and Xq81LwZp0bK7MDENGbPxRfiCYz.jpg
/data/imagenet/train/n01440764/n01440764_10026.JPEG s3://bucket/shards/train-{000000..000146}.tar
Key='train/shard-000001.tar' __key__: n01440764_10026 cache key 9f86d081884c7d659a2feaa0c55ad015
wandb: Currently logged in as: me. Use `wandb login --relogin` to force relogin
ssh login01.cluster.invalid; docker run --user 1000:1000 docker://ubuntu:22.04@sha256:9f86d081884c7d659a2feaa0c55ad015
frame #3: _ZN3c106detail14torchCheckFailEPKcS2_jRKSs + 0x64 in libc10.so
GPU-8f6b2c1e-93aa-4d0b-b1f7-0c2d5e7a9b31 NVIDIA-H100-80GB-HBM3 ampere_sgemm_128x64_nn task-specific-finetuning-of-models
hf://datasets/me/set@refs/convert/parquet http://localhost:6006/runs/a@b git@github.com:me/code.git
The key frames are 250 apart; the first token is ignored; design: convolutional; path: /data/set1
client = Client(token=args.hf_token, password=os.environ["DB_PASSWORD"], key="${API_KEY}")
running on login node gpu-node017a with 8xA100-80GB; Bearer authentication is required
Unknown key: attention_mask; key=input_ids shape=(8, 512); NEXT_TOKEN=50256
python train.py --no-auth data/train --class-token avg --partition-key date --sample-key n01440764_10026
mailto:somebody@lab.invalid http%3A%2F%2Fhost%3A8080%2Fa%20b
""".strip().splitlines()

PLAIN_CODE = r"""
image = Image.open(self.paths[index]).convert("RGB")  # decodes the JPEG
ids = self.tokenizer(row["text"], padding="max_length", return_tensors="pt")
with open(f"{self.root}/{index:06d}.npy", "rb") as file:
rows = sorted(rows, key=lambda row: row["n_frames"])
data = np.load("/data/9f86d081884c7d659a2feaa0c55ad015/train.npz").astype("float32")
video = batch["observation.images.top"].to("cuda:0")
self.db = sqlite3.connect("samples.db")
row = cursor.execute("SELECT image FROM samples WHERE id = ?", (index,))
model = AutoModel.from_pretrained("meta-llama/Llama-3.1-8B-Instruct")
key = self.keys[index]
key = str(index).encode("ascii")
token = tokenizer.decode(ids[0])
value = transaction.get(key=encoded_index)
rows.sort(key=operator.itemgetter(1))
secret = load_secret(path)
frames = rearrange(frames, "t h w c -> t c h w")
""".strip().splitlines()


FLOOD = "".join(f"step {step} loss 0.5\n" for step in range(1000))


def made_up(chance):
    """A password, a key in hexadecimal, and one in both cases."""
    letters = "".join(chance.choices(string.ascii_letters + string.digits, k=30))
    return [f"Zq8{letters[:6]}1xLw0", "a1" + chance.randbytes(19).hex(), f"K7m{letters}"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_hides_every_kind_of_value(form):
    chance = random.Random(form)
    for secret in made_up(chance) + made_up(chance):
        if "slack" in form and len(secret) < 20:
            continue
        text = re.sub("SECRET(?!_)", secret, form)
        hidden = Redactor(environment={})(text)
        assert secret not in hidden and hidden[:4] == form[:4]
        assert Redactor(environment={})(hidden) == hidden
        assert Redactor(environment={})(FLOOD + text) == FLOOD + hidden


@pytest.mark.parametrize("form", ['os.environ["X_KEY"] = "{}"', "+ export X_KEY={}", "wandb login {}", "password: {}"])
@pytest.mark.parametrize("secret", ["hunter2", "correcthorse"])
def test_where_only_a_secret_can_stand_a_plain_word_is_hidden(form, secret):
    assert Redactor(environment={})(form.format(secret)) == form.format("***")


@pytest.mark.parametrize("text", ORDINARY + PLAIN_CODE)
def test_ordinary_text_stays(text):
    assert Redactor(environment={})(text) == text


@pytest.mark.parametrize("text", [each for each in ORDINARY if each.startswith(("python", "torchrun"))])
def test_an_ordinary_command_stays(text):
    assert Redactor(environment={}).command(shlex.split(text)) == text


def test_keys_that_have_no_name_are_mostly_known_by_their_look():
    chance = random.Random(0)
    keys = [base64.b64encode(chance.randbytes(30)).decode() for _ in range(300)]
    assert sum(key in Redactor(environment={})(f"got {key} back") for key in keys) < 15


@pytest.mark.parametrize("line", PLAIN_CODE)
def test_a_plain_source_line_stays(line):
    assert Redactor(environment={}).source_line(line) == line


@pytest.mark.parametrize(
    ("line", "recorded"),
    [
        ('blob = fetch(url, "Zq81xLw0Pb", "rb")', 'blob = fetch(url, "***", "rb")'),
        ('blob = fetch("0123456789abcdef0123456789abcdef")', 'blob = fetch("***")'),
        ("ftp.login('me', 'swordfish')", "ftp.login('me', '***')"),
        ('db = open_db("db.invalid", "Summer!2031")', 'db = open_db("db.invalid", "***")'),
        ("read(url)  # or with Zq81xLw0Pb", "read(url)  # or with ***"),
        ('fetch(url, "Zq81xLw0', 'fetch(url, "***'),
    ],
)
def test_a_source_line_keeps_no_doubtful_string(line, recorded):
    event = {"type": "setup", "code": {"a.py:3": line}}
    assert Redactor(environment={}).everything_in(event)["code"] == {"a.py:3": recorded}


def test_a_known_value_is_hidden_in_every_spelling():
    secret = 'p/ss "wörd"+1'
    redact = Redactor(["sh", "-c", "wandb login abc123def456"], {"A_TOKEN": secret, "DB": "db://me:swordfish@host/a"})
    assert redact(f"{quote(secret, safe='')} {json.dumps(secret)} swordfish abc123def456") == '*** "***" *** ***'


def test_a_name_that_mostly_gives_a_field_is_judged_by_its_value():
    redact = Redactor(environment={"DATA_KEY": "Zq81xLw0Pb", "IMAGE_KEY": "pixel_values"})
    assert redact("Zq81xLw0Pb pixel_values") == "*** pixel_values"


def test_a_value_that_was_printed_with_its_name_is_hidden_without_it():
    redact = Redactor(environment={})
    assert [redact("api_key: abc123def456"), redact("401 for abc123def456")] == ["api_key: ***", "401 for ***"]


def through_a_stream(data, chance, most):
    stream, parts, at = RedactedStream(Redactor(environment={"A_TOKEN": "sesame-sesame"})), [], 0
    while at < len(data):
        size = chance.randint(1, most)
        parts.append(stream.feed(data[at : at + size]))
        at += size
    return b"".join(parts) + stream.finish()


@pytest.mark.parametrize("most", [1, 50, 5000])
def test_output_loses_its_secrets_and_nothing_else_however_it_is_cut(most):
    chance = random.Random(most)
    body = base64.encodebytes(chance.randbytes(57 * 4 + 5)).splitlines()
    begin, end = b"-----BEGIN RSA PRIVATE" + b" KEY-----", b"-----END RSA PRIVATE KEY-----"
    kept = b"\xff\xfe \x1b[32mgreen\x1b[0m\r\n10%\r20%\r" + "\n".join(ORDINARY).encode() + b"\n"
    secrets = [
        begin,
        *body[:2],
        b"step 5 done",
        b"step 6 done",
        *body[2:],
        end,
        b"\x1b[1mtoken\x1b[0m=\x1b[32mabcdefghij",
    ]
    output = through_a_stream(kept + b"\n".join([*secrets, b"sesame-sesame"]), chance, most)
    assert output.startswith(kept) and b"step 6 done" in output and output.endswith(end + b"\ntoken=***\n***")
    assert not any(line in output for line in body)


def test_a_private_key_in_json_is_hidden():
    body = base64.encodebytes(random.Random(0).randbytes(57 * 3 + 5)).decode()
    hidden = Redactor(environment={})(
        json.dumps(["-----BEGIN PRIVATE" + f" KEY-----\n{body}-----END PRIVATE KEY-----"])
    )
    assert not any(line in hidden for line in body.splitlines())


def test_a_line_without_end_is_passed_on_with_no_secret_cut_in_two():
    output = through_a_stream(b"some words and sesame-sesame, " * 20_000, random.Random(0), 30_000)
    assert output == b"some words and ***, " * 20_000
