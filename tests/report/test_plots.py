"""What the plots draw is what the model says."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice", "error::RuntimeWarning")
HEART, TUMOURS = lk.example("heart"), lk.example("tumours")


def drawn(plot, *arguments, **options):
    ax = Figure(figsize=(6, 4)).add_subplot()
    assert plot(*arguments, ax=ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


def test_curve_band_and_observed_rates():
    model = lk.fit("disease ~ vessels", HEART, weights="age")
    ax = drawn(model.plot.curve)
    (x, p), rates = ax.lines[0].get_data(), ax.lines[1].get_ydata()
    limits = model.interval({"vessels": x})
    assert_allclose(p, limits["prob"])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [limits["lower"].min(), limits["upper"].max()])
    sums = (
        HEART.assign(y=HEART.age * (HEART.disease == "yes")).groupby("vessels")[["y", "age"]].sum()
    )
    assert_allclose(rates, sums.y / sums.age)


def test_a_curved_boundary_lies_at_the_threshold():
    model = lk.fit("diagnosis ~ radius * texture + I(texture ** 2)", TUMOURS, threshold=0.3)
    ax = drawn(model.plot.boundary)
    (line,) = (c for c in ax.collections if isinstance(c, ContourSet) and not c.filled)
    x, y = line.get_paths()[0].vertices.T
    assert_allclose(model.probability({"radius": x, "texture": y}), 0.3, atol=1e-3)


def test_effect_roc_and_cost():
    model = lk.fit("disease ~ age + sex + chest_pain", HEART, solver="gd")
    for name in ("age", "chest_pain"):
        line = drawn(model.plot.effect, name).lines[0]
        assert_allclose(line.get_ydata(), model.effect(name)["prob"])
    x, y = drawn(model.plot.roc).lines[1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(model.evaluate().auc)
    assert_allclose(drawn(model.plot.cost).lines[0].get_ydata(), model.costs)


def test_path_and_cv():
    model = lk.fit("disease ~ age + sex + cholesterol", HEART, alpha="cv", l1_ratio=1, cv=3)
    penalty, ax = model.result.penalty, drawn(model.plot.path)
    first = list(model.coef.index).index(ax.get_legend().get_texts()[0].get_text())
    assert_allclose(ax.lines[0].get_ydata(), penalty.path[:, first])
    assert_allclose(drawn(model.plot.cv).lines[0].get_ydata(), penalty.cv_mean)


def test_many_rows_draw_few_marks():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((30_000, 150), density=0.03, rng=rng, format="csr")
    model = lk.fit_arrays(X, rng.logistic(size=30_000) + 3 * X[:, [7]].toarray()[:, 0] > 0)
    assert len(drawn(model.plot.roc).lines[1].get_xdata()) < 1000
    points = drawn(model.plot.boundary, "x7", "x1").collections[:2]
    assert sum(len(group.get_offsets()) for group in points) == 2000


def test_text_is_never_mathtext_and_dates_are_dates():
    name, levels = r"$\bad{$", np.where(HEART.sex == "male", "_$a^$", "$x_$")
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(HEART.age, "D")
    table = HEART.assign(**{name: HEART.cholesterol}, g=levels, day=day)
    model = lk.fit(f"g ~ `{name}` + day", table, positive="$x_$")
    for plot in ("curve", "boundary", "effect", "odds_ratios", "precision_recall", "calibration"):
        drawn(getattr(model.plot, plot))
    for plot in (model.plot.curve, model.plot.effect):
        assert drawn(plot, "day").get_xticklabels()[1].get_text().startswith("2020-0")


def test_a_loaded_model_draws_without_rows(tmp_path):
    lk.fit("disease ~ log(age) + sex", HEART).save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    x, p = drawn(model.plot.curve).lines[0].get_data()
    assert_allclose(p, model.probability(pd.DataFrame({"age": x, "sex": "male"})))
    drawn(model.plot)
    drawn(model.plot.roc, HEART)
    with pytest.raises(lk.OptionError, match="data="):
        model.plot.roc()


def test_refusals_say_what_to_do():
    plot = lk.fit("disease ~ age", HEART).plot
    for call, message in [
        (plot.cost, "solver='gd'"),
        (plot.path, "alpha='cv'"),
        (plot.boundary, "two different"),
        (lambda: plot.curve("agee"), "Did you mean 'age'"),
    ]:
        with pytest.raises(lk.OptionError, match=message):
            call()
