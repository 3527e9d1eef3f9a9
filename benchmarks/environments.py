"""The peers' environments, installed on demand, and workers run in them."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

from .cache import CACHE
from .contender import Contender

REQUIREMENTS = {
    "main": [
        "firthmodels[numba]",
        "glum",
        "liblinear-official",
        "pyarrow",
        "scikit-learn",
        "scikit-learn-intelex",
        "statsmodels",
    ],
    "adelie": ["adelie", "numpy==1.26.*"],
    "dask": ["dask-ml"],
}


class Failure(Exception):
    """A contender gave no figure; the message says why."""


class TooSlow(Failure):
    pass


def _run(arguments, label: str) -> None:
    """Run a process, and leave none of its children (a cluster's workers, say) behind."""
    log = CACHE / "logs" / f"{label}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    # Without cached bytecode, a whole-process row would time Python's compiler.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with log.open("w") as output:
        process = subprocess.Popen(
            arguments, stdout=output, stderr=output, cwd=CACHE.parents[1], env=env, process_group=0
        )
        try:
            status = process.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if status == -signal.SIGALRM:
        raise TooSlow("over the time cap")
    if status:
        errors = re.findall(r"^[\w.]*error: .*", log.read_text(errors="replace"), re.I | re.M)
        cause = errors[-1][:80] if errors else f"status {status}"
        raise Failure(f"failed: {cause} (see `logs/{log.name}`)")


def _installed(environment: str) -> Path:
    folder = CACHE / "envs" / environment
    marker, wanted = folder / "requirements.txt", REQUIREMENTS[environment]
    if not marker.exists() or marker.read_text().split() != wanted:
        print(f"installing {', '.join(wanted)}", file=sys.stderr)
        _run([sys.executable, "-m", "venv", folder], f"venv {environment}")
        _run([folder / "bin/python", "-m", "pip", "install", *wanted], f"pip {environment}")
        marker.write_text("\n".join(wanted))
    return folder


def version(peer: Contender) -> str:
    packages = _installed(peer.environment).glob("lib/*/site-packages")
    return next(iter(distributions(name=peer.package, path=list(map(str, packages))))).version


def ask(action: str, row, environment: str | None = None, **arguments):
    """Call one of `worker`'s functions in a new process."""
    python = _installed(environment) / "bin/python" if environment else sys.executable
    request = json.dumps({"action": action, "row": row.name} | arguments)
    with tempfile.NamedTemporaryFile("r") as reply:
        label = f"{row.name} {arguments.get('name', action)}"
        _run([python, "-m", "benchmarks.worker", request, reply.name], label)
        return json.load(reply)
