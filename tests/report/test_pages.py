"""The pages, as text and in a browser. LOGITKIT_TEST_BROWSER=1 demands the browser."""

import base64
import os
import re
import shutil
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from pages import words

import logitkit as lk
from logitkit.lesson.page import write_explanation
from logitkit.report.page import write_evaluation

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice", "error::RuntimeWarning")
HEART, TUMOURS = lk.example("heart"), lk.example("tumours")
LESSONS = {
    "tumours": (TUMOURS, "diagnosis", ["radius"]),
    "heart": (HEART, "disease", ["age"]),
    "two features": (HEART, "disease", ["sex", "age"]),
}


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if found is None:
        stop = pytest.fail if os.environ.get("LOGITKIT_TEST_BROWSER") == "1" else pytest.skip
        stop("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def visit(browser):
    """Open a page on a phone; afterwards, require that it made no error and no request."""
    page, faults = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))

    def open_page(path):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield open_page
    page.close()
    assert faults == []


@pytest.mark.parametrize("name", LESSONS)
def test_the_slider_moves_the_fit(name, visit, tmp_path):
    table, target, features = LESSONS[name]
    model = write_explanation(table, target, features, None, tmp_path / "lesson.html")
    page, seen = visit(tmp_path / "lesson.html"), set()
    safe_run = page.locator("#runs tbody tr").nth(2).locator("td").first
    for step, cost in (0, np.log(2)), (1, None), (100, model.evaluate().log_loss):
        page.fill("#step", str(step))
        seen.add(page.locator("#fit polyline").nth(1).get_attribute("points"))
        assert cost is None or safe_run.inner_text() == f"{cost:.4f}"
    assert len(seen) == 3
    if len(features) == 1:  # the curve, read back through the chart's axes, is the model's
        points = page.locator("#fit polyline").nth(1).get_attribute("points")
        across, down = np.array(re.split("[ ,]", points), float).reshape(-1, 2).T
        frame = np.reshape(page.evaluate("JSON.parse(lesson.textContent).frames.fit"), (4, 2))
        x, p = np.interp(across, frame[2], frame[0]), np.interp(-down, -frame[3], frame[1])
        assert np.abs(p - model.probability({features[0]: x})).max() < 0.005
    page.click("#play")
    page.locator("#shown", has_text=re.compile(r"^\d\d?$")).wait_for()
    assert "too large" in page.inner_text("#runs")


@pytest.mark.parametrize("name", ["tumours", "heart"])
def test_reports_in_the_browser(name, visit, tmp_path):
    table, target, (feature,) = LESSONS[name]
    model = lk.fit(f"{target} ~ {feature}", table)
    model.report(tmp_path / "fit.html")
    text = visit(tmp_path / "fit.html").inner_text("main")
    for expected in (str(model.boundary()), f"{model.evaluate().auc:.3f}", "Tests by term"):
        assert expected in text
    write_evaluation(model, model.evaluate(table[:100]), tmp_path / "scores.html")
    assert "100 used" in visit(tmp_path / "scores.html").inner_text("main")


def test_long_names_leave_every_figure_in_reach_on_a_phone_and_in_print(visit, tmp_path):
    wards = (
        "東京都立総合医療センター第" + (HEART.index % 12).astype(str) + "病棟・" + "Cardiology" * 6
    )
    lk.fit("disease ~ ward + age", HEART.assign(ward=wards)).report(tmp_path / "fit.html")
    page = visit(tmp_path / "fit.html")
    page.evaluate("document.querySelectorAll('.scroll').forEach(box => box.scrollLeft = 9999)")
    edges = "cells => cells.map(cell => cell.getBoundingClientRect())"
    names = page.eval_on_selector_all("tbody th", edges)
    assert all(name["left"] >= 0 and name["right"] < 200 for name in names)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 670, "height": 900})  # A4 within its margins
    assert all(box["right"] <= 671 for box in page.eval_on_selector_all("td, img", edges))


def test_the_lesson_tells_the_truth_about_the_line(tmp_path):
    write_explanation(TUMOURS, "diagnosis", "radius", None, tmp_path / "lesson.html")
    text, x, y = words(tmp_path / "lesson.html"), TUMOURS.radius, TUMOURS.diagnosis == "malignant"
    line = np.polyval(np.polyfit(x, y, 1), x)
    far = float(re.search(r"radius at ([\d.]+),", text)[1])
    tilted = np.polyval(np.polyfit([*x, far], [*y, 1], 1), x)
    before, after = (np.sum((fit > 0.5) != y) for fit in (line, tilted))
    assert f"gives {np.sum((line < 0) | (line > 1))} of the 569" in text
    assert f"gets {after} of the real rows wrong, up from {before}" in text and after > before


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("chest_pain ~ age + sex", {"multinomial": True}, "Each class against the rest"),
        ("disease ~ age + cholesterol", {"alpha": 0.07, "l1_ratio": 1}, "to exactly zero"),
        ("disease ~ I(age > 76) + sex", {}, "cannot put a size"),
        ("disease ~ I(age > 76) + age", {"separation": "limit"}, "cannot put a size"),
        (
            "chest_pain ~ age * sex",
            {"multinomial": True},
            "typical vs asymptomatic; age, at sex = male",
        ),
        ("disease ~ age * sex", {"alpha": 0.01}, "age, at sex = female"),
        ("disease ~ 1", {"cv": 2}, "no predictors"),
        ("vessels ~ age * sex", {"trials": "n"}, "counting its interaction with"),
    ],
)
def test_every_kind_of_model_has_a_report(formula, options, expected, tmp_path):
    settings = dict(matplotlib.rcParams)
    lk.fit(formula, HEART.assign(n=3), **options).report(tmp_path / "fit.html")
    text = words(tmp_path / "fit.html")
    assert expected in text and not re.search(r"\bnan\b", text)
    assert dict(matplotlib.rcParams) == settings


def test_a_report_has_no_ratio_at_age_zero_or_for_a_piece_of_a_curve(tmp_path):
    curve = "cholesterol + I(cholesterol ** 2)"
    model = lk.fit(f"disease ~ sex * age + {curve}", HEART)
    model.report(tmp_path / "fit.html")
    text, coef = words(tmp_path / "fit.html"), model.coef
    at_the_mean = np.exp(coef["sex[T.male]"] + HEART.age.mean() * coef["sex[T.male]:age"])
    assert f"sex: male vs female, at age = 54.44 (mean) {at_the_mean:.2f}" in text
    assert f"rather than female goes with {at_the_mean:#.3g} times the odds" in text
    assert f"{np.exp(coef['sex[T.male]']):#.4g}" not in text


def test_a_loaded_model_says_which_rows_it_has(tmp_path):
    lk.fit("disease ~ age + sex", HEART[:200]).save(tmp_path / "model.json")
    model, page = lk.load(tmp_path / "model.json"), tmp_path / "fit.html"
    for data, expected in [
        (None, "holds no rows"),
        (HEART[:200], "predicts the training rows"),
        (HEART[-200:], "predicts the rows given"),
    ]:
        model.report(page, data)
        assert expected in words(page)


def test_text_stays_text(tmp_path):
    name, event = "</script><i id=x>$年^$", "<b id=y>&amp;"
    table = pd.DataFrame({name: HEART.age, "y": np.where(HEART.disease == "yes", event, "no")})
    model = write_explanation(table, "y", [name], event, tmp_path / "a.html")
    model.report(tmp_path / "b.html")
    for page in tmp_path.glob("*.html"):
        source = page.read_text("utf-8")
        assert "<i id=x>" not in source and "<b id=y>" not in source
        assert name in words(page) and event in words(page)
        pictures = map(base64.b64decode, re.findall(r'base64,([^"]+)"', source))
        assert name in "".join(t for p in pictures for t in ElementTree.fromstring(p).itertext())


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (["age", "sex", "thal"], "one or two"),
        (["chest_pain"], "4 categories"),
        (["age", "months"], "'months' is constant or repeats"),
        (["agee"], "Did you mean"),
    ],
)
def test_the_lesson_refuses_unsuitable_features(features, message, tmp_path):
    with pytest.raises(lk.LogitkitError, match=message):
        write_explanation(
            HEART.assign(months=12 * HEART.age), "disease", features, None, tmp_path / "a"
        )
    assert not list(tmp_path.iterdir())


def test_a_lasso_report_draws_no_curve_for_what_it_dropped(tmp_path):
    model = lk.fit(
        "disease ~ age + sex + chest_pain", HEART, alpha=0.15, l1_ratio=1, standardize=True
    )
    assert model.coef["age"] == 0
    model.report(tmp_path / "fit.html")
    text = words(tmp_path / "fit.html")
    assert "By chest_pain" in text and "By age" not in text
