"""The figures on the page, read back from its HTML, against independent truth."""

import html
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression

from fairbound import (
    Measure,
    SeldonianClassifier,
    SeldonianPolicy,
    SeldonianRegressor,
    audit,
    group_table,
    make_report,
    named_model,
)
from fairbound.search.performance import Performance

ROWS = 3000
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "<i>job</i>": rng.choice(["<b>x</b>", "pilot"], ROWS),
        "age": rng.integers(18, 70, ROWS) * 1.0,
        "g": rng.choice(["<b>x</b>", "=1+1"], ROWS),
    }
)
SCORE = X.age + 20 * (X["<i>job</i>"] != "pilot") + rng.normal(0, 8, ROWS)
y = np.where(SCORE > 55, "yes", "no")
SAFETY = rng.random(ROWS) < 0.6


def tree(constraints="gap(PR, g) <= 0.2", **options):
    return SeldonianClassifier(named_model("tree"), constraints, pos_label="yes", **options)


def text(markup):
    return " ".join(html.unescape(re.sub(r"<svg.*?</svg>|<[^>]*>", "", markup, flags=re.S)).split())


def section(report, name):
    return re.search(rf'<section id="{name}".*?</section>', report.html, re.S)[0]


def table(report, name):
    """The cells of a section's rows, by their first cell."""
    rows = re.findall(r"<tr><td.*?</tr>", section(report, name), re.S)
    cells = ([text(cell) for cell in re.findall(r"<td.*?</td>", row, re.S)] for row in rows)
    return {first: rest for first, *rest in cells}


def assert_shows(cells, rows, mean, interval):
    """A row of a group's rates is right in every digit that it shows."""
    assert cells[0] == f"{rows:,}"
    shown = [cells[1], *cells[2].removeprefix("≈ ").split(" to ")]
    for figure, truth in zip(shown, [mean, *interval], strict=True):
        decimals = len(figure.partition(".")[2])
        assert decimals >= 1 and abs(float(figure) - truth) <= 0.5001 * 10**-decimals


def student(values):
    return stats.ttest_1samp(values, 0).confidence_interval()


@pytest.mark.parametrize("measure", ["PR", "TPR", "FPR", "PPV", "NPV", "ERR", "FN"])
def test_rates_have_clopper_pearson_intervals(measure):
    rng = np.random.default_rng(1)
    group = np.repeat(["a", "b", "c"], [900, 60, 25])
    label = rng.random(len(group)) < 0.5
    decided = np.where(group == "c", label, rng.random(len(group)) < 0.3 + 0.3 * label)
    values, among = {
        "PR": (decided, True),
        "TPR": (decided, label),
        "FPR": (decided, ~label),
        "PPV": (label, decided),
        "NPV": (~label, ~decided),
        "ERR": (label != decided, True),
        "FN": (label & ~decided, True),
    }[measure]
    limit = f"gap({measure}, g) <= 0.1"
    report = make_report(audit(label, decided, sensitive_features={"g": group}, constraints=limit))
    for name in "abc":
        own = values[(group == name) & among]
        exact = stats.binomtest(int(own.sum()), len(own)).proportion_ci()
        assert_shows(table(report, "rates")[f"g={name}"], len(own), own.mean(), exact)
    assert "≈" not in report.html and "descriptive" not in section(report, "rates")


def test_regression_has_students_intervals_on_the_test_rows():
    target = (SCORE / 10).clip(0, 10).to_numpy()
    ridge = named_model("linear", regression=True)
    model = SeldonianRegressor(ridge, "gap(Mean_Error, g) <= 1", y_range=(0, 10))
    report = make_report(model.fit(X, target, safety_rows=SAFETY), X, target, safety_rows=SAFETY)
    errors = model.predict(X) - target
    own = errors[SAFETY & (X.g == "=1+1")]
    cells = table(report, "rates")["g==1+1"]
    assert_shows(cells, len(own), own.mean(), student(own))
    assert cells[2].startswith("≈")
    shown = float(table(report, "performance")["This model"][0])
    assert shown == pytest.approx(np.mean(errors[SAFETY] ** 2), rel=1e-3)


def test_randomized_rates_are_the_mean_chances():
    model = tree(randomized=True, optimizer="kkt").fit(X, y, safety_rows=SAFETY)
    own = model.predict_proba(X)[SAFETY & (X.g == "=1+1"), 1]
    assert_shows(table(make_report(model), "rates")["g==1+1"], len(own), own.mean(), student(own))


def test_each_class_has_its_own_panel():
    bands = pd.Series(np.array(["low", "mid", "top"])[np.digitize(SCORE, [45, 65])], name="band")
    limits = ["gap(PR_[top], g) <= 0.2", "CM_[low,top] <= 0.2", "gap(ACC_[mid], g) <= 0.2"]
    model = SeldonianClassifier(named_model("tree"), limits).fit(X, bands, safety_rows=SAFETY)
    report = make_report(model)
    titles = [text(title) for title in re.findall("<h3>.*", section(report, "rates"))]
    assert len(titles) == 3
    assert "band = top" in titles[0] and "band = mid" in titles[2]
    assert re.search("predicting band = top .* band = low", titles[1])
    own = (model.predict(X) == "top")[SAFETY & (bands == "low")]
    exact = stats.binomtest(int(own.sum()), len(own)).proportion_ci()
    assert_shows(table(report, "rates")["all rows"], len(own), own.mean(), exact)


def test_every_regression_measure_is_worded_and_a_tail_has_no_interval():
    measures = ["Mean_Squared_Error", "Mean_Absolute_Error", "Mean_Prediction", "MED_MF", "CVaRSQE"]
    truth, said = np.random.default_rng(2).random((2, ROWS))
    limits, groups = [f"{name} <= 0.9" for name in measures], {"M": (X.g == "=1+1") * 1}
    result = audit(truth, said, sensitive_features=groups, constraints=limits, y_range=(0, 1))
    report = make_report(result)
    assert section(report, "rates").count("<h3>") == 5
    _, observed, interval, _ = table(report, "rates")["all rows"]  # The last panel's.
    worst = np.sort((said - truth) ** 2)[-ROWS // 10 :].mean()
    assert float(observed) == pytest.approx(worst, abs=1e-3) and interval == "none"


def test_a_measure_of_ones_own_is_shown_by_name():
    cost = Measure(lambda y, decision, X: (decision != y) * 3.0, limits=(0, 3))
    model = tree("gap(cost, g) <= 1", measures={"cost": cost}).fit(X, y, safety_rows=SAFETY)
    own = 3.0 * (model.predict(X) != y)[SAFETY & (X.g == "=1+1")]
    assert_shows(table(make_report(model), "rates")["g==1+1"], len(own), own.mean(), student(own))


@pytest.mark.parametrize(("strategy", "picked"), [("sequence", True), ("doubled", False)])
def test_intervals_are_descriptive_only_after_a_sequence(strategy, picked):
    report = make_report(tree(strategy=strategy).fit(X, y))
    assert ("descriptive" in section(report, "rates")) == picked
    assert ("upper bound" in section(report, "constraints")) != picked


def test_the_picture_puts_the_value_and_the_limit_on_its_axis():
    decided = np.arange(1000) % 4 == 0
    picture = section(make_report(audit(None, decided, constraints="PR >= 0.1")), "constraints")
    ticks = np.array(re.findall(r'<text x="(\S+)%" y="61">([^<]+)<', picture), float)

    def read(pattern):
        return np.interp(float(re.search(pattern + r'="(\S+)%"', picture)[1]), *ticks.T)

    assert read('"dot" cx') == pytest.approx(0.25, abs=1e-3)
    assert read('"limit" x1') == read('"allowed" x') == pytest.approx(0.1, abs=1e-3)
    assert read('"span bound" x1') == pytest.approx(stats.beta.ppf(0.05, 250, 751), abs=1e-3)


def test_the_accuracy_sentence_adds_up():
    figures = Performance("ERR", 0.18844, 0.15656, 0.3)
    report = make_report(replace(tree().fit(X, y).certificate_, performance=figures))
    assert re.search(r"81\.2% .* 84\.3% .*: 3\.1 points", text(section(report, "performance")))


def test_a_policy_is_set_against_the_logging_one():
    shown = np.random.default_rng(6).choice(["text", "video"], ROWS)
    rewards = pd.DataFrame({"gain": (shown == "video") * 0.5 + 0.25, "cost": X.age / 100})
    limits = ["Improvement >= 0", "Reward_[cost] <= 0.9"]
    policy = SeldonianPolicy(constraints=limits, reward_range=(0, 1))
    report = make_report(policy.fit(None, shown, rewards, propensities=0.5, safety_rows=SAFETY))
    figures = {name: float(cells[0]) for name, cells in table(report, "performance").items()}
    assert figures["The logging policy"] == pytest.approx(rewards.gain[SAFETY].mean(), abs=1e-3)
    assert figures["This policy"] == pytest.approx(0.75, abs=0.05)
    assert "(in cost)" in section(report, "rates") and policy.certificate_.positive is None
    assert f"reward is {figures['This policy']:g} on" in str(policy.certificate_)


def revealed(features, group, **options):
    labels = np.random.default_rng(0).integers(2, size=len(group))
    estimator = LogisticRegression() if sparse.issparse(features) else named_model("tree")
    model = SeldonianClassifier(estimator, "gap(PR, g) <= 0.9")
    options["sensitive_features"] = {"g": group}
    report = make_report(model.fit(features, labels, **options), features, labels, **options)
    rows = table(report, "columns")
    return {
        name: (float(auc or "nan"), {k: float(v) for k, v in re.findall(r"(\w+) (\d\.\d+)", best)})
        for name, (auc, _, best) in rows.items()
    }


@pytest.mark.filterwarnings("ignore:.*constant")
class TestWhatColumnsReveal:
    @pytest.mark.parametrize("given_split", [False, True])
    def test_normal_columns_have_a_known_auc_even_in_a_sorted_file(self, given_split):
        rng, group = np.random.default_rng(3), np.repeat([0, 1], [14_000, 6_000])
        shifted = rng.normal(size=(len(group), 3)) + np.outer(group, [1.2, -0.6, 0])
        features = pd.DataFrame(shifted, columns=["strong", "weak", "noise"])
        features["id"] = [f"case {row}" for row in features.index]
        split = {"safety_rows": rng.random(len(group)) < 0.5} if given_split else {}
        auc, columns = revealed(features, group, **split)["g=1"]
        truth = stats.norm.cdf(np.array([np.hypot(1.2, 0.6), 1.2, 0.6]) / np.sqrt(2))
        assert list(columns) == ["strong", "weak"]
        assert [auc, *columns.values()] == pytest.approx(truth, abs=0.03)

    def test_hundreds_of_postcodes(self):
        rng = np.random.default_rng(4)
        postcode = rng.integers(300, size=20_000)
        group = (postcode % 2 == 0) ^ (rng.random(20_000) < 0.1)
        found = revealed(pd.DataFrame({"postcode": [f"P{code}" for code in postcode]}), group)
        assert found["g=True"][0] == pytest.approx(0.9, abs=0.03)

    def test_sparse_columns_noise_and_a_tiny_group(self):
        rng = np.random.default_rng(5)
        group = rng.choice(["a", "b", "c"], 6000, p=[0.5, 0.497, 0.003])
        features = rng.random((6000, 320)) < 0.03
        assert revealed(sparse.csr_array(features[:, :20] * 1.0), group)["g=a"][0] < 0.55
        features[:, 310] = (group == "a") & (rng.random(6000) < 0.6)
        found = revealed(sparse.csr_array(features * 1.0), group)
        assert found["g=a"][0] == pytest.approx(0.8, abs=0.04)
        assert found["g=a"][1]["x310"] == pytest.approx(0.8, abs=0.04)
        assert np.isnan(found["g=c"][0])


@pytest.mark.filterwarnings("ignore:No solution")
@pytest.mark.parametrize(
    ("model", "heading", "words"),
    [
        (tree(None), "Fitted without constraints", "nothing is promised"),
        (tree(inequality="t-test"), "Certified (approximate)", "at most about 5%"),
        (tree(["gap(PR, g) <= 0.2", "ERR <= 0.05"]), "No solution found", "Why not, and what"),
        (tree('(PR | [age>=69, g="=1+1"]) <= 0.001'), "No solution found", "Why not, and what"),
    ],
)
def test_the_verdict(model, heading, words):
    page = make_report(model.fit(X, y), X, y).html
    assert text(re.search("<h1>.*", page)[0]) == heading
    assert words in text(page)
    assert ('id="tree"' in page) == model.certificate_.passed
    assert ("badge good" in page) == (heading == "Certified")


def test_another_table_or_split_is_refused():
    model = tree().fit(X, y)
    with refused("mismatch", naming="2,999"):
        make_report(model, X[1:], y[1:])
    with refused("mismatch", naming="do not split"):
        make_report(model, X, y, safety_rows=SAFETY)


def test_a_forecast_is_drawn_and_keeps_its_words():
    forecast = tree().forecast(X, y)
    page = make_report(forecast).html
    assert "not a certificate" in page and "<img" in page
    assert all(
        " ".join(part.split()) in text(page.replace("<code>", "`").replace("</code>", "`"))
        for part in str(forecast).split("\n\n")[1:]
    )


def test_in_a_browser_names_stay_text_and_nothing_is_fetched(tmp_path):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    api, path, asked = pytest.importorskip("playwright.sync_api"), tmp_path / "r.html", []
    roles = {"sensitive_features": X[["g", "<i>job</i>"]], "pos_label": "yes"}
    make_report(group_table(y, SCORE, threshold=60, **roles)).save(other := tmp_path / "g.html")
    report = make_report(tree().fit(X, y), X, y)
    report.save(path)
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert page.inner_text("h1") == "Certified"
        assert {"g=<b>x</b>", "g==1+1"} <= set(page.locator("#rates td").all_inner_texts())
        assert "<i>job</i> is " in page.inner_text("#tree")
        assert page.locator("script, i, b:text-is('x')").count() == 0
        for width in (380, 680):  # A phone, and a sheet of paper.
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert "g=<b>x</b>" in page.locator("#groups td").all_inner_texts()
        page.goto(other.as_uri())
        row = page.locator("#groups tr", has_text="g==1+1, <i>job</i>=pilot").first
        own = SCORE[(X.g == "=1+1") & (X["<i>job</i>"] == "pilot")] >= 60
        shown = [cell.split()[0] for cell in row.locator("td.n").all_inner_texts()]
        assert shown[:3] == [str(len(own)), str(own.sum()), f"{own.mean():.3f}"]
        assert page.locator("script, i, b:text-is('x')").count() == 0
        for width in (380, 680):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.set_content(report._repr_html_())
        assert page.frame_locator("iframe").locator("h1").inner_text() == "Certified"
    assert asked == [path.as_uri(), other.as_uri()]
