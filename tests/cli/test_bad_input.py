"""Bad input gives one message, a non-zero status, and loses nothing."""

import os
from pathlib import Path

import pytest

import logitkit as lk
from logitkit.cli.terminal import with_flags

FIT = "fit heart.csv 'disease ~ age'"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit hart.csv --target disease", "Did you mean 'heart.csv'?"),
        ("fit heart.csv --target desease", "Did you mean 'disease'?"),
        ("fit heart.csv", "Say what to predict"),
        ("fit heart.csv disease", "neither a file nor a formula"),
        ("fit 'disease ~ age'", "Give the data too"),
        ("fit heart.csv disease ~ age + sex", "Put the formula in quotes"),
        ("fit heart.csv --target thal", "as in --positive reversible, or"),
        ("fit heart.csv 'disease ~ __import__(\"os\")'", "__import__"),
        (f"{FIT} --target disease", "not both"),
        (f"{FIT} --l1-ratio 2 --alpha 1", "--l1-ratio must be from 0"),
        (f"{FIT} --alpha best", "--alpha must be 0"),
        (f"{FIT} --firth --alpha 1", "--firth and --alpha cannot be used together"),
        (f"{FIT} --learning-rate 1", "--learning-rate has no effect without --solver gd."),
        (f"{FIT} --max-iter 1", "--max-iter"),
        (f"{FIT} --memory-limit lots", "--memory-limit must be a size"),
        (f"{FIT} --level 95", "--level must be between 0 and 1"),
        (f"{FIT} --alpha 1 --anova", "penal"),
        (f"{FIT} --contrast 'agee'", "agee"),
        (f"{FIT} --table odds.rtf", ".md"),
        (f"{FIT} --out nowhere/m.json", "there is no folder"),
        (f"{FIT} --out .", "is a folder"),
        (f"{FIT} --out ./heart.csv", "would overwrite the input"),
        (f"{FIT} --out a --report a", "both name"),
        ("fit '*.csv' --target disease --report heart.csv", "would overwrite the input"),
        ("fit . --target disease --out heart.csv", "would overwrite the input"),
        ("predict model.json heart.csv --out model.json", "would overwrite the input"),
        ("predict model.json heart.csv --out scored.pdf", "end the name in .csv"),
        ("predict heart.csv model.json", "not a logitkit model"),
        ("predict model.json heart.csv --threshold 2", "--threshold must be between"),
        ("evaluate model.json heart.csv --out other.json", "needs --costs or --threshold"),
        ("evaluate model.json heart.csv --seed 1", "no effect without --cv or --bootstrap"),
        ("evaluate model.json heart.csv --report model.json", "would overwrite the input"),
        ("explain heart.csv --target disease --feature agee --out a.html", "Did you mean 'age'?"),
        ("sql model.json --dialect oracle", "Choose from duckdb"),
        ("example hart", "Did you mean 'heart'?"),
    ],
)  # fmt: skip
def test_one_message_and_no_file_changed(run, folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    _, out, err = run(line, status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fitt", "Did you mean 'fit'?"),
        (f"{FIT} --weight w", "Did you mean '--weights'?"),
        (f"{FIT} --cv many", "--cv"),
        (f"{FIT} --bounds age", "TERM=LOW:HIGH"),
        (f"{FIT} --penalty-factor age", "TERM=NUMBER"),
        ("predict model.json", "DATA"),
    ],
)
def test_a_mistyped_command(run, line, message):
    _, out, err = run(line, status=2)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_a_link_to_the_input_is_the_input(run):
    os.link("heart.csv", "same.csv")
    assert "overwrite" in run("predict model.json heart.csv --out same.csv", status=1).err


def test_a_late_failure_leaves_earlier_outputs_whole(run, folder, monkeypatch):
    (folder / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder / "scratch"))
    rows = Path("heart.csv").read_text()
    Path("bad.csv").write_text(rows + rows.splitlines()[1].replace("63", "old", 1))
    Path("scored.csv").write_text("earlier")
    model = Path("model.json").read_text()
    for line in (
        "predict model.json bad.csv --out scored.csv",
        "fit bad.csv --target disease --out model.json",
    ):
        assert "line 305" in run(f"{line} --memory-limit 1kB", status=1).err
    run(f"{FIT} --out model.json --contrast nothing", status=1)
    assert (Path("scored.csv").read_text(), Path("model.json").read_text()) == ("earlier", model)
    assert not list((folder / "scratch").iterdir())


def test_text_in_the_data_never_drives_the_terminal(run):
    rows = lk.example("heart").rename(columns={"sex": "[bold]s\x1b[2Jx"})
    rows["thal"] = rows["thal"].replace({"fixed": "\x1b]0;title\x07[/red]"})
    rows["disease"] = rows["disease"].replace({"yes": "y\x1b[31m"})
    rows.to_csv("odd.csv", index=False)
    fit = "fit odd.csv --target disease"
    shown = [
        run(fit, status=1),
        run(f"{fit} --positive 'y\x1b[31m' --anova --margins --diagnostics --out odd.json"),
        run("evaluate odd.json odd.csv"),
        run("predict odd.json heart.csv", status=1),
    ]
    assert "[/red]" in shown[1].out
    assert not {"\x1b", "\x07"} & set("".join(ran.out + ran.err for ran in shown))


@pytest.mark.parametrize(
    ("library", "command_line"),
    [
        ("Use cov='hc0', firth=True or trials=.", "Use --cov hc0, --firth or --trials."),
        ("as in positive='very bad'", "as in --positive 'very bad'"),
        ("as in positive=True", "as in --positive True"),
        ("Give Reading(decimal=','), or --decimal ',' on the command line.", "Give --decimal ','."),
        ("margins() or slope=False", "--margins or --recalibrate intercept"),
        ("model.plot.odds_ratios() shows 'margins()'", None),
        ("Firth's column 'alpha=1' is in C(x, level=2) and max_iter (2 rows)", None),
    ],
)  # fmt: skip
def test_options_become_flags_and_the_users_words_stay(library, command_line):
    assert with_flags(library) == (command_line or library)
