"""The model file: exact round trips, and damage of every kind."""

import copy
import dataclasses
import json
import pickle
import pickletools
import random
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import logitkit as lk
from logitkit.analysis.storable import storable
from logitkit.export import model_file, records, schema
from logitkit.families.family import Family
from logitkit.formula import design
from logitkit.inference.estimate import Estimate

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")

HEART = lk.example("heart")
NUMBERS = HEART[["age", "cholesterol", "st_depression"]].to_numpy()
FITS = {
    "binary": ("disease ~ bs(age, df=4) + sex * st_depression + C(vessels) + thal", {"cv": 3}),
    "multinomial": ("chest_pain ~ age + sex", {"multinomial": True}),
    "penalised": ("disease ~ age + sex + thal", {"alpha": "cv", "cv": 3, "l1_ratio": 0.5}),
    "separated": ("disease ~ age + I(cholesterol > 500)", {"separation": "limit"}),
    "separated classes": ("vessels ~ I(age < 36) + sex", {"multinomial": True}),
    "firth": ("disease ~ age + sex", {"firth": "flic", "costs": (1, 3)}),
    "descent": ("disease ~ age", {"solver": "gd", "offset": "st_depression / 9"}),
    "clustered": ("thal ~ age", {"positive": "fixed", "cluster": "age", "weights": "cholesterol"}),
    "counts": ("vessels ~ sex", {"trials": "age", "sampling_weights": "cholesterol"}),
    "survey": ("disease ~ age", {"strata": "sex", "cluster": "st_slope", "subset": "age > 40"}),
    "case-control": ("disease ~ age", {"prevalence": 0.1, "cov": "hc3"}),
    "bounded": ("disease ~ age + sex", {"bounds": {"age": (-np.inf, 0.01)}}),
    "ordinal": ("vessels ~ age + sex", {"ordinal": [0, 1, 2, 3]}),
    "matched": ("disease ~ cholesterol + sex", {"matched": "age"}),
    "dependent": ("disease ~ age + I(2 * age) + sex", {"cluster": "thal"}),
    "mixed": ("disease ~ cholesterol + (1 | chest_pain)", {}),
    "gaps": (
        "disease ~ vessels + C(thal, min_count=30) + cut(age, [50])",
        {"incomplete": "indicator"},
    ),
    "arrays": (None, {"positive": np.str_("yes")}),
}


def rows_for(model):
    return HEART if model.formula else NUMBERS


@pytest.fixture(scope="module")
def fitted():
    return {
        name: lk.fit(formula, HEART, **options)
        if formula
        else lk.fit_arrays(NUMBERS, HEART.disease, **options)
        for name, (formula, options) in FITS.items()
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def assert_identical(a, b):
    if isinstance(a, Family):
        assert (type(a), a.classes, a.equations) == (type(b), b.classes, b.equations)
    elif dataclasses.is_dataclass(a):
        assert type(a) is type(b)
        for name in (field.name for field in dataclasses.fields(a) if field.compare):
            assert_identical(getattr(a, name), getattr(b, name))
    elif isinstance(a, list | tuple):
        assert type(a) is type(b)
        for pair in zip(a, b, strict=True):
            assert_identical(*pair)
    elif isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
    else:
        np.testing.assert_equal(a, b)


@pytest.mark.parametrize("name", FITS)
def test_a_round_trip_keeps_every_bit(fitted, path, name):
    model = fitted[name]
    model.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = lk.load(path)
    expected = storable(model)
    for twin in (loaded, pickle.loads(pickle.dumps(model))):
        for part in ("formula", "outcome", "roles", "options", "result", "threshold", "cv_scores"):
            assert_identical(getattr(expected, part), getattr(twin, part))
    rows = rows_for(model)
    np.testing.assert_array_equal(loaded.probability(rows), model.probability(rows))
    pd.testing.assert_frame_equal(loaded.table(), model.table(), check_exact=True)
    shown = str(loaded.summary()).splitlines()  # which also say what was withheld
    assert set(str(model.summary()).splitlines()) <= set(shown)


def test_the_schema_leaves_out_no_field():
    elsewhere = {"estimate", "family", "width", "estimated", "imputations", "notices"}
    for record, own in (records.CLASSES | {schema.Estimate: Estimate}).items():
        fields = getattr(own, "_fields", None) or own.__dataclass_fields__
        assert set(fields) - set(record.__struct_fields__) <= elsewhere, own


@pytest.mark.parametrize("name", FITS)
def test_a_pickle_names_only_the_model(fitted, name):
    steps = [step.name for step, _, _ in pickletools.genops(pickle.dumps(fitted[name]))]
    assert steps.count("STACK_GLOBAL") == 1


@pytest.mark.parametrize(("written", "read"), [(100, 0), (0, 100)])
@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("disease", {"cluster": "age"}),
        ("disease", {"separation": "limit"}),
        ("vessels", {"ordinal": True}),
        ("slope", {"multinomial": True}),
    ],
)
def test_the_file_does_not_depend_on_how_columns_are_held(
    path, monkeypatch, written, read, outcome, options
):
    rows = HEART.dropna().assign(slope=lambda rows: rows.index % 3, twice=2 * HEART.cholesterol)
    formula = f"{outcome} ~ age * chest_pain + cholesterol + twice + I(cholesterol > 500)"
    monkeypatch.setattr(design, "MOST_DENSE", written)
    model = lk.fit(formula, rows, **options)
    model.save(path)
    expected = lk.load(path)
    monkeypatch.setattr(design, "MOST_DENSE", read)
    found = lk.load(path)
    assert found.encoding.n_dense != expected.encoding.n_dense
    rows.loc[:5, "twice"] = 0  # which the fit cannot score
    np.testing.assert_allclose(found.probability(rows), expected.probability(rows), rtol=1e-11)
    pd.testing.assert_frame_equal(found.interval(rows), expected.interval(rows), rtol=1e-8)
    pd.testing.assert_frame_equal(found.table(), expected.table(), rtol=1e-9)
    pd.testing.assert_frame_equal(found.cov, expected.cov, rtol=1e-8)


def test_a_threshold_set_later_is_kept(path):
    model = lk.fit("disease ~ age", HEART, costs=(1, 3))
    model.threshold = 0.7
    model.save(path)
    assert lk.load(path).threshold == 0.7


def test_very_many_coefficients(path):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((300, 150_000), density=1e-4, format="csr", rng=rng)
    model = lk.fit_arrays(X, rng.random(300) < 0.5, alpha=0.1)
    model.save(path)
    assert_identical(lk.load(path).result, model.result)
    np.testing.assert_array_equal(lk.load(path).probability(X), model.probability(X))


def test_the_file_holds_no_rows(path):
    def saved(copies):
        rows = pd.concat([HEART] * copies, ignore_index=True)
        names = [f"Patient-{i}" for i in rows.index]
        rows = rows.assign(name=names, ward=[name[:9] for name in names])
        lk.fit("disease ~ .", rows, cluster="ward").save(path)
        return path.read_text()

    few, many = saved(1), saved(20)
    assert "Patient" not in few + many
    assert len(many) < 1.1 * len(few)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: b"", "is empty"),
        (lambda text: text[: len(text) // 2], "truncated or damaged"),
        (lambda text: b"age,sex\n1,2\n", "not a logitkit model"),
        (lambda text: b"\x80\x04\x95pickle", "not a logitkit model"),
        (lambda text: b'{"weights": [1]}', "not a logitkit model"),
        (lambda text: b'{"a":' * 100_000, "truncated or damaged"),
        (lambda text: text.replace(b'version": 2', b'version": 3'), "newer logitkit"),
        (lambda text: text.replace(b'"threshold": 0.5', b'"threshold": NaN'), "holds NaN"),
        (lambda text: text.replace(b'"threshold": 0.5', b'"threshold": 7'), "between 0 and 1"),
        (lambda text: text.replace(b'"age": 0.0', b'"age": 0.9'), "disagree"),
        (lambda text: re.sub(rb'("root": [^v]*values": .)[^,]*', rb'\1"nan"', text), "covariance"),
        (lambda text: text.replace(b'"binomial"', b'"multinomial"'), "family does not fit"),
        (lambda text: text.replace(b'"nobs"', b'"nods"'), "unknown field `nods`.*result.stats"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(path, change, message):
    lk.fit("disease ~ age", HEART).save(path)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(lk.ModelFileError, match=message):
        lk.load(path)


def test_a_file_that_an_editor_saved_again(fitted, path):
    fitted["binary"].save(path)
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True, ensure_ascii=False)
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(text, encoding, newline="\r\n")
        pd.testing.assert_series_equal(lk.load(path).coef, fitted["binary"].coef)


def test_the_size_limit_holds_both_ways_and_loses_nothing(fitted, path, monkeypatch):
    fitted["arrays"].save(path)
    before = path.read_bytes()
    monkeypatch.setattr(model_file, "MAX_BYTES", 1000)
    with pytest.raises(lk.ModelFileError, match="larger than"):
        lk.load(path)
    with pytest.raises(lk.ModelFileError, match="at most"):
        fitted["binary"].save(path)
    assert path.read_bytes() == before
    with pytest.raises(lk.ModelFileError, match="Cannot read"):
        lk.load(path.parent)


JUNK = [
    None,
    True,
    0,
    -1,
    2,
    10**30,
    10**400,
    0.5,
    -1e308,
    "",
    "nan",
    "inf",
    "x",
    [],
    [[]],
    [1],
    {},
]


def mutated(record, rng):
    """One value somewhere in the record, replaced, removed or repeated."""
    record = node = copy.deepcopy(record)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if node is record and rng.random() < 0.6:
            key = rng.choice(
                ["result", "estimate", "encoding", "cv_scores" if record["cv_scores"] else "result"]
            )
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.9):
            break
        node = node[key]
    if (choice := rng.random()) < 0.15:
        del node[key]
    elif choice < 0.25 and isinstance(node, list):
        node.append(node[key])
    else:
        node[key] = rng.choice(JUNK)
    return record


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FITS)
def test_damage_gives_only_logitkit_errors(fitted, path, name, attempts=60):
    fitted[name].save(path)
    record, rng, refused = json.loads(path.read_text()), random.Random(name), 0
    rows = rows_for(fitted[name])[:8]
    for _ in range(attempts):
        path.write_text(json.dumps(mutated(record, rng)))
        try:
            model = lk.load(path)
        except lk.ModelFileError:
            refused += 1
            continue
        uses = [(model.predict, rows), (model.interval, rows), (model.summary,), (model.to_sql,)]
        for use, *arguments in [*uses, (repr, model), (repr, model.cv_scores), (model.save, path)]:
            try:
                use(*arguments)
            except lk.LogitkitError:
                continue
    assert attempts / 2 < refused < attempts
