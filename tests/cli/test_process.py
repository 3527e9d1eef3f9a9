"""What only a whole process shows: imports, signals, pipes and terminals."""

import io
import os
import signal
import subprocess
import sys
import time

import pytest

import logitkit as lk
from logitkit.cli import terminal
from logitkit.feedback import progress

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals and terminals are POSIX's")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def python(script, *arguments, **options):
    script = f"import sys, time\nfrom logitkit.cli import main\n{script}"
    return subprocess.Popen([sys.executable, "-c", script, *arguments], **PIPES | options)


def test_small_jobs_import_nothing_heavy():
    script = """
def loaded(names): return [name for name in names.split() if name in sys.modules]
main(["--version"]); main(["fit", "--help"])
assert not loaded("numpy rich"), loaded("numpy rich")
assert main(["fit", "heart.csv", "--target", "disease", "--out", "m.json"]) == 0
assert main(["predict", "m.json", "heart.csv"]) == 0
heavy = loaded("numba sklearn matplotlib dask sqlglot scipy.stats formulaic rich joblib")
assert not heavy, heavy
"""
    process = python(script)
    errors = process.communicate()[1]
    assert process.returncode == 0, errors


def test_standard_input_and_a_closed_pipe(folder):
    command = [sys.executable, "-m", "logitkit", "predict", "model.json", "-"]
    rows = lk.example("heart").sample(20_000, replace=True, random_state=0).dropna()
    rows.to_csv("many.csv", index=False)
    with open("many.csv") as many, subprocess.Popen(command, stdin=many, **PIPES) as process:
        assert process.stdout.readline().endswith(b",probability,prediction\n")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_data_on_standard_output_is_utf8_in_any_locale():
    rows = lk.example("heart").replace({"sex": {"male": "Gdańsk"}})
    lk.fit("disease ~ sex", rows).save("model.json")
    process = python(
        "sys.exit(main())", "sql", "model.json", env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "dańsk'" in process.communicate()[0].decode("utf-8")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupted_job_is_quiet_and_leaves_nothing(folder, name):
    number = signal.Signals[name]
    script = """
import signal, logitkit.tables.write as write
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
write._write_text = lambda *arguments: (print(flush=True), time.sleep(60))
sys.exit(main())
"""
    (folder / "scratch").mkdir()
    (folder / "scored.csv").write_text("earlier")
    before = sorted(folder.rglob("*"))
    arguments = [
        "predict",
        "model.json",
        "heart.csv",
        "--out",
        "scored.csv",
        "--memory-limit",
        "1kB",
    ]
    process = python(script, *arguments, env=os.environ | {"TMPDIR": str(folder / "scratch")})
    process.stdout.readline()
    assert sorted(folder.rglob("*")) != before, "the draft of the output should be there"
    process.send_signal(number)
    assert process.communicate() == (b"", b"")
    assert process.returncode == 128 + number
    assert sorted(folder.rglob("*")) == before
    assert (folder / "scored.csv").read_text() == "earlier"


def test_an_interrupt_that_a_library_turns_into_its_own_error_is_quiet():
    script = """
import signal, logitkit as lk
signal.signal(signal.SIGINT, signal.default_int_handler)
def importing(path):
    try:
        signal.raise_signal(signal.SIGINT)
    except BaseException:
        raise ImportError("as NumPy does")
lk.load = importing
sys.exit(main())
"""
    process = python(script, "sql", "model.json")
    assert process.communicate() == (b"", b"")
    assert process.returncode == 130


@pytest.mark.parametrize(
    "line",
    [
        "predict model.json heart.csv --out kept.csv",
        "fit heart.csv disease~age --out kept.csv",
        "fit heart.csv disease~age --memory-limit 1kB --out kept.csv",
    ],
)
def test_a_full_disk_gets_one_message_and_loses_nothing(folder, line):
    script = """
import resource
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
sys.exit(main())
"""
    (folder / "kept.csv").write_text("earlier")
    before = sorted(folder.iterdir())
    process = python(script, *line.split())
    assert process.communicate()[1].startswith(b"logitkit: error: Cannot ")
    assert process.returncode == 1
    assert sorted(folder.iterdir()) == before
    assert (folder / "kept.csv").read_text() == "earlier"


def test_progress_is_shown_on_a_terminal_once_work_has_lasted(monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return True

    def work(screen, patience, until):
        monkeypatch.setattr(terminal, "PATIENCE", patience)
        monkeypatch.setattr(sys, "stderr", screen)
        deadline = time.monotonic() + until
        with terminal.reporting(), progress("Reading [bold]a\x1b]0;title", 4) as advance:
            advance(1)
            while "25%" not in screen.getvalue() and time.monotonic() < deadline:
                time.sleep(0.01)
        return screen.getvalue()

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    shown = work(Screen(), 0.01, 20)
    assert "Reading [bold]a\\x1b]0;title" in shown
    assert "25%" in shown
    assert work(Screen(), 60, 0.05) == work(io.StringIO(), 0.01, 0.1) == ""
