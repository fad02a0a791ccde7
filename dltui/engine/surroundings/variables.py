"""A job's environment as it is logged: without what changes from run to run by itself, and with few values."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from dltui.engine.surroundings.marks import Marker
from dltui.model.secret_words import NAME_WORDS, is_hex, is_jumbled, is_secret_name
from dltui.model.secrets import Redactor
from dltui.protocol.surroundings import Variable

_MOST_VARIABLES = 1000
_LONGEST_NAME = 100
_LONGEST_VALUE = 1000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(word for line in patterns for word in line.split()))


# These say which login, terminal, process or allocation this is, and not how the job runs.
_INCIDENTAL = _any_of(
    "_ PWD OLDPWD SHLVL COLUMNS LINES DISPLAY XAUTHORITY WINDOW WINDOWID STY TTY GPG_TTY KRB5CCNAME MAIL PS1 LS_COLORS",
    "(SSH|TMUX|ZELLIJ|XDG_SESSION|DBUS|VSCODE|KITTY|ITERM|WEZTERM|ALACRITTY|KONSOLE|GNOME|WT|STARSHIP|ATUIN|DIRENV).*",
    "TERM TERM_.* TERMCAP COLORTERM GIT_ASKPASS BROWSER WSL_INTEROP INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID",
    "TMPDIR TMP TEMP HOSTNAME PYTHONUNBUFFERED PYTEST_.* DLTUI_(?!FAST_LEROBOT$|GPU_EVENTS$).*",
    "(LOCAL_|GROUP_|ROLE_|NODE_)?RANK MASTER_(ADDR|PORT) TORCHELASTIC_(RUN_ID|ERROR_FILE|RESTART_COUNT)",
    "(SLURM|SLURMD|SRUN|PBS|LSB|LSF|SGE|PMI|PMIX|OMPI|PRTE|HYDRA|HYDI|KUBERNETES|GITHUB|RUNNER|CI|JPY)_(?!FULL_ERROR).*",
    "__KMP_REGISTERED_LIB_.* WANDB_SERVICE .*_SERVICE_(HOST|PORT.*) .*_PORT_\\d+_(TCP|UDP).*",
    "(.*_)?(JOB|RUN|SESSION|TRACE)_?ID (.*_)?P?PID",
)
# Of a scheduler's many variables, these say what was asked for.
_ASKED_FOR = _any_of(
    "SLURM_(CPUS_PER_TASK|NTASKS|NTASKS_PER_NODE|JOB_NUM_NODES|JOB_PARTITION|MEM_PER_NODE|MEM_PER_CPU|GPUS_ON_NODE)",
)
_HARMLESS = _any_of(
    "PATH PYTHONPATH LD_LIBRARY_PATH LD_PRELOAD VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV LANG LC_ALL LC_CTYPE TZ",
    "CUDA_(VISIBLE_DEVICES|HOME|DEVICE_ORDER|MODULE_LOADING) CUBLAS_WORKSPACE_CONFIG PYTORCH_(CUDA_)?ALLOC_CONF",
    "NCCL_(DEBUG|ALGO|PROTO|SOCKET_IFNAME|IB_HCA|P2P_LEVEL) TORCH_(HOME|LOGS|DISTRIBUTED_DEBUG) MALLOC_CONF",
    "OMP_(PROC_BIND|PLACES|WAIT_POLICY|SCHEDULE) KMP_AFFINITY MKL_THREADING_LAYER PYTHONMALLOC",
    "HF_(HOME|HUB_CACHE|DATASETS_CACHE) ACCELERATE_MIXED_PRECISION",
    _ASKED_FOR.pattern,
)
# The settings of these libraries are harmless where their value is a switch or a number.
_LIBRARY_SETTING = _any_of(
    "(CUDA|CUDNN|CUBLAS|NCCL|GLOO|TORCH|PYTORCH|TORCHDYNAMO|TORCHINDUCTOR|TRITON|OMP|KMP|MKL|OPENBLAS|NUMEXPR|RAYON)_.*",
    "(MALLOC|TOKENIZERS|HF|TRANSFORMERS|ACCELERATE|OPENCV|DLTUI)_.* PYTHON.* (LOCAL_|GROUP_|ROLE_)?WORLD_SIZE",
)
_SWITCH_OR_NUMBER = re.compile(r"(?i)|-?\d{1,5}|true|false|yes|no|on|off")
_SECRET_NAME = re.compile(rf"(?i)(?<![a-z])({'|'.join(NAME_WORDS)}|pin|dsn)s?(?![a-z])|secret|passw|(token|key)$")
_NAMES_THIS_RUN = _any_of("(.*_)?(JOB|RUN)_?ID")
_SHORTEST_ID = 4
_TEMPORARY = re.compile(r"/tmp(\.[A-Za-z\d]{10}|[a-z\d_]{8})(?![\w-])")
_LONG_NUMBER = re.compile(r"\d{4}")
_BOOT = os.path.join(os.sep, "dltui", "probe", "boot")


def _is_secret(name: str, value: str) -> bool:
    is_signed_address = "://" in value and ("@" in value or "?" in value)
    return bool(_SECRET_NAME.search(name) or is_secret_name(name) or is_signed_address)


def _is_harmless(name: str, value: str) -> bool:
    if _is_secret(name, value) or len(value) > _LONGEST_VALUE:
        return False
    return bool(_HARMLESS.fullmatch(name) or (_LIBRARY_SETTING.fullmatch(name) and _SWITCH_OR_NUMBER.fullmatch(value)))


def _without_dltui(environment: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in environment.items() if name != "PYTHONPATH"}
    paths = [entry for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if not entry.endswith(_BOOT)]
    if any(paths):
        kept["PYTHONPATH"] = os.pathsep.join(paths)
    return kept


def lasting(environment: Mapping[str, str]) -> dict[str, str]:
    """What an equal run would have too. Within values, the run's ids and temporary folders become `*`."""
    ids = [value for name, value in environment.items() if _NAMES_THIS_RUN.fullmatch(name)]
    ids = [re.escape(each) for each in ids if len(each) >= _SHORTEST_ID and any(map(str.isdigit, each))]
    found = {}
    for name, value in sorted(_without_dltui(environment).items()):
        if _ASKED_FOR.fullmatch(name) or not _INCIDENTAL.fullmatch(name):
            found[name] = _TEMPORARY.sub("/tmp*", value)
            if ids and not value.isdecimal():
                found[name] = re.sub(rf"(?<!\d)({'|'.join(ids)})(?!\d)", "*", found[name])
    return found


def set_by_itself(at_start: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """A job makes up ports, seeds and names, so values that look made by chance are left out."""
    given = lasting(at_start)
    return {
        name: value
        for name, value in lasting(later).items()
        if given.get(name) != value
        and (_is_harmless(name, value) or not (_LONG_NUMBER.search(value) or is_jumbled(value) or is_hex(value)))
    }


def logged(variables: Mapping[str, str], marker: Marker) -> list[Variable]:
    names = [name for name in variables if len(name) <= _LONGEST_NAME][:_MOST_VARIABLES]
    redact = Redactor(environment=variables)  # A secret may also stand within the value of an ordinary name.
    return [
        {
            "name": name,
            "value": value if _is_harmless(name, value) else None,
            "mark": marker.mark(name, os.fsencode(value), _is_secret(name, value) or redact(value) != value),
        }
        for name, value in variables.items()
        if name in names
    ]
