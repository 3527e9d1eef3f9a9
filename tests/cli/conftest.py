import shlex
import shutil
from typing import NamedTuple

import pytest

import logitkit as lk
from logitkit.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with heart.csv and a model of it."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(lk.example_path("heart"), "heart.csv")
    lk.fit("disease ~ age + sex + thal", "heart.csv").save("model.json")
    return tmp_path


@pytest.fixture
def run(capsys):
    """Run a command line in this process. It must end with `status`."""

    def command(line, status=0):
        ran = Ran(main(shlex.split(line)), *capsys.readouterr())
        assert ran.status == status, ran.err
        return ran

    return command
