"""Judging single words: the names under which secrets are given, and values that look made by chance."""

from __future__ import annotations

import functools
import re

# One of these words ends the name, so that `max_tokens` and `tokenizer` are left alone.
_CERTAIN_WORDS = ("secret", "password", "passwd", "passphrase", "credential", "authorization", "cookie")
_LIKELY_WORDS = ("token", "key", "signature", "sig", "auth", "pass", "pwd", "pw", "pat", "jwt", "creds", "webhook")
NAME_WORDS = _CERTAIN_WORDS + _LIKELY_WORDS
NAME_SUFFIX = r"(?:s|_id|_base)?(?:_?\d{1,2})?"
"""What may follow that word, as in `AWS_ACCESS_KEY_ID` and `API_KEY_2`."""

_CERTAIN = re.compile(
    rf"(?:{'|'.join(_CERTAIN_WORDS)}|(?:api|access|secret|private|account|license)[-_.]?key|sshpass){NAME_SUFFIX}$"
    r"|(?:^|[-_.])(?:auth|access|api|hf|hub|bearer|refresh)[-_.]?token$"
)
_LIKELY = re.compile(
    rf"(?:(?<![a-z])(?:{'|'.join(_LIKELY_WORDS)})|(?<!sub)token|(?:auth|session|bot|wandb|app)key)(?:_?\d{{1,2}})?$"
)
_ORDINARY = re.compile(
    r"(?<![a-z])(?:"
    r"(?:per|eos|bos|eot|pad|padding|unk|sep|cls|mask|start|end|stop|special|first|last|next|image|max|min"
    r"|class)[-_. ]?token"
    r"|(?:label|image|img|video|camera|audio|text|data|input|output|target|action|state|obs|observation|reward|feature"
    r"|column|index|sample|sort|group|join|split|primary|cache|metric|monitor|loss|mask|model|batch|missing|unexpected"
    r"|caption|prompt|content|json|object|public|rng|partition|shard)[-_. ]key"
    r"|(?:per|forward|backward|first|second|single|one|two|multi|low|high)[-_. ]pass"
    r"|no[-_](?:auth|token|key|password|credentials|cookies)"
    r")$"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_HEX = re.compile(r"(?i)(?=.*\d)(?=.*[a-f])[\da-f-]{20,}")
_PARTS = re.compile(r"[A-Za-z\d]+")
_SHORTEST_REAL_SYLLABLE = 3.0


@functools.lru_cache(1024)
def is_secret_name(name: str) -> bool:
    words = _CAMEL_HUMP.sub("_", name[-80:]).lower()
    if name in ("PWD", "OLDPWD") or is_ordinary_name(words):
        return False
    return bool(_CERTAIN.search(words) or _LIKELY.search(words))


def is_random_key(name: str, value: str) -> bool:
    """A name such as `data_key` mostly gives a field, but not where its value looks made by chance."""
    is_one_word = "/" not in value and "." not in value
    return name.lower().endswith(("_key", "-key")) and is_one_word and (is_jumbled(value) or is_hex(value))


def is_certain_name(name: str) -> bool:
    """Whatever is given under such a name is a secret, however short or plain it is."""
    return bool(_CERTAIN.search(_CAMEL_HUMP.sub("_", name).lower()))


def is_ordinary_name(name: str) -> bool:
    """Whether it ends as `eos_token` and "missing key" do."""
    return bool(_ORDINARY.search(name.lower()))


def is_hex(word: str) -> bool:
    """A hash and a key look alike, so only the words round it can tell which it is."""
    return bool(_HEX.fullmatch(word))


def is_jumbled(word: str) -> bool:
    """Whether cases and digits change too often for a name such as `Wav2Vec2ForCTC` or `vit_b16_224`."""
    for part in _PARTS.findall(word):
        syllables = _SYLLABLE.findall(part)
        if len(part) >= 8 and len(syllables) >= 4 and len(part) / len(syllables) < _SHORTEST_REAL_SYLLABLE:
            return True
    return False


def could_be_password(word: str) -> bool:
    """Whether it is long enough for one, and is more than letters or a number."""
    return len(word) >= 8 and any(map(str.isalpha, word)) and (any(map(str.isdigit, word)) or is_jumbled(word))
