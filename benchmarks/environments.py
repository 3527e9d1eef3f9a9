"""The peers' environments, installed on demand, and workers run in them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

from .cache import CACHE, PROJECT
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
    "mixed": ["glmm", "gpboost", "pandas", "pyarrow", "scipy"],
    "r": ["r-base", "r-data.table", "r-lme4", "r-ordinal", "r-rms", "r-survival"],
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
            arguments, stdout=output, stderr=output, cwd=PROJECT, env=env, process_group=0
        )
        try:
            status = process.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if status in (-signal.SIGALRM, -signal.SIGPROF):
        raise TooSlow("over the time cap")
    if status:
        errors = re.findall(r"^[\w.]*error: .*", log.read_text(errors="replace"), re.I | re.M)
        cause = errors[-1][:80] if errors else f"status {status}"
        raise Failure(f"failed: {cause} (see `logs/{log.name}`)")


def _install(environment: str, folder: Path, wanted: list[str]) -> None:
    label = f"install {environment}"
    if environment != "r":
        _run([sys.executable, "-m", "venv", folder], label)
        _run([folder / "bin/python", "-m", "pip", "install", *wanted], label)
    elif shutil.which("micromamba"):
        shutil.rmtree(folder, ignore_errors=True)  # micromamba refuses a half-made environment
        _run(["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", *wanted], label)
    else:
        raise Failure("R needs micromamba on the PATH")


def _installed(environment: str) -> Path:
    folder = CACHE / "envs" / environment
    marker, wanted = folder / "requirements.txt", REQUIREMENTS[environment]
    if not marker.exists() or marker.read_text().split() != wanted:
        print(f"installing {', '.join(wanted)}", file=sys.stderr)
        try:
            _install(environment, folder, wanted)
        except Failure as failure:
            raise Failure(f"skipped, not installed: {failure}") from None
        marker.write_text("\n".join(wanted))
    return folder


def version(peer: Contender) -> str:
    folder = _installed(peer.environment)
    if peer.environment == "r":
        description = folder / "lib/R/library" / peer.package / "DESCRIPTION"
        return re.search(r"^Version: (.*)", description.read_text(errors="replace"), re.M)[1]
    packages = list(map(str, folder.glob("lib/*/site-packages")))
    return next(iter(distributions(name=peer.package, path=packages))).version


def ask(action: str, row, environment: str | None = None, **arguments):
    """Call one of `worker`'s functions in a new process."""
    folder = _installed(environment) if environment else None
    # R is driven from the project's own Python.
    python = sys.executable if environment in (None, "r") else folder / "bin/python"
    request = json.dumps({"action": action, "row": row.name} | arguments)
    with tempfile.NamedTemporaryFile("r") as reply:
        label = f"{row.name} {arguments.get('name', action)}"
        _run([python, "-m", "benchmarks.worker", request, reply.name], label)
        return json.load(reply)
