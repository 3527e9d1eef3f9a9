"""A fitted estimator in the tools that ship and explain scikit-learn's."""

import pickle
import pickletools

import numpy as np
import onnxruntime
import pytest
import shap
import skl2onnx
import skops.io
from numpy.testing import assert_allclose
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from skl2onnx.operator_converters.linear_classifier import convert_sklearn_linear_classifier
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from logitkit import LogisticRegression, LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
X, SPECIES = load_iris(return_X_y=True)
each_outcome = pytest.mark.parametrize("y", [(SPECIES == 1) * 1, SPECIES], ids=["two", "three"])
each_estimator = pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LogisticRegression(l1_ratio=1, solver="liblinear"),
        LogisticRegression(C=np.inf),
        LogisticRegressionCV(Cs=3, cv=3, use_legacy_attributes=False),
    ],
    ids=["ridge", "lasso", "none", "cv"],
)


def in_onnx(model, **options):
    graph = skl2onnx.to_onnx(model, X[:1].astype(np.float32), **options).SerializeToString()
    return onnxruntime.InferenceSession(graph).run(None, {"X": X.astype(np.float32)})


@each_outcome
@each_estimator
def test_onnx_gives_the_same_probabilities(estimator, y):
    pipeline = make_pipeline(StandardScaler(), clone(estimator)).fit(X, y)
    labels, probabilities = in_onnx(pipeline)
    assert_allclose(probabilities, pipeline.predict_proba(X), atol=1e-5)
    assert list(labels) == list(pipeline.predict(X))
    assert_allclose(in_onnx(pipeline, options={"zipmap": False})[1], probabilities)


@each_outcome
def test_so_does_skl2onnxs_own_converter_if_it_is_registered(y):
    class Registered(LogisticRegression): ...

    skl2onnx.update_registered_converter(
        Registered, "Registered", calculate_linear_classifier_output_shapes,
        convert_sklearn_linear_classifier,
        options={"zipmap": [True, False, "columns"], "raw_scores": [True, False], "nocl": [False]},
    )  # fmt: skip
    model = Registered().fit(X, y)
    assert_allclose(in_onnx(model, options={"zipmap": False})[1], model.predict_proba(X), atol=1e-6)
    raw = in_onnx(model, options={id(model): {"zipmap": False, "raw_scores": True}})[1]
    wanted = model.decision_function(X)
    assert_allclose(raw if wanted.ndim == 2 else raw[:, 1], wanted, atol=1e-4)


@each_outcome
@each_estimator
def test_the_stored_state_names_no_class_but_the_estimators(estimator, y):
    model = clone(estimator).fit(X, y)
    stored, own = skops.io.dumps(model), f"{type(model).__module__}.{type(model).__name__}"
    assert skops.io.get_untrusted_types(data=stored) == [own]
    loaded = skops.io.loads(stored, trusted=[own])
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X), rtol=1e-14)
    assert str(loaded.summary()) == str(model.summary())
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(model)) if type(text) is str]
    assert [text for text in texts if text.startswith("logitkit.")] == [type(model).__module__]


@each_outcome
@each_estimator
def test_to_sklearn_is_scikit_learns_own_class(estimator, y):
    model = clone(estimator).fit(X, y)
    plain = model.to_sklearn()
    assert type(plain) is linear_model.LogisticRegression and b"logitkit" not in pickle.dumps(plain)
    assert_allclose(plain.predict_proba(X), model.predict_proba(X), atol=1e-12)


def test_its_parameters_pose_the_same_problem():
    model = LogisticRegression(C=0.1, l1_ratio=0.5, tol=1e-8, max_iter=20_000).fit(X, SPECIES == 1)
    assert_allclose(clone(model.to_sklearn()).fit(X, SPECIES == 1).coef_, model.coef_, atol=1e-4)


def test_shap_values_are_the_centred_terms():
    model = LogisticRegression().fit(X[::2], SPECIES[::2] == 1)
    values = shap.Explainer(model, X[::2])(X).values
    assert_allclose(values, (X - X[::2].mean(axis=0)) * model.coef_, atol=1e-10)


def test_an_unpenalised_estimator_keeps_no_covariance_that_gives_a_row_away():
    rng = np.random.default_rng(0)
    salary, rare = rng.normal(50, 10, 200), np.arange(200) < 2
    y = np.r_[0, 1, rng.integers(0, 2, 198)]
    model = LogisticRegression(C=np.inf).fit(np.column_stack([salary, rare]), y).to_model()
    assert np.isnan(model.cov.loc["x0", "x1"]) and model.table().se.notna().all()
